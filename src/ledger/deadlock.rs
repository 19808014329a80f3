//! What happens when every task that holds memory is waiting for another.
//!
//! Nobody will release anything, so somebody has to give way. The mildest remedy is tried first:
//!
//! 1. A task whose request fits the free bytes takes them, although they were kept for an older
//!    one. It may finish, and then releases more than it took.
//! 2. A task that waits for its floor is granted short instead, which makes it spill.
//! 3. The youngest task that can start again steps aside, so the oldest gets to finish.
//! 4. If none of the younger ones can, a task past its share gives way, even the oldest: Spark
//!    would have failed that one, and served the others. It is refused if it cannot start again.
//! 5. The youngest is refused.
//!
//! Example: three tasks hold 400 each of 1200 bytes, and each requires 100 more. The youngest is
//! told to step aside. Once it has freed its 400, the other two are served.
//!
//! A task may hold memory in one mode and wait in the other, so both ledgers are looked at.

use super::Ledger;
use super::group::Group;
use super::waiters::{Cause, Ticket, Verdict, Waiter};

/// Wakes whoever can go on. The manager calls this before it leaves its lock, if anyone waits.
pub(crate) fn review(ledgers: &mut [Ledger; 2]) {
    ledgers.iter_mut().for_each(Ledger::wake_servable);
    let [first, second] = ledgers;
    resolve(first, second);
    resolve(second, first);
}

/// Makes somebody give way, if a required request waits in `short` and only sleepers hold it.
fn resolve(short: &mut Ledger, other: &mut Ledger) {
    if short.waiters.asleep(Cause::REQUIRED) == 0 || !short.is_at_rest(other) {
        return;
    }
    let asleep_in_other = other.tasks_asleep().count() as u64;
    if short.accounts.counts().running_tasks > short.leases.reaching_zero() + asleep_in_other {
        return;
    }
    short.recall_leases();
    let running_here = short.running_tasks_asleep_in(other);
    if running_here < short.accounts.counts().running_tasks {
        return;
    }
    if running_here > 0 {
        other.recall_leases();
        let running_there = other.running_tasks_asleep_in(short);
        if !other.is_at_rest(short) || running_there < other.accounts.counts().running_tasks {
            return;
        }
        // The oldest task waits in the other mode, so somebody has to give way there.
        if oldest_age(other, short) < oldest_age(short, other) {
            return;
        }
    }
    give_way(short, other);
}

/// The age of the oldest task with a required request asleep in `ledger`, counted from its first
/// request in either mode.
fn oldest_age(ledger: &Ledger, other: &Ledger) -> u64 {
    let required = ledger.waiters.sleepers().filter(|(_, waiter)| waiter.cause.is_required());
    let age = |(ticket, waiter): (Ticket, &Waiter)| {
        other.holding_task(waiter).map_or(ticket.age, |task| task.age.min(ticket.age))
    };
    required.map(age).min().unwrap_or(u64::MAX)
}

fn give_way(short: &mut Ledger, other: &mut Ledger) {
    let Some((oldest, waiter)) = short.waiters.sleepers().find(|(_, it)| it.cause.is_required())
    else {
        return;
    };
    let (oldest_task, is_hopeful) = (waiter.who.task(), waiter.cause != Cause::REQUIRED);
    let oldest_past_share = short.holding_task(waiter).filter(|it| it.booked > short.share(it));
    let oldest_remedy = oldest_past_share
        .map(|it| if it.restartable { Remedy::StepAside } else { Remedy::RefusePastShare });
    if short.fits_free_bytes(waiter) {
        return short.wake(oldest, Verdict::GoAhead);
    }

    // Each sleeper of another task that holds bytes of the short mode, and the ledger it sleeps in.
    let mut sleepers = Vec::new();
    for (place, ledger) in [&*short, &*other].into_iter().enumerate() {
        for (ticket, waiter) in ledger.waiters.sleepers() {
            let holder = short.holding_task(waiter).filter(|it| it.task() != oldest_task);
            if let Some(holder) = holder.filter(|_| waiter.cause.needs_other_tasks()) {
                sleepers.push((ledger.remedy(waiter, holder), holder.age, place, ticket));
            }
        }
    }
    let Some((remedy, _, place, ticket)) = sleepers.into_iter().max() else {
        // The oldest is alone. It will find that out, and stop waiting for other tasks.
        if !is_hopeful {
            short.wake(oldest, Verdict::GoAhead);
        }
        return;
    };
    if let Some(milder) =
        oldest_remedy.filter(|it| remedy <= Remedy::RefusePastShare && *it > remedy)
    {
        return short.wake(oldest, milder.verdict());
    }
    if remedy.verdict() == Verdict::StepAside {
        short.admission.restrict(oldest.age);
    }
    [short, other][place].wake(ticket, remedy.verdict());
}

