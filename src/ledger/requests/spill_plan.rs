//! One request's way through the holders that can spill for it.
//!
//! The request's own task is asked in Spark's order. Other tasks' holders, and owners, are asked
//! only if their host has said that this is safe. Owners go first, and then the largest task.
//!
//! No lock is held during a callback, so the ledger does not trust its count: a spill has freed
//! the difference between the holder's booking before and after.

use std::time::Duration;

use super::SpillCall;
use crate::ledger::Ledger;
use crate::ledger::books::{Account, AccountIndex, AccountRef, HoldingIndex, OWNERS, TaskRef};
use crate::ledger::caller::Caller;
use crate::ledger::events::Event;
use crate::mode::Mode;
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
    mode: Mode,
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
        let account = &ledger.books[self.account];
        account.spilling > 0 && !account.is_direct()
    }
}

struct Running {
    choice: Choice,
    account: AccountRef,
    /// For the record, in case the callback frees its own consumer.
    who: Who,
    held_before: u64,
    /// The holder's task, and its count of releases before the call.
    task: (TaskRef, u64),
    thread: usize,
}

/// Whether a holder can be asked to spill for its own task.
pub(super) fn can_be_asked(ledger: &Ledger, account: &Account) -> bool {
    account.has_spill_callback() || (account.is_direct() && ledger.host.task_spiller)
}

impl SpillPlan {
    pub fn new(mode: Mode) -> SpillPlan {
        let (own, records) = (SpillOrder::empty(), Vec::new());
        SpillPlan {
            mode,
            own,
            rounds: 0,
            grants: 0,
            others: None,
            running: None,
            records,
            unrecorded: 0,
        }
    }

    /// Has the holders listed anew, because the request has slept since.
    pub fn start_over(&mut self) {
        (self.own, self.rounds, self.others) = (SpillOrder::empty(), 0, None);
    }

    /// Whether the running callback is that of a holder that is gone.
    pub fn has_lost_holder(&self, ledger: &Ledger) -> bool {
        self.running.as_ref().is_some_and(|it| ledger.books.follow(it.account).is_none())
    }

    /// The first holders that were asked, and how many more were.
    pub fn take_records(&mut self) -> (Vec<SpillRecord>, usize) {
        (self.records.drain(..).map(|(_, record)| record).collect(), self.unrecorded)
    }

    /// The next holder to ask for `missing` bytes on behalf of `asking`.
    pub fn choose(
        &mut self,
        ledger: &Ledger,
        asking: AccountIndex,
        (among, missing): (Among, u64),
        caller: &dyn Caller,
    ) -> Option<Choice> {
        let at = ledger.books[asking].at();
        match among {
            Among::OwnTask => self.list_own(ledger, asking),
            _ => _ = self.others.get_or_insert_with(|| list_others(ledger, at)),
        }
        loop {
            let place = match among {
                Among::OwnTask => self.own.pick(missing)?,
                _ => self.others.as_ref()?.len().checked_sub(1)?,
            };
            let account = ledger.books.follow(self.candidate(among, place).account).filter(|it| {
                let fruitless = ledger.books[*it].spilled_nothing_during;
                fruitless.is_none() || fruitless != caller.callback()
            });
            let bytes = account.map_or(0, |it| worth_asking_for(ledger, it, at, among, missing));
            match account.filter(|_| bytes > 0) {
                Some(account) => return Some(Choice { account, bytes, among, place }),
                None => self.strike_off(among, place),
            }
        }
    }

