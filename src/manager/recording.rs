//! The manager's side of the recorder: its ticks, and what a host tells it and asks of it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Manager, Shared, WeakManager, sampling};
use crate::config::Config;
use crate::error::Result;
use crate::ledger::AccountId;
use crate::mode::Mode;
use crate::recorder::{Archive, Fault, Lately, Operator, Recording, TaskLabel};
use crate::report::Outcome;
use crate::ticker::{self, Subscription, Tick};

const TICK: Duration = Duration::from_millis(50);

/// Reading the process takes system calls, so only one tick in this many does.
const TICKS_FOR_PROCESS: usize = 10;

pub(super) struct Recorder {
    manager: WeakManager,
    /// Locked before the manager's lock, and absent until it is first needed.
    archive: Mutex<Option<Box<Archive>>>,
    ticks: AtomicUsize,
    /// Ends at the first tick after the manager is closed, since clones of it may live on.
    subscription: Mutex<Option<Subscription>>,
}

impl Recorder {
    pub fn new(manager: WeakManager, config: &Config) -> Recorder {
        let subscription = config.recorder.then(|| ticker::subscribe(manager.0.clone(), TICK));
        Recorder {
            manager,
            archive: Mutex::new(None),
            ticks: AtomicUsize::new(1),
            subscription: Mutex::new(subscription),
        }
    }
}

impl Tick for Shared {
    fn tick(&self) {
        let number = self.recorder.ticks.fetch_add(1, Relaxed);
        let Some(manager) = self.recorder.manager.upgrade() else {
            return;
        };
        let Ok(mut state) = manager.lock() else {
            return manager.close_recorder();
        };
        Mode::ALL.into_iter().for_each(|mode| sampling::tick(&mut state.ledger, mode, number));
        drop(state);
        if number.is_multiple_of(TICKS_FOR_PROCESS) {
            manager.record_process();
        }
    }
}

impl Manager {
    /// All that this manager has recorded so far, under a title for its page.
    pub fn recording(&self, title: &str) -> Result<Recording> {
        self.with_archive(|archive| archive.recording(title))
    }

    /// What has been recorded since the last call, for [`Recording::merge`] in any process.
    pub fn take_recording_update(&self) -> Result<String> {
        self.with_archive(Archive::take_update)
    }

    /// Labels a task until its end, so that the recording can compare it with
    /// the other tasks of its stage.
    pub fn label_task(&self, task: i64, label: TaskLabel) -> Result<()> {
        // Both modes have the same labels, so the limit refuses the first or neither.
        self.lock()?.ledger.journals().into_iter().try_for_each(|it| it.label(task, label.clone()))
    }

    /// Says what an operator of the host's own now holds of a task's direct bytes. The recording
    /// names those bytes after the largest operator.
    pub fn note_operator(&self, mode: Mode, task: i64, operator: Operator<'_>) -> Result<()> {
        self.lock()?.ledger.journal(mode).note_operator(task, operator);
        Ok(())
    }

    /// Records that a task has failed with `error`, before the task is ended. If it was for lack
    /// of memory, this includes [`Manager::note_failure`].
    ///
    /// Returns a text for the log, unless the task was killed or memory played no part.
    pub fn explain_failure(&self, task: i64, fault: Fault, error: &str) -> Result<Option<String>> {
        let ledger = &mut self.lock()?.ledger;
        let [on_heap, off_heap] = Mode::ALL.map(|mode| {
            let direct = ledger.explain(mode, AccountId::Direct(task));
            ledger.journal(mode).note_cut_short(task);
            ledger.journal(mode).shortfall_of(task, direct)
        });
        let need = |mode| ledger.task_figures(mode, task).need;
        let on_heap_first =
            (on_heap.is_some(), need(Mode::OnHeap)) > (off_heap.is_some(), need(Mode::OffHeap));
        let (mode, why) = match fault == Fault::Heap || on_heap_first {
            true => (Mode::OnHeap, on_heap),
            false => (Mode::OffHeap, off_heap),
        };
        let fault = match (fault, why.as_ref().map(|why| why.outcome)) {
            (Fault::Killed, _) | (_, Some(Outcome::SteppedAside)) | (Fault::Unknown, None) => {
                return Ok(None);
            }
            (Fault::Unknown, _) if ledger.journal(mode).was_refused(task) => Fault::Pool,
            _ => fault,
        };
        let text = ledger.journal(mode).describe_failure(task, fault, error, why.as_ref());
        if fault != Fault::Unknown {
            ledger.note_failure(mode, task);
            ledger.journal(mode).detail_failure(task, fault, &text);
        }
        Ok(Some(text))
    }

    fn with_archive<T>(&self, read: impl FnOnce(&mut Archive) -> T) -> Result<T> {
        let mut archive = self.0.recorder.archive.lock();
        let mut state = self.lock()?;
        let running = Mode::ALL.map(|mode| sampling::catch_up(&mut state.ledger, mode));
        let ([on_heap, off_heap], [running_on, running_off]) = (state.ledger.journals(), running);
        let lately = Lately::take([(on_heap, running_on), (off_heap, running_off)]);
        drop(state);
        let archive = archive.get_or_insert_default();
        archive.add(lately);
        Ok(read(archive))
    }

    /// Frees the recording, which a handle that some thread has cached would otherwise keep.
    fn close_recorder(&self) {
        self.0.recorder.subscription.lock().take();
        self.0.recorder.archive.lock().take();
        self.lock_even_if_closed()
            .ledger
            .journals()
            .into_iter()
            .for_each(|journal| journal.close());
    }

    fn record_process(&self) {
        if let Ok(Some(process)) = self.process_memory() {
            self.0.recorder.archive.lock().get_or_insert_default().add_process(process);
        }
    }
}
