//! Who holds what: the pools, the tasks and their accounts, kept in step. No rule is decided here.

mod account;
mod checking;
mod departed;
mod largest;
mod task;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use slab::Slab;

pub(crate) use account::{
    Account, AccountId, AccountIndex, AccountRef, ConsumerHooks, HoldingIndex, Spills, TaskIndex,
};
pub(crate) use checking::check_sums;
pub(crate) use departed::{Departed, EarlierRun};
pub(crate) use task::{Aside, Status, Task};

use super::caller::Caller;
use crate::map::{self, Map};
use crate::mode::{Mode, PerMode};
use crate::policy::Pools;
use crate::report::{Holders, TaskFigures, Who};
use largest::Largest;
use task::{Holding, Loan};

pub(crate) const OWNERS: TaskIndex = TaskIndex(0);

/// Hosts need not end their tasks, so idle ones are swept whenever the table has doubled, from
/// this size on.
const FIRST_SWEEP: usize = 1024;

pub(crate) struct Books {
    tasks: Slab<Task>,
    accounts: Slab<Account>,
    by_id: Map<i64, TaskIndex>,
    /// The task that was found last. Calls come in runs for one task.
    recent: Option<(i64, TaskIndex)>,
    /// How many tasks were left by the last sweep.
    swept: usize,
    departed: Departed,
    /// The source of serial numbers and ages.
    serials: u64,
    totals: PerMode<Totals>,
}

/// One mode's pools and sums. An open lease counts in all of them at the top of its window.
pub(crate) struct Totals {
    /// Only `Books` books execution memory in them.
    pub pools: Pools,
    pub peaks: Peaks,
    /// How much of a ceiling a storage request may ignore. See `StorageRequest`.
    pub swap_credit: u64,

    found: u64,
    spillers_held: u64,
    consumers: usize,
    holding_accounts: usize,
    /// The active tasks, and what each has booked.
    active: Vec<TaskIndex>,
    active_booked: Vec<u64>,
    spill_for_any_task: Map<AccountIndex, ()>,
    largest: Largest,
}

#[derive(Default)]
pub(crate) struct Peaks {
    pub storage: u64,
    /// The most that execution is known to have held.
    pub execution: u64,
    /// The most that a reading has shown, so that no later one shows less.
    pub execution_shown: u64,
}

/// A task's place and serial number, which never name a later task.
#[derive(Clone, Copy)]
pub(crate) struct TaskRef(TaskIndex, u64);

impl Totals {
    fn new(pools: Pools) -> Totals {
        Totals {
            pools,
            peaks: Peaks::default(),
            swap_credit: 0,
            found: 0,
            spillers_held: 0,
            consumers: 0,
            holding_accounts: 0,
            active: Vec::new(),
            active_booked: Vec::new(),
            spill_for_any_task: Map::default(),
            largest: Largest::default(),
        }
    }

    /// The bytes that unfinished requests have taken.
    pub fn found(&self) -> u64 {
        self.found
    }

    pub fn spillers_held(&self) -> u64 {
        self.spillers_held
    }

    pub fn active_tasks(&self) -> u64 {
        self.active.len() as u64
    }

    /// About how many accounts a visit to all holders takes.
    pub fn size(&self) -> usize {
        self.consumers + self.active.len()
    }

    /// The accounts whose callbacks any task may use.
    pub fn spill_for_any_task(&self) -> impl ExactSizeIterator<Item = AccountIndex> {
        self.spill_for_any_task.keys().copied()
    }
}

