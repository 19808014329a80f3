//! One request's way through the holders that can spill for it.
//!
//! The request's own task is asked in Spark's order. Other tasks' consumers, and owners, are asked
//! only if they have declared that safe. Owners go first, and then the task that has borrowed most.
//!
//! No lock is held during a callback, so the ledger does not trust its count: a spill has freed
//! the difference between the holder's booking before and after.

use std::time::Duration;

use super::Ledger;
use super::account::{AccountIndex, AccountRef, GroupIndex};
use super::events::Event;
use super::leasing::Exact;
use super::steps::SpillCall;
use crate::callback;
use crate::policy::SpillOrder;
use crate::report::{Explanation, SpillRecord, Who};

/// Other threads of the task can take what a spill freed, which Spark's task lock prevents. A
/// request makes up for that by listing the holders again, but not for ever.
const ROUNDS: u32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Among {
    OwnTask,
    /// Owners, and for a task within its share, what other tasks hold above theirs.
    Borrowers,
    /// Owners, and all that other tasks hold.
    AllOthers,
}

pub(super) struct SpillPlan {
    own: SpillOrder<Candidate>,
    rounds: u32,
    /// The task's count of grants when its holders were listed.
    grants: u64,
    /// The next to ask is last. `None` until they are listed.
    others: Option<Vec<Candidate>>,
    running: Option<Running>,
    /// The first holders that were asked, and how many more were.
    records: Vec<(AccountRef, SpillRecord)>,
    unrecorded: usize,
}

#[derive(Clone, Copy)]
struct Candidate {
    account: AccountRef,
    asked: bool,
}

/// A holder that a request has chosen to ask next.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    account: AccountIndex,
    bytes: u64,
    among: Among,
    place: usize,
}

impl Choice {
    /// Whether another call is making this holder spill. The host's task spiller may run twice at
    /// once: the host has a task lock of its own, and a second one around it would invert the order.
    pub fn is_busy(&self, ledger: &Ledger) -> bool {
        let account = &ledger.accounts[self.account];
        account.spilling > 0 && !account.is_direct()
    }
}

struct Running {
    choice: Choice,
    account: AccountRef,
    /// For the record, in case the callback frees its own consumer.
    who: Who,
    held_before: u64,
    thread: usize,
}

impl SpillPlan {
    pub fn new() -> SpillPlan {
        SpillPlan {
            own: SpillOrder::empty(),
            rounds: 0,
            grants: 0,
            others: None,
            running: None,
            records: Vec::new(),
            unrecorded: 0,
        }
    }

    /// Has the holders listed anew, because the request has slept since.
    pub fn start_over(&mut self) {
        (self.own, self.rounds, self.others) = (SpillOrder::empty(), 0, None);
    }

    /// Whether the running callback is that of a holder that is gone.
    pub fn has_lost_holder(&self, ledger: &Ledger) -> bool {
        self.running.as_ref().is_some_and(|it| ledger.accounts.follow(it.account).is_none())
    }

    /// The first holders that were asked, and how many more were.
    pub fn take_records(&mut self) -> (Vec<SpillRecord>, usize) {
        (
            std::mem::take(&mut self.records).into_iter().map(|(_, record)| record).collect(),
            self.unrecorded,
        )
    }

    /// The next holder to ask for `missing` bytes on behalf of `asking`.
    pub fn choose(
        &mut self,
        ledger: &Ledger,
        exact: Exact,
        asking: AccountIndex,
        among: Among,
        missing: u64,
    ) -> Option<Choice> {
        let group = ledger.accounts[asking].group;
        match among {
            Among::OwnTask => self.list_own(ledger, group, asking),
            _ if self.others.is_none() => self.others = Some(ledger.list_others(exact, group)),
            _ => {}
        }
        loop {
            let place = match among {
                Among::OwnTask => self.own.pick(missing)?,
                _ => self.others.as_ref()?.len().checked_sub(1)?,
            };
            let account = ledger.accounts.follow(self.candidate(among, place).account);
            let bytes =
                account.map_or(0, |it| ledger.worth_asking_for(exact, it, group, among, missing));
            match account.filter(|_| bytes > 0) {
                Some(account) => return Some(Choice { account, bytes, among, place }),
                None => self.strike_off(among, place),
            }
        }
    }

    fn list_own(&mut self, ledger: &Ledger, group: GroupIndex, asking: AccountIndex) {
        let group = &ledger.accounts[group];
        let overtaken = self.grants != group.grants && self.rounds < ROUNDS;
        if !self.own.is_empty() || (self.rounds > 0 && !overtaken) {
            return;
        }
        let holders = group.accounts.iter().filter_map(|&index| {
            let account = &ledger.accounts[index];
            // A host that asks for its direct bytes' sake has spilled them already.
            let listed =
                ledger.can_be_asked_to_spill(account) && !(account.is_direct() && index == asking);
            let held = if index == asking { 0 } else { account.booked() };
            let candidate = Candidate { account: ledger.accounts.reference(index), asked: false };
            (listed && account.booked() > 0).then_some((held, candidate))
        });
        self.own = SpillOrder::new(holders.collect());
        (self.rounds, self.grants) = (self.rounds + 1, group.grants);
    }

    fn candidate(&mut self, among: Among, place: usize) -> &mut Candidate {
        match (among, &mut self.others) {
            (Among::OwnTask, _) | (_, None) => self.own.get(place),
            (_, Some(others)) => &mut others[place],
        }
    }

