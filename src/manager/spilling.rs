//! Making a task's other holders spill, in Spark's order, with no lock held.

use std::collections::VecDeque;
use std::time::Instant;

use super::accounts::{Account, AccountId, Party};
use super::attempt::{Attempt, Goal, Step};
use super::callback::{self, TaskSpill};
use super::state::Locked;
use super::waiting::Cause;
use crate::error::Result;
use crate::id::Id;
use crate::report::{SpillRecord, Who};

/// Other threads of the task can take what a spill freed, which Spark's task lock prevents. A
/// request makes up for that by listing the holders again, but not for ever.
const ROUNDS: u32 = 8;

/// One request's way through the holders of its task.
pub(super) struct Spilling {
    /// Smallest first.
    candidates: VecDeque<Candidate>,
    rounds: u32,
    /// The party's count of grants when the candidates were listed.
    grants: u64,
    /// What the task's consumers held at the start.
    consumers_held: u64,
    pub records: Vec<SpillRecord>,
    /// When it first had to wait for another thread's spill.
    first_wait: Option<Instant>,
}

struct Candidate {
    consumer: Option<Id>,
    /// What it held at the start. Spark does not update this.
    key: u64,
    /// Its place in the records, once it has been asked.
    record: Option<usize>,
}

impl Spilling {
    fn new(party: &Party) -> Spilling {
        Spilling {
            candidates: VecDeque::new(),
            rounds: 0,
            grants: 0,
            consumers_held: party.booked - party.direct.booked,
            records: Vec::new(),
            first_wait: None,
        }
    }

    fn needs_candidates(&self, party: &Party) -> bool {
        let overtaken = self.grants != party.grants && self.rounds < ROUNDS;
        self.candidates.is_empty() && (self.rounds == 0 || overtaken)
    }

    /// The task's direct bytes are a candidate too if `direct` says that someone can spill them.
    fn list_candidates(&mut self, party: &Party, requester: Option<Id>, direct: bool) {
        for (consumer, account) in party.accounts() {
            if account.booked > 0 && consumer.map_or(direct, |_| account.can_spill()) {
                // The requester's key of 0 makes it the last resort.
                let key = if consumer == requester { 0 } else { account.booked };
                self.candidates.push_back(Candidate { consumer, key, record: None });
            }
        }
        self.candidates.make_contiguous().sort_by_key(|candidate| candidate.key);
        (self.rounds, self.grants) = (self.rounds + 1, party.grants);
    }

    /// The smallest holder that could cover `bytes` alone, or else the largest.
    fn pick(&self, bytes: u64) -> Option<usize> {
        let last = self.candidates.len().checked_sub(1)?;
        Some(self.candidates.partition_point(|candidate| candidate.key < bytes).min(last))
    }

    fn record(&mut self, candidate: usize, who: Who, asked: u64) -> &mut SpillRecord {
        let place = *self.candidates[candidate].record.get_or_insert_with(|| {
            self.records.push(SpillRecord { who, asked, freed: 0, calls: 0, busy: false });
            self.records.len() - 1
        });
        &mut self.records[place]
    }
}

impl Attempt {
    /// Deals with the next candidate.
    pub fn spill(&mut self, state: &mut Locked<'_>) -> Result<Step> {
        let direct = self.goal != Goal::Spill && state.hooks.task_spiller.is_some();
        let party = state.book(self.mode).parties.get(self.account.task);
        let mut spilling = self.spilling.take().unwrap_or_else(|| Spilling::new(party));
        if spilling.needs_candidates(party) {
            spilling.list_candidates(party, self.account.consumer, direct);
        }
        let step = self.spill_next(state, &mut spilling);
        self.spilling = Some(spilling);
        step
    }

    fn spill_next(&mut self, state: &mut Locked<'_>, spilling: &mut Spilling) -> Result<Step> {
        // The figures are exact: the task's leases are closed, and none opens during its requests.
        let task = self.account.task;
        let party = state.book(self.mode).parties.get(task);
        if self.goal == Goal::Spill {
            self.found = spilling.consumers_held.saturating_sub(party.booked - party.direct.booked);
        }
        let Some(index) = spilling.pick(self.missing()).filter(|_| self.missing() > 0) else {
            return Ok(Step::Finish);
        };
        let (releases, consumer) = (party.releases, spilling.candidates[index].consumer);
        // Callbacks that each ask for memory would otherwise try each other in every order.
        let within = callback::outermost();
        let worth_asking =
            |account: &&mut Account| within.is_none() || account.barren_within != within;
        let Some(account) = party.account(consumer).filter(worth_asking) else {
            spilling.candidates.remove(index);
            return Ok(Step::Spill);
        };
        let who = account.who(task);

        if account.spilling {
            // From inside a callback, or from the busy consumer, the wait may be for ourselves.
            if within.is_none() && consumer != self.account.consumer {
                let start = *spilling.first_wait.get_or_insert_with(Instant::now);
                let limit = start.checked_add(state.manager.config().spill_wait);
                if self.wait(state, Cause::Spill, limit) {
                    return Ok(Step::Wait);
                }
            }
            spilling.record(index, who, self.missing()).busy = true;
            spilling.candidates.remove(index);
            return Ok(Step::Spill);
        }

        let freed = self.call_spiller(state, AccountId { task, consumer })?;
        let record = spilling.record(index, who, self.missing());
        record.freed = record.freed.saturating_add(freed);
        record.calls += 1;
        if freed == 0 {
            spilling.candidates.remove(index);
        }
        // Other threads of the task were not held up, and may have released meanwhile.
        let released = state.book(self.mode).parties.get(task).releases != releases;
        Ok(if released { Step::AskPool } else { Step::Spill })
    }

    /// Runs one holder's callback, and measures what it freed.
    fn call_spiller(&self, state: &mut Locked<'_>, id: AccountId) -> Result<u64> {
        let (mode, bytes) = (self.mode, self.missing());
        let account = state.book(mode).parties.account(id).expect("found under this lock");
        let before = account.booked;
        let answer = match account.tenant.clone() {
            Some(tenant) => {
                account.spilling = true;
                let trigger = self.account.consumer;
                state.unlocked(|_| callback::run("spill callback", || tenant.spill(trigger, bytes)))
            }
            // The host has a task lock of its own. A second one around it would invert the order.
            None => {
                let spiller = state.hooks.task_spiller.clone().expect("it made this a candidate");
                let task = id.task.expect("direct bytes are a task's");
                state.unlocked(move |manager| {
                    callback::run("task spiller", || {
                        spiller(manager, TaskSpill { mode, task, bytes })
                    })
                })
            }
        };

        let book = state.book(mode);
        let after = book.parties.account(id).map_or(0, |account| {
            account.spilling = false;
            account.barren_within = callback::outermost().filter(|_| account.booked >= before);
            account.booked
        });
        book.waiters.wake(Cause::Spill);
        let freed = before.saturating_sub(after);
        state.counters.spills += 1;
        state.counters.spilled_bytes = state.counters.spilled_bytes.saturating_add(freed);
        answer?;
        self.check(state).map(|()| freed)
    }
}
