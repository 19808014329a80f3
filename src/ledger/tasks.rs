//! The operations that need no waiting: opening, moving and closing accounts and tasks.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Ledger;
use super::books::{
    AccountId, AccountIndex, AccountRef, Aside, ConsumerHooks, EarlierRun, HoldingIndex, OWNERS,
    Spills, Status, TaskIndex,
};
use super::caller::Caller;
use super::events::Event;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::mode::{Mode, PerMode, Trait};
use crate::report::{Leak, TaskFigures, TaskReport, Who};
use crate::size::Size;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The task's id may be used again.
    Release,
    /// Later requests under its id are cancelled.
    Retire,
}

/// What a task left behind. Its consumers' hooks are the host's code, so this is used, and dropped,
/// after the manager's lock is left.
#[derive(Default)]
pub(crate) struct EndedTask {
    figures: [TaskFigures; 2],
    accounts: Vec<(Leak, Option<Arc<dyn ConsumerHooks>>)>,
}

impl EndedTask {
    pub fn report(self, task: i64) -> TaskReport {
        let with_pages = |(leak, hooks): (Leak, Option<Arc<dyn ConsumerHooks>>)| {
            let pages = hooks.map_or(0, |hooks| hooks.end_pages());
            (leak.bytes > 0 || pages > 0).then_some(Leak { pages, ..leak })
        };
        let mut leaks: Vec<_> = self.accounts.into_iter().filter_map(with_pages).collect();
        leaks.sort_by_key(|leak| Reverse(leak.bytes));
        let freed = self.figures.iter().map(|it| it.used).sum();
        TaskReport { task, freed, leaks, figures: self.figures }
    }
}

impl Ledger {
    /// Adding a task may sweep idle ones, so a caller keeps no other task's place across this.
    #[inline]
    fn find_or_add_task(&mut self, id: i64) -> TaskIndex {
        if let Some(task) = self.books.find_task(id) {
            self.books.forget_if_idle(task);
            return task;
        }
        if self.books.is_sweep_due() {
            self.leases.each_mut().into_iter().for_each(|it| it.close_empty(&mut self.books));
            self.books.sweep();
        }
        self.books.add_task(id)
    }

    /// Finds an account that may take more bytes. A task's direct account is added if need be.
    #[inline]
    pub(super) fn find_open(&mut self, mode: Mode, id: AccountId) -> Result<AccountIndex> {
        if let AccountId::Direct(task) = id {
            self.find_or_add_task(task);
        }
        let index = self.books.find(mode, id).ok_or_else(|| closed(id))?;
        let task = self.books[index].at().task;
        if task == OWNERS && matches!(id, AccountId::Consumer(..)) {
            return Err(closed(id));
        }
        self.check_status(task, Status::Cancelled).map(|()| index)
    }

    /// Fails if the task's status is `least` or stricter.
    #[inline]
    pub(super) fn check_status(&self, task: TaskIndex, least: Status) -> Result<()> {
        let task = &self.books[task];
        let news = match task.status {
            status if status < least => return Ok(()),
            Status::Running | Status::Interrupted => "was interrupted",
            Status::Cancelled => "was cancelled",
            Status::Retired => "has ended",
        };
        Err(Error::Cancelled(format!("task {} {news}", task.id.unwrap_or_default())))
    }

    /// Opens the account of a consumer of `task`, or of an owner.
    pub fn open_account(
        &mut self,
        mode: Mode,
        task: Option<i64>,
        (id, name): (Id, Arc<str>),
        spills: Spills,
        hooks: Arc<dyn ConsumerHooks>,
    ) -> AccountRef {
        let (who, task) = match task {
            Some(task) => (Who::Consumer { name, task }, self.find_or_add_task(task)),
            None => (Who::Owner { name }, OWNERS),
        };
        let index = self.books.add_account(HoldingIndex { task, mode }, who);
        (self.books[index].id, self.books[index].hooks) = (Some(id), Some(hooks));
        self.books.set_spills(index, spills);
        self.books.reference(index)
    }

    /// Releases what the account holds and cancels its requests. It may be closed already.
    ///
    /// The caller has a reference to the account's hooks, so the last one is not dropped here.
    pub fn close_account(&mut self, mode: Mode, id: AccountId) {
        if let Some(index) = self.books.find(mode, id) {
            self.close_lease(index);
            self.wake_task(self.books[index].at().task);
            self.books.close_account(index);
        }
    }

    /// Keeps an account off the fast path for good.
    pub fn stop_leasing(&mut self, mode: Mode, id: AccountId) {
        if let Some(index) = self.books.find(mode, id) {
            self.close_lease(index);
            self.books[index].may_lease = false;
        }
    }