impl Books {
    pub fn new(pools: PerMode<Pools>) -> Books {
        let mut tasks = Slab::new();
        tasks.insert(Task::new(0, None, Status::Running));
        Books {
            tasks,
            accounts: Slab::new(),
            by_id: Map::default(),
            recent: None,
            swept: 0,
            departed: Departed::default(),
            serials: 0,
            totals: PerMode::new(|mode| Totals::new(pools[mode])),
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serials += 1;
        self.serials
    }

    pub fn latest_serial(&self) -> u64 {
        self.serials
    }

    // Tasks.

    #[inline]
    pub fn find_task(&mut self, id: i64) -> Option<TaskIndex> {
        if self.recent.is_none_or(|(recent, _)| recent != id) {
            self.recent = Some((id, *self.by_id.get(&id)?));
        }
        self.recent.map(|(_, task)| task)
    }

    /// The task with this id, unless it is idle.
    pub fn known_task(&self, id: i64) -> Option<TaskIndex> {
        self.by_id.get(&id).copied().filter(|task| !self[*task].is_idle())
    }

    pub fn known_tasks(&self) -> impl Iterator<Item = TaskIndex> {
        self.by_id.values().copied().filter(|task| !self[*task].is_idle())
    }

    /// What is remembered of the tasks that are not in the table.
    pub fn departed(&mut self) -> &mut Departed {
        &mut self.departed
    }

    /// Adds a task, which must be absent.
    pub fn add_task(&mut self, id: i64) -> TaskIndex {
        let task = Task::new(self.next_serial(), Some(id), self.departed.status(id));
        let task = TaskIndex(map::insert_into_slab(&mut self.tasks, task) as u32);
        self.by_id.insert(id, task);
        self.recent = Some((id, task));
        task
    }

    /// Removes a task that holds nothing, with its accounts.
    pub fn remove_task(&mut self, task: TaskIndex) {
        for at in Mode::ALL.map(|mode| HoldingIndex { task, mode }) {
            self.deactivate(at);
            while let Some(&account) = self[at].accounts.last() {
                self.remove_account(account);
            }
        }
        let id = map::remove_from_slab(&mut self.tasks, task.0 as usize).id;
        map::remove(&mut self.by_id, &id.expect("the owners stay"));
        self.recent = None;
    }

    pub fn is_sweep_due(&self) -> bool {
        self.by_id.len() >= FIRST_SWEEP.max(2 * self.swept)
    }

    pub fn sweep(&mut self) {
        let idle = self.by_id.iter().filter(|(_, task)| self[**task].is_idle());
        for (id, task) in idle.map(|(id, task)| (*id, *task)).collect::<Vec<_>>() {
            let status = self[task].status;
            if status != Status::Running {
                self.departed.set(id, status);
            }
            self.remove_task(task);
        }
        self.swept = self.by_id.len();
    }

    /// Makes a task the youngest, unless it is busy already or its host has fixed its age.
    #[inline]
    pub fn renew(&mut self, index: TaskIndex, caller: &dyn Caller) {
        let task = &self[index];
        if task.opened || task.is_busy() || index == OWNERS {
            return;
        }
        let age = self.next_serial();
        (self[index].age, self[index].began) = (age, caller.now());
    }

    /// Starts an idle task's figures anew, as they would be had it been swept.
    #[inline]
    pub fn forget_if_idle(&mut self, task: TaskIndex) {
        if !self[task].is_idle() {
            return;
        }
        for at in Mode::ALL.map(|mode| HoldingIndex { task, mode }) {
            if let Some(direct) = self[at].direct {
                (self[direct].peak, self[direct].shortfall) = (0, None);
            }
            self[at].figures = TaskFigures::default();
        }
    }

    pub fn task_ref(&self, task: TaskIndex) -> TaskRef {
        TaskRef(task, self[task].serial)
    }

    #[inline]
    pub fn follow_task(&self, TaskRef(task, serial): TaskRef) -> Option<TaskIndex> {
        (self.tasks.get(task.0 as usize)?.serial == serial).then_some(task)
    }

    // Active tasks.

    pub fn active(&self, mode: Mode) -> impl Iterator<Item = HoldingIndex> {
        self[mode].active.iter().map(move |&task| HoldingIndex { task, mode })
    }

    /// The active tasks and then the owners.
    pub fn holders(&self, mode: Mode) -> impl Iterator<Item = HoldingIndex> {
        self.active(mode).chain([HoldingIndex { task: OWNERS, mode }])
    }

    /// The number of active tasks, once this is one.
    #[inline]
    pub fn tasks_with(&self, at: HoldingIndex) -> u64 {
        self[at.mode].active_tasks() + u64::from(!self[at].is_active() && at.task != OWNERS)
    }

    /// What Spark lets this task hold.
    #[inline]
    pub fn share(&self, at: HoldingIndex) -> u64 {
        self[at.mode].pools.without_ceiling().share(self.tasks_with(at))
    }

    pub fn past_share(&self, at: HoldingIndex) -> u64 {
        self[at].booked.saturating_sub(self.share(at))
    }

    /// The tasks that are past their shares because they were granted more than Spark grants.
    pub fn with_loans(&self, mode: Mode) -> impl Iterator<Item = HoldingIndex> {
        let share = self[mode].pools.without_ceiling().share(self[mode].active_tasks());
        let past = self.active(mode).zip(&self[mode].active_booked).filter(move |it| *it.1 > share);
        past.map(|(at, _)| at).filter(|at| self[*at].loan.taken)
    }

    /// A number that changes whenever a task releases or ends that had started by this serial number.
    pub fn progress(&self, mode: Mode, serial: u64) -> u64 {
        let tasks = self.active(mode).filter(|at| self[at.task].started() <= serial);
        tasks.map(|at| self[at].releases + 1).sum()
    }

    /// What each other active task has booked.
    pub fn peers(&self, at: HoldingIndex) -> [&[u64]; 2] {
        let all = &self[at.mode].active_booked[..];
        self[at].active.map_or([all, &[]], |own| [&all[..own as usize], &all[own as usize + 1..]])
    }

    /// Counts a task among the active ones. Returns whether it was not.
    #[inline]
    pub fn activate(&mut self, at: HoldingIndex) -> bool {
        let is_new = !self[at].is_active() && at.task != OWNERS;
        if is_new {
            self[at].active = Some(self[at.mode].active.len() as u32);
            self[at.mode].active.push(at.task);
            self[at.mode].active_booked.push(0);
        }
        is_new
    }

    #[inline]
    pub fn deactivate(&mut self, at: HoldingIndex) {
        let Some(place) = self[at].active.take() else {
            return;
        };
        let totals = &mut self[at.mode];
        map::remove_from_vec(&mut totals.active, place as usize);
        map::remove_from_vec(&mut totals.active_booked, place as usize);
        if let Some(&task) = totals.active.get(place as usize) {
            self[HoldingIndex { task, ..at }].active = Some(place);
        }
    }

    /// Notes that an account was granted nothing. As in Spark, its task stays active until it
    /// releases.
    pub fn note_empty_handed(&mut self, index: AccountIndex) {
        let at = self[index].at;
        let now = Some(self[at].departures);
        let before = std::mem::replace(&mut self[index].empty_handed_at, now);
        self[at].empty_handed += u32::from(before != now);
    }

    // Accounts.

    /// A task that is in the table has a direct account as soon as that is looked for.
    #[inline]
    pub fn find(&mut self, mode: Mode, id: AccountId) -> Option<AccountIndex> {
        match id {
            AccountId::Direct(task) => {
                self.find_task(task).map(|task| self.direct(HoldingIndex { task, mode }))
            }
            AccountId::Consumer(_, account) | AccountId::Owner(account) => self.follow(account),
        }
    }

    #[inline]
    pub fn direct(&mut self, at: HoldingIndex) -> AccountIndex {
        self[at].direct.unwrap_or_else(|| {
            let task = self[at.task].id.expect("the owners have no direct bytes");
            let index = self.add_account(at, Who::Task { task });
            *self[at].direct.insert(index)
        })
    }

    pub fn reference(&self, index: AccountIndex) -> AccountRef {
        AccountRef { index, serial: self[index].serial }
    }

    #[inline]
    pub fn follow(&self, AccountRef { index, serial }: AccountRef) -> Option<AccountIndex> {
        (self.accounts.get(index.0 as usize)?.serial == serial).then_some(index)
    }

    pub fn accounts_of(&self, at: HoldingIndex) -> impl Iterator<Item = &Account> {
        self[at].accounts.iter().map(|index| &self[*index])
    }

    pub fn add_account(&mut self, at: HoldingIndex, who: Who) -> AccountIndex {
        self[at.mode].consumers += usize::from(who.name().is_some());
        let account = Account::new(self.next_serial(), who, at);
        let index = AccountIndex(map::insert_into_slab(&mut self.accounts, account) as u32);
        self.link(index, at);
        index
    }

    /// Releases what a consumer holds, and removes it. If it was the last to be granted nothing,
    /// nobody is left to release for its task, which therefore stops being active.
    pub fn close_account(&mut self, index: AccountIndex) {
        let (at, empty_handed_at) = (self[index].at, self[index].empty_handed_at);
        let holding = &mut self[at];
        holding.empty_handed -= u32::from(empty_handed_at == Some(holding.departures));
        if holding.booked > 0 || holding.empty_handed == 0 {
            self.withdraw(index, u64::MAX);
        }
        self.remove_account(index);
    }

    /// Removes an account that holds nothing.
    pub fn remove_account(&mut self, index: AccountIndex) -> Account {
        self.set_spills(index, Spills::Never);
        self.unlink(index);
        let account = map::remove_from_slab(&mut self.accounts, index.0 as usize);
        self[account.at.mode].largest.forget(index);
        self[account.at.mode].consumers -= usize::from(account.who.name().is_some());
        account
    }

    /// Makes an account that holds nothing one of the owners'.
    pub fn move_to_owners(&mut self, index: AccountIndex) {
        self.set_spills(index, Spills::Never);
        self.unlink(index);
        self.link(index, HoldingIndex { task: OWNERS, ..self[index].at });
        self[index].empty_handed_at = None;
    }

    fn link(&mut self, index: AccountIndex, at: HoldingIndex) {
        (self[index].at, self[index].place) = (at, self[at].accounts.len() as u32);
        self[at].accounts.push(index);
    }

    fn unlink(&mut self, index: AccountIndex) {
        let (at, place) = (self[index].at, self[index].place);
        let holding = &mut self[at];
        holding.direct = holding.direct.filter(|direct| *direct != index);
        map::remove_from_vec(&mut holding.accounts, place as usize);
        if let Some(&moved) = holding.accounts.get(place as usize) {
            self[moved].place = place;
        }
    }

    pub fn set_spills(&mut self, index: AccountIndex, spills: Spills) {
        let Account { at, booked, spills: before, .. } = self[index];
        if spills == before {
            return;
        }
        self.set_booked(index, 0);
        self[index].spills = spills;
        self.set_booked(index, booked);
        self[at].spillers.count += u32::from(spills == Spills::WhenRefused);
        self[at].spillers.count -= u32::from(before == Spills::WhenRefused);
        if spills == Spills::ForAnyTask {
            self[at.mode].spill_for_any_task.insert(index, ());
        } else if before == Spills::ForAnyTask {
            map::remove(&mut self[at.mode].spill_for_any_task, &index);
        }
    }

    /// Takes every consumer's hooks, so that a closed manager and its consumers do not keep each
    /// other alive.
    pub fn take_hooks(&mut self) -> Vec<Arc<dyn ConsumerHooks>> {
        self.accounts.iter_mut().filter_map(|(_, account)| account.hooks.take()).collect()
    }

    /// Rewrites `holders` from the accounts' bookings.
    pub fn list_largest(&mut self, mode: Mode, holders: &mut Holders) {
        let Totals { active, largest, holding_accounts, .. } = &mut self.totals[mode];
        let tasks = active.iter().chain([&OWNERS]).map(|task| &self.tasks[task.0 as usize]);
        let all = tasks.flat_map(|task| &task.holdings[mode].accounts).copied();
        largest.list(all, |index| &self.accounts[index.0 as usize], holders);
        holders.others = *holding_accounts - holders.largest.len();
    }

    // Bytes.

    /// Books bytes of the pool to an unfinished request of this task.
    #[inline]
    pub fn add_found(&mut self, at: HoldingIndex, bytes: u64) {
        self[at].found += bytes;
        self[at.mode].found += bytes;
        self.credit(at, bytes);
    }

    /// Returns found bytes to the pool.
    #[inline]
    pub fn remove_found(&mut self, at: HoldingIndex, bytes: u64) {
        self[at].found -= bytes;
        self[at.mode].found -= bytes;
        self.debit(at, bytes);
    }

    /// Books bytes of the pool to an account that has no lease.
    #[inline]
    pub fn deposit(&mut self, index: AccountIndex, bytes: u64) {
        let booked = self[index].booked + bytes;
        self.rebook(index, booked);
        self.raise_peak(index, booked);
    }

    /// Returns up to `bytes` of an account that has no lease to the pool. Returns how many.
    #[inline]
    pub fn withdraw(&mut self, index: AccountIndex, bytes: u64) -> u64 {
        let Account { at, booked, .. } = self[index];
        let released = bytes.min(booked);
        self.set_booked(index, booked - released);
        self.debit(at, released);
        self[at].releases += u64::from(released > 0);
        released
    }

    /// Changes an account's booking, and counts that as no peak and no release.
    #[inline]
    pub fn rebook(&mut self, index: AccountIndex, bytes: u64) {
        let Account { at, booked, .. } = self[index];
        self.set_booked(index, bytes);
        match bytes > booked {
            true => self.credit(at, bytes - booked),
            false if bytes < booked || bytes == 0 => self.debit(at, booked - bytes),
            false => {}
        }
    }

    #[inline]
    pub fn raise_peak(&mut self, index: AccountIndex, held: u64) {
        let account = &mut self[index];
        if held > account.peak {
            let (at, rise) = (account.at, held - std::mem::replace(&mut account.peak, held));
            let rise = if account.is_direct() { 0 } else { rise };
            let sum = &mut self[at].figures.consumer_peaks;
            *sum = sum.saturating_add(rise);
        }
    }

    #[inline]
    fn set_booked(&mut self, index: AccountIndex, bytes: u64) {
        let account = &mut self[index];
        let (at, spills) = (account.at, account.spills);
        let before = std::mem::replace(&mut account.booked, bytes);
        let totals = &mut self[at.mode];
        totals.holding_accounts += usize::from(bytes > 0);
        totals.holding_accounts -= usize::from(before > 0);
        totals.largest.note_change(index, bytes);
        if spills == Spills::WhenRefused {
            totals.spillers_held = totals.spillers_held - before + bytes;
            let spillers = &mut self[at].spillers;
            spillers.holding = spillers.holding + u32::from(bytes > 0) - u32::from(before > 0);
            spillers.held = spillers.held - before + bytes;
        }
    }

    #[inline]
    fn credit(&mut self, at: HoldingIndex, bytes: u64) {
        self.activate(at);
        self.set_total(at, self[at].booked + bytes);
        self[at.mode].pools.book_execution(bytes, at.task == OWNERS);
    }

    /// A task that is left with nothing, and asks for nothing, is not active.
    #[inline]
    fn debit(&mut self, at: HoldingIndex, bytes: u64) {
        self.set_total(at, self[at].booked - bytes);
        self[at.mode].pools.release_execution(bytes, at.task == OWNERS);
        if self[at].booked == 0 && self[at].requests == 0 {
            self.deactivate(at);
            let opened = self[at.task].opened;
            let holding = &mut self[at];
            (holding.departures, holding.empty_handed) = (holding.departures.wrapping_add(1), 0);
            holding.loan = if opened { holding.loan } else { Loan::default() };
        }
    }

    #[inline]
    fn set_total(&mut self, at: HoldingIndex, booked: u64) {
        let holding = &mut self[at];
        holding.booked = booked;
        if let Some(place) = holding.active {
            self[at.mode].active_booked[place as usize] = booked;
        }
    }
}

/// Lets `books[place]` find a record, for each kind of place.
macro_rules! index {
    ($place:ty => $record:ty, |$books:ident, $at:ident| $found:expr) => {
        impl Index<$place> for Books {
            type Output = $record;

            #[inline(always)]
            fn index(&self, $at: $place) -> &$record {
                let $books = self;
                &$found
            }
        }

        impl IndexMut<$place> for Books {
            #[inline(always)]
            fn index_mut(&mut self, $at: $place) -> &mut $record {
                let $books = self;
                &mut $found
            }
        }
    };
}

index!(Mode => Totals, |books, mode| books.totals[mode]);
index!(TaskIndex => Task, |books, task| books.tasks[task.0 as usize]);
index!(HoldingIndex => Holding, |books, at| books.tasks[at.task.0 as usize].holdings[at.mode]);
index!(AccountIndex => Account, |books, account| books.accounts[account.0 as usize]);
