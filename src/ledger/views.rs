//! Gathers the figures that `policy::bounds` judges by. What a view leaves out is decided here.

use super::Ledger;
use super::books::{Account, AccountIndex, HoldingIndex, OWNERS, Spills};
use super::queue::{Standing, Wish};
use crate::mode::Mode;
use crate::policy::{Claims, Kept, Lending, Reach, Spiller, SpillerHolding, View};

impl Ledger {
    /// Nothing is lent while a task waits or memory is scarce. So borrowers are refused, and spill.
    #[inline]
    pub(super) fn lending(&self, mode: Mode) -> Option<Lending<'static>> {
        let lends = self.is_elastic() && self.settings.lends[mode];
        (lends && !self.queues[mode].has_wishes() && !self.needs[mode].is_scarce())
            .then(|| Lending { typical_need: self.needs[mode].typical(), peers: [&[], &[]] })
    }

    /// Only what can be taken back is lent, and a task is restarted for a loan once at most.
    #[inline]
    pub(super) fn may_borrow(&self, at: HoldingIndex) -> bool {
        let task = &self.books[at.task];
        task.restartable && !task.is_rerun && !self.books[at].loan.recalled
    }

    /// The view of a task that holds nothing, borrows nothing and has no limit.
    #[inline]
    pub(super) fn plain_view(&self, mode: Mode, kept: Kept) -> View<'static> {
        View {
            pools: self.books[mode].pools,
            claims: Claims::default(),
            has_evictor: self.host.evictor,
            tasks: self.books[mode].active_tasks().max(1),
            slots: self.settings.slots,
            is_task: true,
            held: 0,
            limit: None,
            lending: None,
            lent: 0,
            kept,
            spiller: None,
            hoped_for: 0,
        }
    }

    /// An account's view while leases may be open. A task's first loan needs exact figures, to
    /// tell that it is one.
    #[inline]
    pub(super) fn overstated_view(
        &self,
        index: AccountIndex,
        claims: Claims,
        kept: Kept,
    ) -> View<'_> {
        let (account, at) = (&self.books[index], self.books[index].at());
        let (holding, queue) = (&self.books[at], &self.queues[at.mode]);
        let borrows = holding.loan.taken && self.may_borrow(at);
        let spiller = || Spiller {
            all_held: holding.spillers().held,
            awaited: if queue.has_wishes() {
                queue.required_by(self.books[at.task].age)
            } else {
                0
            },
            makes_do: account.makes_do,
            exact: None,
        };
        View {
            claims,
            tasks: self.books.tasks_with(at),
            is_task: at.task != OWNERS,
            held: holding.booked(),
            limit: holding.limit,
            lending: if borrows { self.lending(at.mode) } else { None },
            spiller: (account.spills() == Spills::WhenRefused).then(spiller),
            ..self.plain_view(at.mode, kept)
        }
    }

    /// A request's view once its mode's leases are closed. `kept` is what older waiters claim.
    #[inline]
    pub(super) fn exact_view(
        &self,
        index: AccountIndex,
        (reach, standing): (Reach, Standing),
        claims: Claims,
        mut kept: Kept,
    ) -> View<'_> {
        let (account, at) = (&self.books[index], self.books[index].at());
        let (holding, spillers) = (&self.books[at], self.books[at].spillers());
        kept.overdue = standing.overdue;
        if !standing.passes_reserve {
            kept.smallest_aside = self.needs[at.mode].smallest_aside();
            kept.reserved = self.needs[at.mode].reserved_from(at, &self.books);
        }
        let kept = if standing.goes_ahead { Kept::default() } else { kept };
        let mut view = self.overstated_view(index, claims, kept);
        let lending = self.lending(at.mode).filter(|_| self.may_borrow(at));
        view.lending = lending.map(|it| Lending { peers: self.books.peers(at), ..it });
        if let Some(spiller) = &mut view.spiller {
            let is_all = holding.booked() - holding.found() == account.booked();
            spiller.exact = Some(SpillerHolding {
                held: account.booked(),
                spillers: spillers.count.into(),
                holding_spillers: spillers.holding.into(),
                is_only_consumer: is_all && holding.consumers() == 1,
            });
        }
        if reach == Reach::Due {
            view.lent = self.lent_to_others(at);
        }
        if reach == Reach::Required && view.is_task && spillers.held > 0 && !standing.has_lost_hope
        {
            view.hoped_for = self.hoped_for(index);
        }
        view
    }

    /// What the other spillers of an account's task would give back if they were refused.
    fn hoped_for(&self, asker: AccountIndex) -> u64 {
        let others =
            self.books[self.books[asker].at()].accounts().iter().filter(|it| **it != asker);
        let gives_back = |it: &&Account| it.spills() == Spills::WhenRefused && !it.makes_do;
        others.map(|it| &self.books[*it]).filter(gives_back).map(Account::booked).sum()
    }

    /// A sleeper's view, or `None` if its account is closed. Nothing is lent while it waits.
    pub(super) fn sleepers_view(
        &self,
        wish: &Wish,
        claims: Claims,
        kept: Kept,
    ) -> Option<View<'_>> {
        let index = self.books.follow(wish.account)?;
        let view = self.exact_view(index, (wish.ask.reach, wish.standing), claims, kept);
        Some(View { lending: None, ..view })
    }

    /// What the other tasks hold past their shares that Spark would not have granted them.
    pub(super) fn lent_to_others(&self, at: HoldingIndex) -> u64 {
        let others = self.books.with_loans(at.mode).filter(|it| *it != at && self.is_elastic());
        others.map(|other| self.books.past_share(other)).sum()
    }

    /// What older waiters keep from this task.
    #[inline]
    pub(super) fn kept_from(&self, at: HoldingIndex) -> Kept {
        self.queues[at.mode].kept_from(self.books[at.task].age)
    }

    /// What storage could be made to free for a sleeper: the blocks cached since it last tried.
    pub(super) fn evictable_for(&self, wish: &Wish, mode: Mode) -> u64 {
        let cached_since = self.books[mode].pools.storage_used().saturating_sub(wish.unevicted);
        if self.host.evictor { cached_since } else { 0 }
    }
}
