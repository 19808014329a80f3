//! What each stage does, but for `Wait`.

use super::{ExecutionRequest, Flow, Place, Short, Stage};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::ledger::books::{Account, HoldingIndex, OWNERS, Spills};
use crate::ledger::caller::Caller;
use crate::ledger::queue::{Cause, Room};
use crate::ledger::requests::Step;
use crate::ledger::requests::spill_plan::{Among, SpillPlan, can_be_asked};
use crate::ledger::requests::waiting::Sleep;
use crate::limits::MAX_BYTES;
use crate::policy::{Ask, Reach, Reclaim, Spillable, View, bounds, is_hopeless};
use crate::report::Outcome;

/// Other requests' spills may follow each other without end, so one request outwaits only so many.
const MOST_WAITS_FOR_FOUND: u8 = 16;

impl ExecutionRequest {
    #[inline]
    pub(super) fn run(
        &mut self,
        stage: Stage,
        ledger: &mut Ledger,
        place: Place<'_>,
    ) -> Result<Flow> {
        // An owner makes nobody spill, and waits for no task.
        let is_task = place.at.task != OWNERS;
        Ok(match stage {
            Stage::Screen if self.ask.least > 0 => return self.screen(ledger, place),
            Stage::Borrow | Stage::Evict => self.reclaim(stage, ledger, place),
            Stage::Take => self.take(ledger, place),
            Stage::Recall if is_task => self.recall(ledger, place),
            // For a task's direct bytes the host spills the task itself.
            Stage::SpillOwn if is_task && !ledger.books[place.account].is_direct() => {
                self.spill(Among::OwnTask, ledger, place)
            }
            Stage::SpillOthers if is_task && self.short.lacks_free => {
                self.spill(Among::AllOthers, ledger, place)
            }
            Stage::Outwait => self.outwait(ledger, place),
            Stage::Wait if self.short.waits => return self.wait(ledger, place),
            Stage::Insist => self.insist(ledger, place),
            Stage::Overdraw => return self.overdraw(ledger, place),
            _ => Flow::Next,
        })
    }

    fn screen(&mut self, ledger: &mut Ledger, place: Place<'_>) -> Result<Flow> {
        let (ask, view) = (self.ask, self.view(ledger, place));
        if ask.reach == Reach::Required {
            let ordinary = Ask { reach: Reach::Ordinary, ..ask };
            self.passes_sharing |= bounds(&view, &ordinary).allowed() < ask.most;
        }
        let evicted = view.reclaimed(&ask, if view.has_evictor { u64::MAX } else { 0 });
        let most = bounds(&evicted, &ask).room();
        if most >= ask.least {
            return Ok(Flow::Next);
        }
        let (hoped_for, lent) = (view.hoped_for, ledger.lent_to_others(place.at));
        let mut spillable = spillable(ledger, place);
        spillable.in_own_task += hoped_for;
        match is_hopeless(&View { lent, ..self.view(ledger, place) }, &ask, spillable) {
            true => Err(self.fail(ledger, place, Outcome::Refused, most)),
            false => Ok(Flow::Next),
        }
    }