/// The mildest is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Remedy {
    /// The task cannot start again, so it fails although it keeps to its share.
    Refuse,
    /// The task cannot start again, so it fails as it would in Spark.
    RefusePastShare,
    /// Spark would have made this task wait, not fail. It is chosen only if the oldest task could
    /// not finish otherwise.
    StepAsideBelowFloor,
    StepAside,
    StopWaiting,
    GoAhead,
}

impl Remedy {
    fn verdict(self) -> Verdict {
        match self {
            Remedy::Refuse | Remedy::RefusePastShare => Verdict::Refuse,
            Remedy::StepAsideBelowFloor | Remedy::StepAside => Verdict::StepAside,
            Remedy::StopWaiting => Verdict::StopWaiting,
            Remedy::GoAhead => Verdict::GoAhead,
        }
    }
}

impl Ledger {
    /// Whether no request is under way that could still release or take something.
    /// A callback that sleeps in a request of its own, in either mode, is at rest too.
    fn is_at_rest(&self, other: &Ledger) -> bool {
        let is_asleep = |thread| {
            let mut sleepers = self.waiters.sleepers().chain(other.waiters.sleepers());
            sleepers.any(|(_, it)| it.thread == Some(thread) && it.cause.needs_other_tasks())
        };
        let mut in_callbacks =
            self.evictions.threads().chain(self.spilling_threads.iter().copied());
        self.waiters.woken() == 0 && in_callbacks.all(is_asleep)
    }

    fn tasks_asleep(&self) -> impl Iterator<Item = (Ticket, &Waiter)> {
        let mut age = None;
        let sleepers = self.waiters.sleepers().filter(|(_, it)| it.cause.needs_other_tasks());
        sleepers.filter(move |(ticket, _)| age.replace(ticket.age) != Some(ticket.age))
    }

    /// How many tasks hold bytes here, and sleep only in the other mode.
    fn running_tasks_asleep_in(&self, other: &Ledger) -> u64 {
        let holders = other.tasks_asleep().filter_map(|(_, waiter)| self.holding_task(waiter));
        holders.filter(|task| task.sleepers == 0).count() as u64
    }

    /// The waiter's task, if it holds bytes in this ledger.
    fn holding_task(&self, waiter: &Waiter) -> Option<&Group> {
        self.accounts.task(waiter.who.task()?).filter(|task| task.booked > 0)
    }

    fn free_for_required(&self) -> u64 {
        self.pools.without_ceiling().free(self.evictions.all_claims())
    }

    fn fits_free_bytes(&self, waiter: &Waiter) -> bool {
        waiter.missing <= self.free_for_required() && self.fits_alone(waiter.group, waiter.missing)
    }

    /// How a sleeper in this ledger could give way. `holder` is its task in the mode that is short.
    fn remedy(&self, waiter: &Waiter, holder: &Group) -> Remedy {
        let task = &self.accounts[waiter.group.expect("a sleeper's task has not ended")];
        let floor = self.floor(self.accounts.counts().active_tasks);
        let (free, fits) = (self.free_for_required(), self.fits_free_bytes(waiter));
        let within_share = task.booked.saturating_add(waiter.missing) <= self.share(task);
        let spark_would_wait = task.booked + free < floor && within_share;
        match waiter.cause {
            Cause::Floor => Remedy::StopWaiting,
            Cause::Required { .. } if !fits && !holder.restartable => match within_share {
                true => Remedy::Refuse,
                false => Remedy::RefusePastShare,
            },
            Cause::Required { .. } if !fits && spark_would_wait => Remedy::StepAsideBelowFloor,
            Cause::Required { .. } if !fits => Remedy::StepAside,
            _ => Remedy::GoAhead,
        }
    }
}
