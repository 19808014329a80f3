//! The operations that need no waiting: opening, moving and closing accounts and tasks.

use std::cmp::Reverse;
use std::sync::Arc;

use super::account::{
    Account, AccountId, AccountIndex, AccountRef, Afterlife, ConsumerHooks, GroupIndex, Spills,
};
use super::accounts::OWNERS;
use super::events::Event;
use super::group::Status;
use super::{Host, Ledger};
use crate::error::{Error, Result};
use crate::id::Id;
use crate::mode::Trait;
use crate::report::{Leak, TaskFigures, Who};
use crate::size::Size;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The task's id may be used again.
    Release,
    /// Later requests under its id are cancelled.
    Retire,
}

/// What a task left behind in one mode. Its consumers' hooks are the host's code, so this is used,
/// and dropped, after the manager's lock is left.
#[derive(Default)]
pub(crate) struct EndedTask {
    pub figures: TaskFigures,
    accounts: Vec<(Leak, Option<Arc<dyn ConsumerHooks>>)>,
}

impl EndedTask {
    /// Adds the holders that still had bytes or pages to `leaks`, which stays largest first.
    pub fn add_leaks_to(self, leaks: &mut Vec<Leak>) {
        for (leak, hooks) in self.accounts {
            let pages = hooks.map_or(0, |hooks| hooks.end_pages());
            if leak.bytes > 0 || pages > 0 {
                leaks.push(Leak { pages, ..leak });
            }
        }
        leaks.sort_by_key(|leak| Reverse(leak.bytes));
    }
}

impl Ledger {
    pub fn set_host(&mut self, host: Host) {
        self.close_storage_lease();
        self.host = host;
    }

    pub fn set_unmanaged(&mut self, bytes: u64) {
        if self.pools.unmanaged() != bytes {
            self.recall_leases();
            self.pools.set_unmanaged(bytes);
            self.wake_where(|cause| cause.is_required());
        }
    }

    /// Ends the fast path and wakes every waiter. The manager calls no operation afterwards.
    ///
    /// This also follows a panic, so it relies on no sum or count.
    pub fn stop(&mut self) {
        self.leases.close_all();
        self.waiters.wake_all();
    }

    /// Takes the consumers' hooks, to be dropped after the manager's lock is left.
    pub fn take_hooks(&mut self) -> Vec<Arc<dyn ConsumerHooks>> {
        self.accounts.take_hooks()
    }

    pub(super) fn find_or_add_task(&mut self, task: i64) -> GroupIndex {
        let found = self.accounts.find_task(task);
        found.unwrap_or_else(|| self.accounts.add_task(task, self.departed.status(task)))
    }

    /// Finds an account that may take more bytes. A task's direct account is added if need be.
    #[inline]
    pub(super) fn find_open(&mut self, id: AccountId) -> Result<AccountIndex> {
        let index = match id {
            AccountId::Direct(task) => {
                let group = self.find_or_add_task(task);
                Some(self.accounts[group].accounts[0])
            }
            _ => self.accounts.find(id),
        };
        let index = index.filter(|index| self.accounts[*index].afterlife != Afterlife::Orphaned);
        let index = index.ok_or_else(|| closed(id))?;
        let group = self.accounts[index].group;
        self.check_status(group).inspect_err(|_| self.forget_if_idle(group))?;
        Ok(index)
    }

    #[inline]
    pub(super) fn check_status(&self, group: GroupIndex) -> Result<()> {
        let group = &self.accounts[group];
        Err(Error::Cancelled(match (group.status, group.task()) {
            (Status::Cancelled, Some(task)) => format!("task {task} was cancelled"),
            (Status::Retired, Some(task)) => format!("task {task} has ended"),
            _ => return Ok(()),
        }))
    }

    /// Opens the account of a consumer of `task`, or of an owner.
    pub fn open_account(
        &mut self,
        task: Option<i64>,
        id: Id,
        name: Arc<str>,
        spills: Spills,
        hooks: Arc<dyn ConsumerHooks>,
    ) -> AccountRef {
        let (who, group) = match task {
            Some(task) => (Who::Consumer { name, task }, self.find_or_add_task(task)),
            None => (Who::Owner { name }, OWNERS),
        };
        let mut account = Account::new(id, who, group);
        (account.hooks, account.spills) = (Some(hooks), spills);
        let index = self.accounts.add(account);
        self.accounts.reference(index)
    }