    fn reclaim(&mut self, stage: Stage, ledger: &mut Ledger, place: Place<'_>) -> Flow {
        let (mode, caller, ask) = (place.at.mode, place.caller, self.missing());
        let claims = ledger.callbacks[mode].meet_others(caller);
        let pools = ledger.books[mode].pools.seen_by(ask.reach == Reach::Ordinary);
        let plan = match stage {
            Stage::Evict => pools.reclaim(ask.most, claims, ask.reach == Reach::Required),
            _ => Reclaim::borrowing(pools.borrowable(ask.most, claims)),
        };
        if (matches!(plan, Reclaim::Evict(_)) || self.evicting.wants_turn())
            && !ledger.has_room_for(place.account, (ask, self.standing), claims)
            && ledger.callbacks[mode].must_await_turn(&mut self.evicting, caller)
            && self.await_callback(ledger, place)
        {
            return Flow::Take(Step::Wait);
        }
        match plan {
            Reclaim::Nothing => {}
            _ if !place.storage_locked => return Flow::Take(Step::LockStorage),
            Reclaim::Borrow(bytes) => {
                // Spark moves the border by just what each request lacks, which leaves no room for
                // a lease.
                let ahead =
                    if ledger.is_elastic() { (pools.storage_free(claims) - bytes) / 2 } else { 0 };
                ledger.books[mode].pools.borrow_for_execution(bytes + ahead);
            }
            Reclaim::Evict(bytes) if ledger.host.evictor => {
                self.evicting_for = Some(ledger.books[place.account].who.clone());
                let step =
                    ledger.begin_eviction(mode, &self.evicting, None, (bytes, ask.most), caller);
                return Flow::Take(step);
            }
            Reclaim::Evict(_) => self.take_free_storage(ledger, caller),
        }
        Flow::Next
    }

    /// As in Spark, execution takes all the storage that is free after an eviction.
    pub(super) fn take_free_storage(&self, ledger: &mut Ledger, caller: &dyn Caller) {
        let mode = self.requester.mode;
        let free =
            ledger.books[mode].pools.storage_free(ledger.callbacks[mode].meet_others(caller));
        ledger.books[mode].pools.borrow_for_execution(free);
    }

    #[inline]
    pub(super) fn take(&mut self, ledger: &mut Ledger, place: Place<'_>) -> Flow {
        self.evicting.freed = 0;
        ledger.end_turn(place.at.mode, &mut self.evicting);
        let (ask, view) = (self.missing(), self.view(ledger, place));
        let bounds = bounds(&view, &ask);
        let room = bounds.room();
        if room < ask.most {
            let (allowed, within_share) =
                (bounds.allowed() - room, bounds.within_share().saturating_sub(room));
            let (waits, lacks_free) = (bounds.waits(), bounds.free() < ask.most);
            self.short = Short { waits, lacks_free, allowed, within_share };
        }
        self.found += room;
        ledger.books.add_found(place.at, room);
        if room == ask.most { Flow::Done } else { Flow::Next }
    }

    /// Taking back comes before waiting, and before the task's own spills.
    fn recall(&mut self, ledger: &mut Ledger, place: Place<'_>) -> Flow {
        let mut has_loans = false;
        if self.short.within_share > 0 && ledger.is_elastic() {
            for at in ledger.books.with_loans(place.at.mode).collect::<Vec<_>>() {
                (ledger.books[at].loan.recalled, has_loans) = (true, true);
            }
        }
        match has_loans || ledger.books[place.at.mode].spill_for_any_task().len() > 0 {
            true => self.spill(Among::Borrowers, ledger, place),
            false => Flow::Next,
        }
    }

    /// Calls the next of these holders, or waits for it.
    fn spill(&mut self, among: Among, ledger: &mut Ledger, place: Place<'_>) -> Flow {
        let missing = self.missing().most;
        loop {
            let plan = self.plan.get_or_insert_with(|| Box::new(SpillPlan::new(place.at.mode)));
            let Some(choice) = plan.choose(ledger, place.account, (among, missing), place.caller)
            else {
                return Flow::Next;
            };
            if !choice.is_busy(ledger) {
                let timeout = self.waiting.time_left(place.caller);
                let call = plan.begin_call(ledger, choice, place.account, timeout, place.caller);
                return Flow::Take(Step::Spill(call));
            }
            if self.await_callback(ledger, place) {
                return Flow::Take(Step::Wait);
            }
            self.plan.iter_mut().for_each(|plan| plan.pass_over(ledger, choice));
        }
    }

