//! Whom to wake. Nobody is woken who would only go back to sleep.
//!
//! Operations do not wake waiters one by one. Before the manager's lock is left, the ledger puts
//! each sleeper's request to `bounds` again, oldest task first. Say that 100 bytes are free and
//! three tasks wait for 60, 60 and 30. The first is woken. If they wait for their floors, so is the
//! third. If their requests are required, the 40 bytes that are left are kept for the second.

use super::Ledger;
use super::books::{AccountIndex, HoldingIndex, OWNERS};
use super::queue::{Cause, Room, Standing, Ticket, Verdict};
use crate::mode::Mode;
use crate::policy::{Ask, Bounds, Claims, Kept, Reach, bounds};

/// What would become of one mode's sleepers if every lease's window were empty.
pub(super) struct Survey {
    pub servable: Vec<Ticket>,
    /// What more could be released and serve none of them. `None` if that depends on who releases.
    margin: Option<u64>,
}

impl Ledger {
    /// Whether leaving the manager's lock has anything to do.
    #[inline]
    pub fn needs_review(&self) -> bool {
        self.queues.iter().any(|queue| !queue.is_empty() || queue.has_due_wakers())
    }

    /// Wakes whoever can go on, and ends a deadlock. The manager calls this as it leaves its lock.
    pub fn review(&mut self) {
        Mode::ALL.into_iter().for_each(|mode| self.wake_servable(mode));
        if self.end_deadlock() {
            Mode::ALL.into_iter().for_each(|mode| self.wake_servable(mode));
        }
    }

    fn wake_servable(&mut self, mode: Mode) {
        if self.queues[mode].is_empty() {
            return;
        }
        let mut survey = self.survey(mode);
        if (!survey.servable.is_empty() || survey.margin.is_none()) && !self.leases[mode].is_empty()
        {
            self.close_leases(mode);
            survey = self.survey(mode);
        }
        self.leases[mode].set_margin(survey.margin);
        survey.servable.into_iter().for_each(|it| self.queues[mode].wake(it, Verdict::AskAgain));
    }

    pub(super) fn survey(&self, mode: Mode) -> Survey {
        let mut survey = Survey { servable: Vec::new(), margin: Some(u64::MAX) };
        // A task's requests keep nothing from each other, so claims count from the next task on.
        let (mut kept, mut claimed, mut age) = (Kept::default(), Kept::default(), 0);
        // The bytes that woken requests are about to take.
        let mut spoken_for = 0u64;
        let owners = HoldingIndex { task: OWNERS, mode };
        let (lent, found) =
            (self.lent_to_others(owners), self.books[mode].found() - self.books[owners].found());
        let found_by = |task| self.books[HoldingIndex { task, mode }].found();
        for (ticket, waiter, wish) in self.queues[mode].wishes() {
            if std::mem::replace(&mut age, ticket.age) != ticket.age {
                kept = claimed;
            }
            wish.add_claim_to(&mut claimed);
            let claims = self.callbacks[mode].claims_against(waiter.thread);
            let view = waiter.verdict.is_none().then(|| self.sleepers_view(wish, claims, kept));
            if let Some(mut view) = view.flatten() {
                view.pools.release_execution(self.leases[mode].width(), false);
                view = view.reclaimed(&wish.ask, self.evictable_for(wish, mode));
                view.lent = if wish.waits_as_in_spark { lent } else { view.lent };
                // It sleeps on if it would once other requests have taken, or given back, their bytes.
                let (mut after_woken, mut after_found) = (view, view);
                after_found.pools.release_execution(found, false);
                after_found.held -= self.books.follow_task(waiter.task).map_or(0, found_by);
                after_woken.pools.book_execution(spoken_for.min(view.pools.total()), false);
                // A wait that Spark would have ended goes on by other rules, which its request applies.
                let sleeps_on = |it: &Bounds<'_>| {
                    it.waits() && (!wish.waits_as_in_spark || it.waits_as_in_spark())
                };
                let mut judged =
                    [&view, &after_woken, &after_found].into_iter().map(|it| bounds(it, &wish.ask));
                if let Some(bounds) = judged.find(sleeps_on) {
                    // These two depend on the number of tasks, which a lease can hide.
                    let may_pass = wish.standing.overdue && kept.awaited > 0;
                    let lacks = (wish.ask.reach != Reach::Due && !may_pass).then(|| bounds.lacks());
                    survey.margin = survey.margin.min(lacks);
                    continue;
                }
                survey.servable.push(ticket);
            }
            spoken_for = spoken_for.saturating_add(wish.awaited);
        }
        for (ticket, waiter) in self.queues[mode].iter() {
            if let (Cause::Callback(room), None) = (waiter.cause, waiter.verdict) {
                survey.margin = None;
                let claims = self.callbacks[mode].claims_against(None);
                let has_room = match room {
                    Room::Execution(account, ask, standing) => self
                        .books
                        .follow(account)
                        .is_some_and(|it| self.has_room_for(it, (ask, standing), claims)),
                    Room::Storage => self.books[mode].pools.covers_storage(waiter.bytes, claims),
                    Room::NoneWould => false,
                };
                survey.servable.extend(has_room.then_some(ticket));
            }
        }
        survey
    }

    /// Whether a request could have all its bytes with no eviction and no spill.
    pub(super) fn has_room_for(
        &self,
        index: AccountIndex,
        (ask, standing): (Ask, Standing),
        claims: Claims,
    ) -> bool {
        let view = self.exact_view(
            index,
            (ask.reach, standing),
            claims,
            self.kept_from(self.books[index].at()),
        );
        bounds(&view.reclaimed(&ask, 0), &ask).room() == ask.most
    }
}
