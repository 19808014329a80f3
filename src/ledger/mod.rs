//! One executor's bytes: who holds them, who waits for them, and what each request does next.
//!
//! A [`Ledger`] is pure. It takes no lock, runs none of the host's code, and learns the time and the
//! thread from its [`Caller`]. When a request needs the host, to evict, spill or sleep, the ledger
//! answers with a [`Step`]. The manager takes that step with its lock left, and asks again. So does
//! the simulator, on one thread.
//!
//! | layer | files | do |
//! |---|---|---|
//! | parts | `books`, `leases`, `queue`, `callbacks`, `needs`, `events` | keep state, and decide nothing |
//! | views | `views` | gathers from them the figures that `policy::bounds` judges a request by |
//! | rules | `leasing`, `waking`, `stepping_aside` | put that judgement to leases and to sleepers |
//! | operations | `tasks`, `requests`, `explaining`, `readings` | are what the manager calls |
//!
//! The ledger books each open lease at the top of its window. So until leases are closed, it
//! *overstates* what is held and how many tasks are active. A request that fits even so is granted
//! as it is. Any other first closes the leases, which makes the figures *exact*.

mod books;
mod callbacks;
mod caller;
mod events;
mod explaining;
mod leases;
mod leasing;
mod needs;
mod queue;
mod readings;
mod requests;
mod stepping_aside;
mod tasks;
mod views;
mod waking;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

pub(crate) use books::{AccountId, AccountRef, ConsumerHooks, Spills};
pub(crate) use caller::{Caller, Time};
pub(crate) use requests::{
    ExecutionRequest, Order, Procedure, SpillCall, SpillRequest, Started, Step, StorageRequest,
    TrimRequest,
};
pub(crate) use tasks::Ending;

use crate::config::Config;
use crate::id::Id;
use crate::mode::{Mode, PerMode, Sharing};
use crate::policy::{Patience, Pools};
use crate::recorder::Journal;

pub(crate) struct Ledger {
    settings: Settings,
    host: Host,
    books: books::Books,
    leases: PerMode<leases::Leases>,
    queues: PerMode<queue::Queue>,
    callbacks: PerMode<callbacks::Callbacks>,
    needs: PerMode<needs::Needs>,
    events: PerMode<events::Events>,
    explainer: explaining::Explainer,
}

struct Settings {
    manager: Id,
    sharing: Sharing,
    lends: PerMode<bool>,
    /// How many tasks the host runs at once.
    slots: u64,
    patience: Patience,
    /// The longest wait for other threads' callbacks.
    spill_wait: Duration,
}

/// Which callbacks the host has set.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Host {
    pub evictor: bool,
    pub task_spiller: bool,
    pub loan_recaller: bool,
    pub storage_lock: bool,
}

impl Ledger {
    pub fn new(manager: Id, config: &Config) -> Ledger {
        let pools = PerMode::new(|mode| Pools::new(config.policy, config.layout(mode)));
        Ledger {
            settings: Settings {
                manager,
                sharing: config.sharing,
                lends: PerMode::new(|_| true),
                slots: config.cores,
                patience: Patience { time_out: config.required_wait },
                spill_wait: config.spill_wait,
            },
            host: Host::default(),
            books: books::Books::new(pools),
            leases: PerMode::new(leases::Leases::new),
            queues: PerMode::default(),
            callbacks: PerMode::default(),
            needs: PerMode::default(),
            events: PerMode::new(|mode| events::Events::new(config, &pools[mode])),
            explainer: explaining::Explainer::new(config.off_heap_hint.clone()),
        }
    }

    fn is_elastic(&self) -> bool {
        self.settings.sharing == Sharing::Elastic
    }

    pub fn set_host(&mut self, host: Host) {
        self.close_all_leases();
        self.host = host;
    }

    pub fn set_lending(&mut self, mode: Mode, lends: bool) {
        self.close_leases(mode);
        self.settings.lends[mode] = lends;
    }

    pub fn set_unmanaged(&mut self, mode: Mode, bytes: u64) {
        if self.books[mode].pools.unmanaged() != bytes {
            self.close_leases(mode);
            self.books[mode].pools.set_unmanaged(bytes);
        }
    }

    pub fn journal(&mut self, mode: Mode) -> &mut Journal {
        self.events[mode].journal()
    }

    pub fn journals(&mut self) -> [&mut Journal; 2] {
        self.events.each_mut().map(events::Events::journal)
    }

    /// Has the journal forget the tasks that their host never ended.
    pub fn sweep_journal(&mut self, mode: Mode) {
        self.events[mode].journal().sweep(|task| self.books.known_task(task).is_some());
    }

    /// The wakers to call once the manager's lock is left.
    pub fn take_due_wakers(&mut self) -> [Vec<Waker>; 2] {
        self.queues.each_mut().map(queue::Queue::take_due_wakers)
    }

    /// Ends the fast path and wakes every waiter. The manager calls no operation afterwards.
    ///
    /// This also follows a panic, so it relies on no sum or count.
    pub fn stop(&mut self) {
        self.leases.each_mut().into_iter().for_each(leases::Leases::abandon);
        self.queues.each_mut().into_iter().for_each(queue::Queue::abandon);
    }

    /// Takes the consumers' hooks, to be dropped after the manager's lock is left.
    pub fn take_hooks(&mut self) -> Vec<Arc<dyn ConsumerHooks>> {
        self.books.take_hooks()
    }

    /// Panics if something does not hold that must whenever the manager's lock is left.
    pub fn check_invariants(&self) {
        for mode in Mode::ALL {
            books::check_sums(&self.books, mode);
            assert!(self.leases_are_safe(mode), "every holding within a lease would be granted");
            assert!(self.survey(mode).servable.is_empty(), "no sleeper would be served");
        }
    }
}
