//! Writes down why a request fell short, at the moment when it did. No rule reads any of this.

use std::sync::Arc;

use super::Ledger;
use super::books::{AccountIndex, Aside, HoldingIndex, OWNERS};
use super::events::Event;
use crate::error::{Error, Result};
use crate::mode::{Mode, PerMode};
use crate::process::ProcessMemory;
use crate::report::{Explanation, Holders, Limit, Outcome, Pressure, SpillRecord, Who};

pub(super) struct Explainer {
    /// What a refusal from an empty off-heap pool says of the settings.
    empty_pool_hint: Option<Arc<str>>,
    process: Option<ProcessMemory>,
    storage: PerMode<Option<Box<Explanation>>>,
}

impl Explainer {
    pub fn new(empty_pool_hint: Option<Arc<str>>) -> Explainer {
        Explainer { empty_pool_hint, process: None, storage: PerMode::default() }
    }
}

/// What a request knows of its own shortfall.
pub(super) struct Shortfall {
    pub asked: u64,
    pub found: u64,
    pub outcome: Outcome,
    pub limit: Limit,
    /// The first holders that were asked to spill, and how many more were.
    pub spills: (Vec<SpillRecord>, usize),
}

impl Shortfall {
    pub fn new(asked: u64, found: u64, outcome: Outcome, limit: Limit) -> Shortfall {
        Shortfall { asked, found, outcome, limit, spills: Default::default() }
    }
}

impl Ledger {
    /// Sets the reading of the process that explanations show from now on.
    pub fn explain_with(&mut self, process: Option<ProcessMemory>) {
        self.explainer.process = process;
    }

    pub fn explain_storage(&self, mode: Mode) -> Option<Explanation> {
        self.explainer.storage[mode].as_deref().cloned()
    }

    /// Fails as the task's next request would, if it has been told to step aside.
    pub fn check_step_aside(&mut self, id: i64) -> Result<()> {
        let Some(task) = self.books.find_task(id) else {
            return Ok(());
        };
        let before = self.books[task].aside;
        match before {
            Aside::Told(mode) if self.hears_of_step_aside(task) => {
                self.close_leases(mode);
                let at = HoldingIndex { task, mode };
                let limit = Limit::OlderWaiter { kept: self.books[at].booked() };
                let direct = self.books.direct(at);
                Err(self.fail(direct, Shortfall::new(0, 0, Outcome::SteppedAside, limit)))
            }
            _ => Ok(()),
        }
    }

    /// Records a shortfall that is an error, and returns that.
    #[cold]
    pub(super) fn fail(&mut self, index: AccountIndex, shortfall: Shortfall) -> Error {
        let why = Box::new(self.record_shortfall(index, shortfall).clone());
        match why.outcome {
            Outcome::TimedOut => Error::TimedOut(why),
            Outcome::SteppedAside => {
                let at = self.books[index].at();
                self.books[at].figures.stepped_aside = true;
                Error::StepAside(why)
            }
            _ => Error::Refused(why),
        }
    }

    /// Keeps the explanation of a shortfall with its account. The figures must be exact.
    pub(super) fn record_shortfall(
        &mut self,
        index: AccountIndex,
        shortfall: Shortfall,
    ) -> &Explanation {
        let (reused, at) = (self.books[index].shortfall.take(), self.books[index].at());
        let figures = &mut self.books[at].figures;
        (figures.shortfalls, figures.limit) = (figures.shortfalls + 1, Some(shortfall.limit));
        let mut why = self.explanation(reused, &self.books[index].who, at, shortfall);
        self.publish(&mut why);
        self.books[index].shortfall.insert(why)
    }

    /// Likewise for a refusal of storage.
    pub(super) fn refuse_storage(&mut self, mode: Mode, who: &Who, shortfall: Shortfall) -> Error {
        let reused = self.explainer.storage[mode].take();
        let mut why = self.explanation(reused, who, HoldingIndex { task: OWNERS, mode }, shortfall);
        self.publish(&mut why);
        Error::Refused(self.explainer.storage[mode].insert(why).clone())
    }

    fn publish(&mut self, why: &mut Explanation) {
        self.books.list_largest(why.mode, &mut why.holders);
        self.events[why.mode].record(Event::FellShort(why));
    }

    /// A task at its share falls short on every call, so the last explanation's memory is reused.
    #[inline(always)]
    fn explanation(
        &self,
        reused: Option<Box<Explanation>>,
        who: &Who,
        at: HoldingIndex,
        Shortfall { asked, found, outcome, limit, spills: (spills, other_spills) }: Shortfall,
    ) -> Box<Explanation> {
        let (pools, process) = (&self.books[at.mode].pools, self.explainer.process);
        let own = if at.task == OWNERS { 0 } else { self.books[at].booked() };
        let pressure = Pressure {
            limit,
            sharing: self.settings.sharing,
            total: pools.total(),
            storage_used: pools.storage_used(),
            storage_region: pools.region(),
            execution_used: pools.execution_used(),
            owners_used: pools.owners_used(),
            other_tasks_used: pools.held_by_tasks() - own,
            unmanaged: pools.unmanaged(),
        };
        let Some(mut why) = reused.filter(|why| why.who.is_copy_of(who)) else {
            let is_empty = at.mode == Mode::OffHeap && pools.total() == 0;
            return Box::new(Explanation {
                who: who.clone(),
                mode: at.mode,
                asked,
                found,
                outcome,
                pressure,
                holders: Holders::default(),
                spills,
                other_spills,
                hint: self.explainer.empty_pool_hint.clone().filter(|_| is_empty),
                process,
            });
        };
        (why.asked, why.found, why.outcome, why.pressure) = (asked, found, outcome, pressure);
        (why.spills, why.other_spills, why.process) = (spills, other_spills, process);
        why
    }
}