    pub fn declare(&mut self, mode: Mode, id: AccountId, declared: Trait) -> Result<()> {
        let index = self.books.find(mode, id).ok_or_else(|| closed(id))?;
        self.close_lease(index);
        let account = &mut self.books[index];
        let problem = match (declared, account.has_spill_callback()) {
            (Trait::SpillsForOthers, false) => "has no spill callback for other tasks to use",
            (Trait::SpillsWhenRefused | Trait::MakesDo, true) => {
                "has a spill callback, so it is asked to spill"
            }
            (Trait::OutlivesTask, _) => {
                account.outlives_task = true;
                return Ok(());
            }
            (_, has_callback) => {
                account.makes_do |= declared == Trait::MakesDo;
                // The bounds that keep leases safe are tasks', and allow for no fixed part.
                let at = account.at();
                account.may_lease &= has_callback || !(account.makes_do || at.task == OWNERS);
                let spills = if has_callback { Spills::ForAnyTask } else { Spills::WhenRefused };
                self.books.set_spills(index, spills);
                self.close_leases_if_unsafe(at);
                return Ok(());
            }
        };
        Err(Error::InvalidArgument(format!("{} {problem}", account.who)))
    }

    pub fn release(&mut self, mode: Mode, id: AccountId, bytes: u64) -> Result<()> {
        let Some(index) = self.books.find(mode, id) else {
            return Error::check_release(bytes, 0);
        };
        self.close_lease(index);
        let released = self.books.withdraw(index, bytes);
        self.offer_lease(index, released);
        Error::check_release(bytes, released)
    }

    /// Moves bytes between accounts. They exist already, so no share applies.
    pub fn transfer(
        &mut self,
        mode: Mode,
        (from, to): (AccountId, AccountId),
        bytes: u64,
        caller: &dyn Caller,
    ) -> Result<()> {
        let (to, from) = (self.find_open(mode, to)?, self.books.find(mode, from));
        from.into_iter().chain([to]).for_each(|index| self.close_lease(index));
        let held = from.map_or(0, |index| self.books[index].booked());
        if bytes > held {
            let (bytes, held) = (Size(bytes), Size(held));
            let message = format!("cannot transfer {bytes:#} from a holder of {held:#}");
            return Err(Error::InvalidArgument(message));
        }
        if let Some(from) = from.filter(|_| bytes > 0) {
            // This counts as a request, or a task that moves all its bytes would seem to end.
            let at = self.books[to].at();
            self.books.renew(at.task, caller);
            self.books[at].requests += 1;
            self.books.withdraw(from, bytes);
            self.books[at].requests -= 1;
            self.book(to, bytes);
        }
        Ok(())
    }

    /// Books bytes to an account that has no lease, without asking whether it may have them.
    #[inline]
    pub(super) fn book(&mut self, index: AccountIndex, bytes: u64) {
        let at = self.books[index].at();
        self.books.deposit(index, bytes);
        self.close_leases_if_unsafe(at);
        self.leases[at.mode].note_peaks(&mut self.books, at);
        if self.books[at].loan.taken {
            let borrowed = self.books.past_share(at).saturating_sub(self.books[at].leased);
            let figures = &mut self.books[at].figures;
            figures.borrowed = figures.borrowed.max(borrowed);
        }
    }

    /// Finds or adds a task whose leases and sleepers have to be judged anew.
    fn task_to_change(&mut self, id: i64) -> TaskIndex {
        let task = self.find_or_add_task(id);
        Mode::ALL.into_iter().for_each(|mode| self.close_leases_of(HoldingIndex { task, mode }));
        self.wake_task(task);
        task
    }

    pub fn open_task(&mut self, id: i64, restartable: bool, caller: &dyn Caller) {
        let index = self.task_to_change(id);
        self.books.renew(index, caller);
        let task = &mut self.books[index];
        (task.opened, task.restartable) = (true, restartable);
        if task.status == Status::Retired {
            task.status = Status::Running;
        }
        if !restartable && task.aside != Aside::Heard {
            task.aside = Aside::No;
        }
    }

    pub fn mark_rerun(&mut self, id: i64, earlier: i64) -> Result<()> {
        let task = self.books.find_task(id).filter(|task| self.books[*task].opened);
        let task = task.map(|_| self.task_to_change(id)).filter(|it| !self.books[*it].is_busy());
        let task = task.ok_or_else(|| {
            let needs = "a rerun is marked after it is opened, and before it asks for memory";
            Error::InvalidArgument(format!("task {id} is not open, or has begun: {needs}"))
        })?;
        self.books[task].is_rerun = true;
        if let Some(EarlierRun { age, needs }) = self.books.departed().take_for_rerun(earlier) {
            self.books[task].age = age.unwrap_or(self.books[task].age);
            for mode in Mode::ALL {
                self.books[HoldingIndex { task, mode }].known_need = needs[mode];
            }
        }
        Ok(())
    }

    pub fn set_task_limit(&mut self, mode: Mode, id: i64, limit: Option<u64>) {
        let task = self.task_to_change(id);
        self.books[HoldingIndex { task, mode }].limit = limit;
    }

    pub fn cancel_task(&mut self, id: i64) -> Result<()> {
        self.restrict_task(id, Status::Cancelled)
    }

    pub fn interrupt_task(&mut self, id: i64) -> Result<()> {
        self.restrict_task(id, Status::Interrupted)
    }