    fn strike_off(&mut self, among: Among, place: usize) {
        match (among, &mut self.others) {
            (Among::OwnTask, _) | (_, None) => self.own.strike_off(place),
            (_, Some(others)) => others.truncate(place),
        }
    }

    /// Goes on without a holder that another thread is spilling.
    pub fn pass_over(&mut self, ledger: &Ledger, choice: Choice) {
        let who = ledger.accounts[choice.account].who.clone();
        if let Some(record) = self.record(choice, who) {
            record.busy = true;
        }
        self.strike_off(choice.among, choice.place);
    }

    /// Marks the chosen holder as spilling, and returns the call that the manager has to make.
    pub fn begin_call(
        &mut self,
        ledger: &mut Ledger,
        choice: Choice,
        asking: AccountIndex,
        timeout: Option<Duration>,
    ) -> SpillCall {
        let trigger = Some(&ledger.accounts[asking]).filter(|it| !it.is_direct()).map(|it| it.id);
        let reference = ledger.accounts.reference(choice.account);
        let thread = callback::this_thread();
        ledger.spilling_threads.push(thread);
        // A request of the chosen holder may be waiting while it holds a lock that the callback
        // needs. It will see that its holder is spilling, and stop waiting.
        ledger.wake_callback_waiters();
        let (account, bytes) = (&mut ledger.accounts[choice.account], choice.bytes);
        account.spilling += 1;
        let (who, held_before) = (account.who.clone(), account.booked());
        let task = who.task();
        self.running = Some(Running { choice, account: reference, who, held_before, thread });
        match account.hooks.clone() {
            Some(hooks) => SpillCall::Consumer { hooks, trigger, bytes },
            None => {
                SpillCall::Task { task: task.expect("direct bytes are a task's"), bytes, timeout }
            }
        }
    }

    /// Accounts for the callback that has returned, if there is one, and says whose it was.
    pub fn end_call(&mut self, ledger: &mut Ledger) -> Option<Among> {
        let Running { choice, account, who, held_before, thread } = self.running.take()?;
        let place = ledger.spilling_threads.iter().position(|it| *it == thread);
        ledger.spilling_threads.swap_remove(place.expect("it began"));
        ledger.wake_callback_waiters();
        let mut freed = held_before;
        if let Some(index) = ledger.accounts.follow(account) {
            let account = &mut ledger.accounts[index];
            freed = held_before.saturating_sub(account.booked());
            account.spilling -= 1;
            account.spilled_nothing_during = callback::outermost().filter(|_| freed == 0);
            let (group, is_direct) = (account.group, account.is_direct());
            let spilled = &mut ledger.accounts[group].figures.spilled_bytes;
            *spilled = spilled.saturating_add(if is_direct { 0 } else { freed });
        }
        ledger.events.record(Event::Spilled { who: &who, freed });
        if let Some(record) = self.record(choice, who) {
            record.freed = record.freed.saturating_add(freed);
            record.calls += 1;
        }
        if freed == 0 {
            self.strike_off(choice.among, choice.place);
        }
        Some(choice.among)
    }

    fn record(&mut self, choice: Choice, who: Who) -> Option<&mut SpillRecord> {
        let candidate = self.candidate(choice.among, choice.place);
        let (account, asked_before) =
            (candidate.account, std::mem::replace(&mut candidate.asked, true));
        let place = self.records.iter().position(|(recorded, _)| *recorded == account);
        if place.is_none() && self.records.len() == Explanation::LISTED {
            self.unrecorded += usize::from(!asked_before);
            return None;
        }
        let place = place.unwrap_or_else(|| {
            let record = SpillRecord { who, asked: choice.bytes, freed: 0, calls: 0, busy: false };
            self.records.push((account, record));
            self.records.len() - 1
        });
        Some(&mut self.records[place].1)
    }
}

impl Ledger {
    fn list_others(&self, _: Exact, asking: GroupIndex) -> Vec<Candidate> {
        let others = self.accounts.spill_for_any_task();
        let mut others: Vec<_> = others.filter(|it| self.accounts[*it].group != asking).collect();
        others.sort_by_key(|index| {
            let (account, group) = (&self.accounts[*index], self.accounts[*index].group);
            (!self.accounts[group].is_task(), self.accounts[group].booked, account.booked())
        });
        let candidate = |index| Candidate { account: self.accounts.reference(index), asked: false };
        others.into_iter().map(candidate).collect()
    }

    /// How many bytes to ask a holder for, if `missing` are needed. 0 means to pass it over.
    fn worth_asking_for(
        &self,
        _: Exact,
        index: AccountIndex,
        asking: GroupIndex,
        among: Among,
        missing: u64,
    ) -> u64 {
        let (account, within) = (&self.accounts[index], callback::outermost());
        let (group, asking) = (&self.accounts[account.group], &self.accounts[asking]);
        // Other tasks' bytes are of no use beyond the asking task's own limit.
        let usable = missing.min(asking.below_limit());
        match among {
            _ if within.is_some() && account.spilled_nothing_during == within => 0,
            Among::OwnTask => missing,
            _ if account.booked() == 0 || !account.has_spill_callback() => 0,
            Among::Borrowers if group.is_task() => {
                let borrowed = group.booked.saturating_sub(self.share(group));
                usable.min(borrowed).min(self.share(asking).saturating_sub(asking.booked))
            }
            _ => usable,
        }
    }
}