    fn list_own(&mut self, ledger: &Ledger, asking: AccountIndex) {
        let holding = &ledger.books[ledger.books[asking].at()];
        let overtaken = self.grants != holding.grants && self.rounds < ROUNDS;
        if !self.own.is_empty() || (self.rounds > 0 && !overtaken) {
            return;
        }
        let holders = holding.accounts().iter().filter_map(|&index| {
            let account = &ledger.books[index];
            // A host that asks for its direct bytes' sake has spilled them already.
            let listed = can_be_asked(ledger, account) && !(account.is_direct() && index == asking);
            let held = if index == asking { 0 } else { account.booked() };
            let candidate = Candidate { account: ledger.books.reference(index), asked: false };
            (listed && account.booked() > 0).then_some((held, candidate))
        });
        self.own = SpillOrder::new(holders.collect());
        (self.rounds, self.grants) = (self.rounds + 1, holding.grants);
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
        if let Some(record) = self.record(choice, ledger.books[choice.account].who.clone()) {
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
        caller: &dyn Caller,
    ) -> SpillCall {
        let (books, thread, bytes) = (&mut ledger.books, caller.thread(), choice.bytes);
        ledger.callbacks[self.mode].begin_spill(thread);
        // A request of the chosen holder may be waiting while it holds a lock that the callback
        // needs. It will see that its holder is spilling, and stop waiting.
        ledger.queues[self.mode].wake_callback_waiters();
        books[choice.account].spilling += 1;
        let (account, at) = (&books[choice.account], books[choice.account].at());
        self.running = Some(Running {
            choice,
            account: books.reference(choice.account),
            who: account.who.clone(),
            held_before: account.booked(),
            task: (books.task_ref(at.task), books[at].releases),
            thread,
        });
        match account.hooks.clone() {
            Some(hooks) => SpillCall::Consumer { hooks, trigger: books[asking].id, bytes },
            None => {
                let task = books[at.task].id.expect("direct bytes are a task's");
                SpillCall::Task { task, bytes, timeout, is_recall: choice.among != Among::OwnTask }
            }
        }
    }

    /// Accounts for the callback that has returned, if there is one. Says whose it was, and whether
    /// that task has released anything meanwhile, on any thread.
    pub fn end_call(&mut self, ledger: &mut Ledger, caller: &dyn Caller) -> Option<(Among, bool)> {
        let Running { choice, account, who, held_before, task, thread } = self.running.take()?;
        let (books, mode) = (&mut ledger.books, self.mode);
        ledger.callbacks[mode].end_spill(thread);
        ledger.queues[mode].wake_callback_waiters();
        let mut freed = held_before;
        if let Some(index) = books.follow(account) {
            let account = &mut books[index];
            freed = held_before.saturating_sub(account.booked());
            account.spilling -= 1;
            account.spilled_nothing_during = if freed == 0 { caller.callback() } else { None };
            let (at, is_direct) = (account.at(), account.is_direct());
            let spilled = &mut books[at].figures.spilled_bytes;
            *spilled = spilled.saturating_add(if is_direct { 0 } else { freed });
        }
        let releases =
            books.follow_task(task.0).map(|task| books[HoldingIndex { task, mode }].releases);
        // A recaller is asked again and again by a waiter, and mostly has nothing to spill.
        if freed > 0 || choice.among == Among::OwnTask || who.name().is_some() {
            ledger.events[mode].record(Event::Spilled { who: &who, freed });
        }
        if let Some(record) = self.record(choice, who) {
            (record.freed, record.calls) = (record.freed.saturating_add(freed), record.calls + 1);
        }
        if freed == 0 {
            self.strike_off(choice.among, choice.place);
        }
        Some((choice.among, releases != Some(task.1)))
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

/// The consumers and owners that spill for others, and the borrowers whose host can recall a loan.
fn list_others(ledger: &Ledger, asking: HoldingIndex) -> Vec<Candidate> {
    let books = &ledger.books;
    let borrowers = books.with_loans(asking.mode).filter(|_| ledger.host.loan_recaller);
    let direct = borrowers.filter_map(|at| books[at].direct());
    let others = books[asking.mode].spill_for_any_task().chain(direct);
    let mut others: Vec<_> = others.filter(|it| books[*it].at() != asking).collect();
    others.sort_by_key(|index| {
        let (account, at) = (&books[*index], books[*index].at());
        (at.task == OWNERS, books[at].booked(), account.booked(), books[at.task].age)
    });
    others.into_iter().map(|it| Candidate { account: books.reference(it), asked: false }).collect()
}

/// How many bytes to ask a holder for, if `missing` are needed. 0 means to pass it over.
fn worth_asking_for(
    ledger: &Ledger,
    index: AccountIndex,
    asking: HoldingIndex,
    among: Among,
    missing: u64,
) -> u64 {
    let (books, account) = (&ledger.books, &ledger.books[index]);
    let below = |bound: u64| bound.saturating_sub(books[asking].booked());
    // Other tasks' bytes are of no use beyond the asking task's own limit.
    let usable = missing.min(books[asking].limit.map_or(u64::MAX, below));
    let past_share = || usable.min(books.past_share(account.at()));
    match among {
        Among::OwnTask => missing,
        _ if account.booked() == 0 || !(account.has_spill_callback() || account.is_direct()) => 0,
        Among::Borrowers if account.at().task != OWNERS => {
            past_share().min(below(books.share(asking)))
        }
        _ if account.is_direct() => past_share(),
        _ => usable,
    }
}