    fn restrict_task(&mut self, id: i64, status: Status) -> Result<()> {
        // A task that is under way can be stopped whatever its host has left unreleased.
        if self.books.find_task(id).is_none() {
            return self.books.departed().restrict(id, status);
        }
        let task = self.task_to_change(id);
        if self.books[task].status < status {
            self.books[task].status = status;
        }
        Ok(())
    }

    /// Frees a task's bytes and closes its accounts. Its unfinished requests will be cancelled.
    pub fn end_task(&mut self, id: i64, ending: Ending) -> EndedTask {
        let (mut ended, mut status) = (EndedTask::default(), self.books.departed().status(id));
        if self.books.find_task(id).is_some() {
            let task = self.task_to_change(id);
            status = self.books[task].status;
            self.learn_from(task, id);
            ended.figures =
                Mode::ALL.map(|mode| self.empty(HoldingIndex { task, mode }, &mut ended));
            self.books.remove_task(task);
        }
        let retired = ending == Ending::Retire || status == Status::Retired;
        self.books.departed().set(id, if retired { Status::Retired } else { Status::Running });
        for (mode, figures) in Mode::ALL.into_iter().zip(&ended.figures) {
            self.events[mode].record(Event::TaskEnded { task: id, figures });
            // What is kept for each slot may have risen.
            self.close_leases_if_unsafe(HoldingIndex { task: OWNERS, mode });
            self.queues[mode].wake_callback_waiters();
        }
        ended
    }

    /// Notes what an ending task needed, for later tasks or for its own rerun.
    fn learn_from(&mut self, task: TaskIndex, id: i64) {
        let at = PerMode::new(|mode| HoldingIndex { task, mode });
        let age = self.books[task].age;
        let stepped_aside = at.iter().any(|at| self.books[*at].figures.stepped_aside);
        for mode in Mode::ALL {
            let need = self.need_of(at[mode]);
            self.needs[mode].note_end(age);
            if need > 0 && !stepped_aside {
                self.needs[mode].note_finished(need, need < self.books[mode].pools.small());
            }
        }
        if stepped_aside {
            let needs = PerMode::new(|mode| self.books[at[mode]].known_need);
            let age = Some(age).filter(|_| !self.books[task].has_lost_its_place);
            self.books.departed().keep_for_rerun(id, EarlierRun { age, needs });
        }
    }

    /// Only accounts' peaks are used, because they are exact: a task's own peak depends on its
    /// leases, and so would later answers. So does how much is remembered of a task that is not open.
    fn need_of(&self, at: HoldingIndex) -> u64 {
        let (holding, books) = (&self.books[at], &self.books);
        if books[at.task].opened {
            let direct = holding.direct().map_or(0, |index| books[index].peak());
            return holding.figures.need.max(direct.saturating_add(holding.figures.consumer_peaks));
        }
        let need =
            books.accounts_of(at).map(|it| if it.is_direct() { it.booked() } else { it.peak() });
        need.fold(0, u64::saturating_add)
    }

    /// Releases what a task holds in one mode, and returns its figures.
    fn empty(&mut self, at: HoldingIndex, ended: &mut EndedTask) -> TaskFigures {
        let mut freed = self.books[at].found();
        self.books.remove_found(at, freed);
        while let Some(&index) = self.books[at].accounts().last() {
            let bytes = self.books.withdraw(index, u64::MAX);
            if bytes > 0 && self.books[index].outlives_task {
                self.leave_to_owners(index, bytes);
                continue;
            }
            freed += bytes;
            let (peak, account) = (self.books[index].peak(), self.books.remove_account(index));
            if bytes > 0 || account.hooks.is_some() {
                let leak = Leak { who: account.who, mode: at.mode, bytes, peak, pages: 0 };
                ended.accounts.push((leak, account.hooks));
            }
        }
        TaskFigures { used: freed, ..self.books[at].figures }
    }

    fn leave_to_owners(&mut self, index: AccountIndex, bytes: u64) {
        self.books.move_to_owners(index);
        let account = &mut self.books[index];
        if let Who::Consumer { name, task } = &account.who {
            account.who = Who::Owner { name: format!("{name} (left by task {task})").into() };
        }
        (account.may_lease, account.shortfall) = (false, None);
        self.book(index, bytes);
    }

    /// Records a spill that the host made by itself.
    pub fn note_spill(&mut self, mode: Mode, task: i64, name: Arc<str>, freed: u64) {
        self.events[mode].record(Event::Spilled { who: &Who::Consumer { name, task }, freed });
    }

    /// Records that the host failed a task for lack of memory.
    pub fn note_failure(&mut self, mode: Mode, task: i64) {
        self.events[mode].record(Event::TaskFailed { task });
    }
}

#[cold]
pub(super) fn closed(id: AccountId) -> Error {
    Error::Cancelled(match id {
        AccountId::Direct(task) => format!("task {task} has ended"),
        AccountId::Consumer(task, _) => format!("task {task} has ended, or its consumer was freed"),
        AccountId::Owner(_) => "the owner was freed".to_owned(),
    })
}
