//! Everything noteworthy that happens in a ledger passes through here. The counters and the
//! recording derive from it.

use crate::config::Config;
use crate::mode::Sharing;
use crate::policy::Pools;
use crate::recorder::{Incident, Journal, Room};
use crate::report::{Counters, Explanation, Outcome, TaskFigures, Who};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Event<'a> {
    /// A request began to wait for the first time.
    WaitBegan {
        who: &'a Who,
    },
    /// A request slept for this long. It may go back to sleep.
    Slept {
        nanos: u64,
    },
    /// The evictor was called for `who`.
    Evicted {
        who: &'a Who,
        freed: u64,
    },
    /// `who` spilled, through its callback or by the host's report.
    Spilled {
        who: &'a Who,
        freed: u64,
    },
    /// A request was granted short, was refused, timed out or was told to step aside.
    FellShort(&'a Explanation),
    /// A required request that did not fit at once was granted.
    RequiredGrant {
        who: &'a Who,
        bytes: u64,
    },
    /// The host reports that a task failed for lack of memory.
    TaskFailed {
        task: i64,
    },
    TaskEnded {
        task: i64,
        figures: &'a TaskFigures,
    },
}

pub(super) struct Events {
    counters: Counters,
    journal: Journal,
}

impl Events {
    pub fn new(config: &Config, pools: &Pools) -> Events {
        let (size, region) = (pools.total(), pools.region());
        let elastic = config.sharing == Sharing::Elastic;
        let room = Room { size, region, slots: config.cores, elastic, ..Room::default() };
        Events { counters: Counters::default(), journal: Journal::new(config.recorder, room) }
    }

    #[inline]
    pub fn journal(&mut self) -> &mut Journal {
        &mut self.journal
    }

    #[inline(always)]
    pub fn record(&mut self, event: Event<'_>) {
        let Events { counters, journal } = self;
        match event {
            Event::WaitBegan { who } => {
                counters.waits += 1;
                journal.event(Incident::Wait, who, 0);
            }
            Event::Slept { nanos } => {
                counters.wait_nanos = counters.wait_nanos.saturating_add(nanos);
                journal.slept(nanos);
            }
            Event::Evicted { who, freed } => {
                counters.evictions += 1;
                counters.evicted_bytes = counters.evicted_bytes.saturating_add(freed);
                journal.event(Incident::Eviction, who, freed);
            }
            Event::Spilled { who, freed } => {
                counters.spills += 1;
                counters.spilled_bytes = counters.spilled_bytes.saturating_add(freed);
                journal.spilled(who, freed);
            }
            Event::FellShort(why) => {
                match why.outcome {
                    Outcome::Short => counters.short_grants += 1,
                    Outcome::Refused => counters.refusals += 1,
                    Outcome::TimedOut => counters.time_outs += 1,
                    Outcome::SteppedAside => counters.step_asides += 1,
                }
                journal.fell_short(why);
            }
            Event::RequiredGrant { who, bytes } => {
                counters.required_grants += 1;
                journal.event(Incident::RequiredGrant, who, bytes);
            }
            Event::TaskFailed { task } => {
                counters.refusals += 1;
                journal.task_failed(task);
            }
            Event::TaskEnded { task, figures } => journal.task_ended(task, figures),
        }
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }
}