    /// Releases what the account holds and cancels its requests. It may be closed already.
    ///
    /// The caller has a reference to the account's hooks, so the last one is not dropped here.
    pub fn close_account(&mut self, id: AccountId) {
        let Some(index) = self.accounts.find(id) else {
            return;
        };
        self.close_lease(index);
        let group = self.accounts[index].group;
        // As in Spark, a task that was granted nothing stays active until it releases. But if
        // this was the last account to be granted nothing, nobody is left to do so.
        let empty_handed_at = self.accounts[index].empty_handed_at;
        let task = &mut self.accounts[group];
        task.empty_handed -= u32::from(empty_handed_at == Some(task.departures));
        if task.booked > 0 || task.empty_handed == 0 {
            self.withdraw(index, u64::MAX);
        }
        self.accounts.remove(index);
        self.wake_requests_of(group);
        self.forget_if_idle(group);
    }

    /// Keeps an account off the fast path for good.
    pub fn stop_leasing(&mut self, id: AccountId) {
        if let Some(index) = self.accounts.find(id) {
            self.close_lease(index);
            self.accounts[index].may_lease = false;
        }
    }

    pub fn declare(&mut self, id: AccountId, declared: Trait) -> Result<()> {
        let index = self.accounts.find(id).ok_or_else(|| closed(id))?;
        self.close_lease(index);
        let account = &mut self.accounts[index];
        let problem = match (declared, account.has_spill_callback()) {
            (Trait::SpillsForOthers, false) => "has no spill callback for other tasks to use",
            (Trait::SpillsWhenRefused | Trait::MakesDo, true) => {
                "has a spill callback, so it is asked to spill"
            }
            (Trait::OutlivesTask, _) => {
                if account.afterlife == Afterlife::Closed {
                    account.afterlife = Afterlife::Kept;
                }
                return Ok(());
            }
            (_, has_callback) => {
                account.makes_do |= declared == Trait::MakesDo;
                // The bounds that keep leases safe are tasks', and allow for no fixed part.
                let is_owner = account.group == OWNERS;
                account.may_lease &= has_callback || !(account.makes_do || is_owner);
                let spills = if has_callback { Spills::ForAnyTask } else { Spills::WhenRefused };
                self.accounts.set_spills(index, spills);
                self.recall_if_unsafe(self.accounts[index].group);
                return Ok(());
            }
        };
        Err(Error::InvalidArgument(format!("{} {problem}", account.who)))
    }

    pub fn release(&mut self, id: AccountId, bytes: u64) -> Result<()> {
        let Some(index) = self.accounts.find(id) else {
            return Error::check_release(bytes, 0);
        };
        self.close_lease(index);
        let (released, group) = (self.withdraw(index, bytes), self.accounts[index].group);
        self.renew_age(group);
        self.offer_lease(index, released);
        self.forget_if_idle(group);
        Error::check_release(bytes, released)
    }

    /// Moves bytes between accounts. They exist already, so no share applies.
    pub fn transfer(&mut self, from: AccountId, to: AccountId, bytes: u64) -> Result<()> {
        let (to, from) = (self.find_open(to)?, self.accounts.find(from));
        from.into_iter().chain([to]).for_each(|index| _ = self.close_lease(index));
        let held = from.map_or(0, |index| self.accounts[index].booked());
        if bytes > held {
            let (bytes, held) = (Size(bytes), Size(held));
            let message = format!("cannot transfer {bytes:#} from a holder of {held:#}");
            return Err(Error::InvalidArgument(message));
        }
        if let Some(from) = from.filter(|_| bytes > 0) {
            // This counts as a request, or a task that moves all its bytes would seem to end.
            let group = self.accounts[to].group;
            self.renew_age(group);
            self.accounts[group].requests += 1;
            self.withdraw(from, bytes);
            self.accounts[group].requests -= 1;
            self.book(to, bytes);
        }
        Ok(())
    }

    /// Books bytes to an account that has no lease, without asking whether it may have them.
    #[inline]
    pub(super) fn book(&mut self, index: AccountIndex, bytes: u64) {
        let group = self.accounts[index].group;
        self.credit(group, bytes);
        self.assign(index, bytes);
        self.recall_if_unsafe(group);
        self.note_peaks(group);
    }

    pub fn open_task(&mut self, task: i64, restartable: bool) {
        let index = self.find_or_add_task(task);
        self.close_leases_of(index);
        self.renew_age(index);
        let group = &mut self.accounts[index];
        (group.opened, group.restartable) = (true, restartable);
        if group.status == Status::Retired {
            group.status = Status::Running;
        }
    }

    pub fn set_task_limit(&mut self, task: i64, limit: Option<u64>) {
        let group = self.find_or_add_task(task);
        self.close_leases_of(group);
        self.accounts[group].limit = limit;
        self.wake_requests_of(group);
        self.forget_if_idle(group);
    }

    /// Fails if a cancel or an interrupt of this task could not be remembered.
    pub fn check_room_to_stop(&self, task: i64) -> Result<()> {
        self.departed.check_room_to_stop(task)
    }