    /// The request might have had the bytes that others are evicting or have found, by coming first.
    fn outwait(&mut self, ledger: &mut Ledger, place: Place<'_>) -> Flow {
        let (ask, at) = (self.missing(), place.at);
        let needed = if self.ask.least == 0 { 1 } else { ask.least };
        let is_allowed = self.short.allowed >= needed;
        if is_allowed && needed > 0 && self.evicting.want_turn() {
            return Flow::StartOver;
        }
        let in_own_task = ledger.books[at].found() > self.found;
        let would_do = is_allowed && ledger.books[at.mode].found() - self.found >= needed;
        if needed == 0 || !(in_own_task || would_do) || self.waits_for_found == MOST_WAITS_FOR_FOUND
        {
            return Flow::Next;
        }
        self.waits_for_found += 1;
        if self.await_callback(ledger, place) { Flow::Take(Step::Wait) } else { Flow::Next }
    }

    /// A host says that a holder survives a short grant: by its trait, or by booking directly, since
    /// it then does the spilling itself. Even so, the holder needs something to spill.
    fn insist(&mut self, ledger: &Ledger, place: Place<'_>) -> Flow {
        let account = &ledger.books[place.account];
        let can_spill = account.is_direct() || account.spills() == Spills::WhenRefused;
        let makes_do = self.found > 0 && self.ask.least == 0;
        let survives = can_spill && (account.booked() > 0 || makes_do);
        // Under Spark's sharing the request has had what is due, unless its wait was cut short.
        if survives || !(ledger.is_elastic() || self.gives_up) {
            return Flow::Next;
        }
        (self.ask.reach, self.gives_up) = (Reach::Due, false);
        Flow::StartOver
    }

    fn overdraw(&mut self, ledger: &mut Ledger, place: Place<'_>) -> Result<Flow> {
        let booked =
            ledger.books[place.at.mode].pools.execution_used().saturating_add(self.ask.most);
        Error::check_limit("the bytes booked for execution", booked, MAX_BYTES)?;
        self.found = self.ask.most;
        ledger.books.add_found(place.at, self.found);
        Ok(Flow::Done)
    }

    /// Sleeps until another thread's eviction or spill has ended, if this request may. One from a
    /// holder that is being spilled may not, because the callback may need the asker's lock.
    fn await_callback(
        &mut self,
        ledger: &mut Ledger,
        Place { account, at, caller, .. }: Place<'_>,
    ) -> bool {
        let room = Room::Execution(ledger.books.reference(account), self.ask, self.standing);
        let (who, cause) = (ledger.books[account].who.clone(), Cause::Callback(room));
        let sleep = Sleep { who, task: at.task, bytes: self.ask.most, cause };
        if ledger.books[account].spilling > 0 || !self.waiting.await_callback(ledger, sleep, caller)
        {
            return false;
        }
        self.give_back(ledger, at);
        self.evicting.freed = 0;
        // In Spark this request would be blocked on a lock, and so not lower the others' shares.
        if self.activated && ledger.books[at].booked() == 0 && ledger.books[at].requests == 1 {
            ledger.books.deactivate(at);
        }
        true
    }
}

/// What callbacks could free for a request. Bytes that requests have found may come back too.
fn spillable(ledger: &Ledger, Place { account, at, .. }: Place<'_>) -> Spillable {
    let books = &ledger.books;
    let of_owners = books[HoldingIndex { task: OWNERS, ..at }].found();
    let in_other_tasks = books[at.mode].found() - of_owners;
    let mut spillable = Spillable { in_own_task: 0, in_other_tasks, of_owners };
    if at.task == OWNERS {
        return spillable;
    }
    spillable.in_other_tasks -= books[at].found();
    spillable.in_own_task += books[at].found();
    if !books[account].is_direct() {
        let asked = books.accounts_of(at).filter(|it| can_be_asked(ledger, it));
        spillable.in_own_task += asked.map(Account::booked).sum::<u64>();
    }
    for other in books[at.mode].spill_for_any_task().map(|index| &books[index]) {
        match other.at().task {
            OWNERS => spillable.of_owners += other.booked(),
            task if task != at.task => spillable.in_other_tasks += other.booked(),
            _ => {}
        }
    }
    spillable
}