    pub fn has_task(&mut self, task: i64) -> bool {
        self.accounts.find_task(task).is_some()
    }

    pub fn cancel_task(&mut self, task: i64) {
        self.restrict_task(task, Status::Cancelled);
    }

    pub fn interrupt_task(&mut self, task: i64) {
        self.restrict_task(task, Status::Interrupted);
    }

    fn restrict_task(&mut self, task: i64, status: Status) {
        let group = self.find_or_add_task(task);
        if self.accounts[group].status < status {
            self.accounts[group].status = status;
            self.close_leases_of(group);
            self.wake_requests_of(group);
        }
        self.forget_if_idle(group);
    }

    /// Frees a task's bytes and closes its accounts. Its unfinished requests will be cancelled.
    pub fn end_task(&mut self, task: i64, ending: Ending) -> EndedTask {
        let group = self.accounts.find_task(task);
        let status =
            group.map_or_else(|| self.departed.status(task), |it| self.accounts[it].status);
        let retired = ending == Ending::Retire || status == Status::Retired;
        self.departed.set(task, if retired { Status::Retired } else { Status::Running });
        let ended = group.map(|group| self.remove_task(task, group)).unwrap_or_default();
        self.events.record(Event::TaskEnded { task, figures: &ended.figures });
        ended
    }

    fn remove_task(&mut self, task: i64, group: GroupIndex) -> EndedTask {
        self.close_leases_of(group);
        self.note_need_for_lending(group);
        for ticket in self.wake_requests_of(group) {
            self.waiters.get(ticket).group = None;
        }
        let found = std::mem::take(&mut self.accounts[group].found);
        self.found -= found;
        // A debit tells the policies when a task that is not open leaves. Marking this one open
        // keeps the debits quiet, so that they hear of it once, below.
        let unfinished = self.accounts[group].active || self.accounts[group].opened;
        (self.accounts[group].opened, self.accounts[group].requests) = (true, 0);
        self.debit(group, found);

        let (mut accounts, mut freed) = (Vec::new(), found);
        while let Some(&index) = self.accounts[group].accounts.last() {
            let bytes = self.withdraw(index, u64::MAX);
            if bytes > 0 && self.accounts[index].afterlife == Afterlife::Kept {
                self.orphan(index, task, bytes);
                continue;
            }
            freed += bytes;
            let Account { who, peak, hooks, .. } = self.accounts.remove(index);
            if bytes > 0 || hooks.is_some() {
                accounts.push((Leak { who, mode: self.mode, bytes, peak, pages: 0 }, hooks));
            }
        }
        if unfinished {
            self.note_finished(group);
        }
        let figures = TaskFigures { used: freed, ..self.accounts.remove_task(task, group).figures };
        // What is kept for each slot may have risen, and so may the owners' bytes.
        self.recall_if_unsafe(OWNERS);
        self.note_peaks(OWNERS);
        self.wake_callback_waiters();
        EndedTask { figures, accounts }
    }

    /// Tells the sharing what an ending task needed. Only accounts' peaks are used, because they
    /// are exact: a task's own peak depends on its leases, and so would later answers.
    fn note_need_for_lending(&mut self, group: GroupIndex) {
        let group = &self.accounts[group];
        let direct = &self.accounts[group.accounts[0]];
        let need = match group.opened {
            true => {
                group.figures.need.max(direct.peak.saturating_add(group.figures.consumer_peaks))
            }
            // This task may have been forgotten in between, unless a lease kept it in the table.
            false => self
                .accounts
                .of(group)
                .skip(1)
                .map(|it| it.peak)
                .fold(direct.booked(), u64::saturating_add),
        };
        if need > 0 {
            self.shares.note_need(need);
        }
    }

    /// Books to the owners the bytes that an account held at its task's end.
    fn orphan(&mut self, index: AccountIndex, task: i64, bytes: u64) {
        self.accounts.move_to_owners(index);
        self.accounts.set_spills(index, Spills::Never);
        let account = &mut self.accounts[index];
        let name = account.who.name().map(|name| format!("{name} (left by task {task})"));
        account.who = Who::Owner { name: name.unwrap_or_default().into() };
        (account.afterlife, account.may_lease) = (Afterlife::Orphaned, false);
        (account.shortfall, account.empty_handed_at) = (None, None);
        self.credit(OWNERS, bytes);
        self.assign(index, bytes);
    }

    /// Records a spill that the host made by itself.
    pub fn note_spill(&mut self, task: i64, name: Arc<str>, freed: u64) {
        self.events.record(Event::Spilled { who: &Who::Consumer { name, task }, freed });
    }

    /// Records that the host failed a task for lack of memory.
    pub fn note_failure(&mut self, task: i64) {
        self.events.record(Event::TaskFailed { task });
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
