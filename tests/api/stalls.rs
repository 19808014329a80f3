//! Requests that must not stall, each in a pool of 1000 MiB with the default time-out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use memledger::{Consumer, Error, Eviction, Grant, Manager, Mode, Progress, Request, Trait};

use crate::support::*;

/// Tasks 11 to 14 each ask for 4 KiB in both ways, and keep them.
#[track_caller]
fn serves_small_tasks(manager: &Manager) {
    for task in 11..15 {
        manager.open_task(task, true).unwrap();
        assert_eq!(at_once(manager.request_execution(OFF, task, 4 * KIB, None)), 4 * KIB);
        assert_eq!(at_once(manager.request_required(OFF, task, 4 * KIB, None)), 4 * KIB);
    }
}

#[test]
fn after_a_step_aside_small_tasks_are_served_at_once_whatever_the_oldest_holds() {
    for kept in [MIB, 700 * MIB] {
        let manager = executor(8, "");
        step_aside(&manager, OFF, [1, 2]);
        manager.release_execution(OFF, 1, 700 * MIB - kept).unwrap();
        serves_small_tasks(&manager);
    }
}

#[test]
fn after_a_step_aside_nothing_is_kept_for_a_later_task_that_stays_small() {
    let manager = executor(8, "");
    step_aside(&manager, OFF, [1, 2]);
    manager.release_task(1).unwrap();
    manager.open_task(3, true).unwrap();
    require(&manager, 3, MIB).unwrap();
    serves_small_tasks(&manager);
    assert_eq!(at_once(manager.request_required(OFF, 4, 900 * MIB, None)), 900 * MIB);
}

#[test]
fn after_a_step_aside_in_each_mode_tasks_that_hold_one_are_served_the_other() {
    let manager = executor(8, "");
    for (mode, tasks) in [(OFF, [1, 2]), (Mode::OnHeap, [3, 4])] {
        step_aside(&manager, mode, tasks);
        manager.release_task(tasks[0]).unwrap();
    }
    for (task, mode) in [(5, OFF), (6, Mode::OnHeap)] {
        manager.open_task(task, true).unwrap();
        at_once(manager.request_required(mode, task, MIB, None));
    }
    for (task, mode) in [(5, Mode::OnHeap), (6, OFF)] {
        assert_eq!(at_once(manager.request_execution(mode, task, 4 * KIB, None)), 4 * KIB);
        assert_eq!(at_once(manager.request_required(mode, task, 4 * KIB, None)), 4 * KIB);
    }
}

#[test]
fn the_younger_steps_aside_at_once_if_the_running_tasks_hold_too_little_to_help() {
    for (running, order) in [(4 * KIB, [1, 2]), (4 * KIB, [2, 1]), (99 * MIB, [1, 2])] {
        let manager = executor(8, "");
        open_holding(&manager, &[400 * MIB, 400 * MIB, running]);
        let mut requests = order.map(|task| (task, pending_required(&manager, task, 300 * MIB)));
        requests.sort_by_key(|(task, _)| *task);
        let [(_, mut older), (_, mut younger)] = requests;
        assert!(matches!(younger.resume(), Err(Error::StepAside(_))));
        manager.release_task(2).unwrap();
        assert_eq!(older.resume().unwrap(), Some(300 * MIB));
    }
}

/// Task 1 waits for task 2, which waits for task 3 outside the ledger.
fn waiting_behind_a_holder() -> (Manager, Request) {
    let manager = executor(8, "");
    open_holding(&manager, &[0, 400 * MIB, 0]);
    let oldest = pending_required(&manager, 1, 601 * MIB);
    (manager, oldest)
}

#[test]
fn a_waiter_keeps_no_bytes_from_a_small_task_that_its_holder_may_wait_for() {
    let (manager, mut oldest) = waiting_behind_a_holder();
    assert_eq!(at_once(manager.request_required(OFF, 3, MIB, None)), MIB);
    [3, 2].into_iter().for_each(|task| _ = manager.release_task(task).unwrap());
    assert_eq!(oldest.resume().unwrap(), Some(601 * MIB));
}

#[test]
fn a_waiter_only_delays_a_larger_task_that_fits_beside_it() {
    let (manager, mut oldest) = waiting_behind_a_holder();
    assert_eq!(in_time(pending_required(&manager, 3, 100 * MIB)).unwrap(), 100 * MIB);
    [3, 2].into_iter().for_each(|task| _ = manager.release_task(task).unwrap());
    assert_eq!(oldest.resume().unwrap(), Some(601 * MIB));
}

/// Caches a block of 600 MiB, which cannot be evicted until the flag is cleared.
fn pinned_block(manager: &Manager) -> Arc<AtomicBool> {
    let pin = Arc::new(AtomicBool::new(true));
    let is_pinned = pin.clone();
    let evictor = move |manager: &Manager, call: Eviction| match is_pinned.load(Relaxed) {
        true => Ok(()),
        false => Ok(manager.release_storage(call.mode, 600 * MIB)?),
    };
    manager.set_evictor(evictor).unwrap();
    manager.acquire_storage(OFF, 1, 600 * MIB).unwrap();
    pin
}

#[test]
fn a_required_request_is_served_when_a_pin_ends_although_another_task_holds_a_byte() {
    let manager = executor(8, "");
    let pin = pinned_block(&manager);
    take(&manager, 2, 1);
    let mut request = pending_required(&manager, 1, 700 * MIB);
    assert_eq!(sleep_and_resume(&mut request).unwrap(), None);
    pin.store(false, Relaxed);
    assert_eq!(sleep_and_resume(&mut request).unwrap(), Some(700 * MIB));
}

#[test]
fn a_lone_required_request_outwaits_a_pin_of_seconds() {
    let manager = executor(8, "");
    let pin = pinned_block(&manager);
    let (mut request, start) = (pending_required(&manager, 1, 700 * MIB), Instant::now());
    while start.elapsed() < Duration::from_secs(3) {
        assert_eq!(sleep_and_resume(&mut request).unwrap(), None);
    }
    pin.store(false, Relaxed);
    assert_eq!(sleep_and_resume(&mut request).unwrap(), Some(700 * MIB));
}

#[test]
fn a_sleeper_is_woken_once_there_is_room_for_all_that_its_limit_allows() {
    for sharing in ["elastic", "spark"] {
        let manager = executor(8, &format!("spark.memledger.sharing {sharing}"));
        require(&manager, 1, 1000 * MIB).unwrap();
        manager.set_task_limit(OFF, 2, Some(10)).unwrap();
        let mut request = pending(&manager, 2, 100);
        manager.release_execution(OFF, 1, 50).unwrap();
        assert_eq!(request.resume().unwrap(), Some(10));
    }
}

#[test]
fn a_small_sleeper_is_woken_once_a_new_request_of_its_size_would_be_served() {
    for ask in [Manager::request_execution, Manager::request_required] {
        let manager = executor(8, "");
        open_holding(&manager, &[0, 1000 * MIB, 0, 0]);
        let _oldest = pending_required(&manager, 1, 600 * MIB);
        let mut sleeper = waiting(ask(&manager, OFF, 3, 4 * KIB, None));
        manager.release_execution(OFF, 2, 8 * KIB).unwrap();
        assert!(is_woken(&mut sleeper));
        assert_eq!(at_once(ask(&manager, OFF, 4, 4 * KIB, None)), 4 * KIB);
        assert_eq!(sleeper.resume().unwrap(), Some(4 * KIB));
    }
}

#[test]
fn a_whole_request_that_cannot_spill_is_granted_past_the_ceiling_whatever_its_deadline() {
    for (held, timeout) in [(400, NO_WAIT), (400, None), (500, None), (500, Some(PATIENCE))] {
        let manager = executor(8, "");
        take(&manager, 1, held * MIB);
        manager.set_off_heap_ceiling(Some(400 * MIB)).unwrap();
        let join = holder(&manager, 2, "join", 0);
        assert_eq!(at_once(join.request(4 * KIB, Grant::Whole, timeout)), 4 * KIB);
    }
}

/// One run of a task that requires its bytes a page at a time.
struct Run {
    id: i64,
    page: u64,
    missing: u64,
    request: Option<Request>,
    restarts: u32,
}

impl Run {
    fn start(manager: &Manager, id: i64, (page, need): (u64, u64), restarts: u32) -> Run {
        manager.open_task(id, true).unwrap();
        Run { id, page, missing: need, request: None, restarts }
    }

    /// Asks for the next page, or looks whether that has come.
    fn advance(&mut self, manager: &Manager) -> memledger::Result<()> {
        let granted = match self.request.take() {
            None => manager.request_required(OFF, self.id, self.page, None)?,
            Some(mut request) => {
                request.resume()?.map_or(Progress::Pending(request), Progress::Done)
            }
        };
        match granted {
            Progress::Done(bytes) => self.missing -= bytes,
            Progress::Pending(request) => self.request = Some(request),
        }
        Ok(())
    }
}

/// Runs 64 tasks of 700 MiB on 8 slots, and tasks of 4 KiB on 8 more. Returns the large ones' restarts.
fn restarts_beside_small_tasks(page: u64, marks_reruns: bool) -> Vec<u32> {
    let (manager, start) = (executor(16, ""), Instant::now());
    let shapes = [(page, 700 * MIB), (4 * KIB, 4 * KIB)];
    let (mut slots, mut ids) = ([const { None::<Run> }; 16], 1..);
    let (mut unstarted, mut restarts) = (64, Vec::new());
    while restarts.len() < 64 {
        assert!(start.elapsed() < PATIENCE, "only {} have finished", restarts.len());
        for (number, slot) in slots.iter_mut().enumerate() {
            let (shape, is_large) = (shapes[number % 2], number % 2 == 0);
            let mut next = |restarts| Run::start(&manager, ids.next().unwrap(), shape, restarts);
            *slot = match slot.take() {
                None if is_large && unstarted == 0 => None,
                None => {
                    unstarted -= u32::from(is_large);
                    Some(next(0))
                }
                Some(run) if run.missing == 0 => {
                    manager.release_task(run.id).unwrap();
                    restarts.extend(is_large.then_some(run.restarts));
                    None
                }
                Some(mut run) => match run.advance(&manager) {
                    Ok(()) => Some(run),
                    Err(Error::StepAside(_)) => {
                        manager.release_task(run.id).unwrap();
                        let rerun = next(run.restarts + 1);
                        if marks_reruns {
                            manager.mark_rerun(rerun.id, run.id).unwrap();
                        }
                        Some(rerun)
                    }
                    Err(error) => panic!("{error}"),
                },
            };
        }
    }
    restarts
}

#[test]
fn tasks_that_each_need_most_of_the_pool_are_seldom_restarted_beside_a_stream_of_small_ones() {
    for (page, marks_reruns) in [(20 * MIB, true), (20 * MIB, false), (100 * MIB, true)] {
        let restarts = restarts_beside_small_tasks(page, marks_reruns);
        let (all, most) = (restarts.iter().sum::<u32>(), *restarts.iter().max().unwrap());
        assert!(all < 2 * 64 && most <= 8, "pages of {page}: {restarts:?}");
    }
}

/// A sort that was refused once, and has spilled all that it held.
fn once_refused(manager: &Manager, task: i64) -> Consumer {
    let sort = holder(manager, task, "sort", 0);
    sort.declare(Trait::SpillsWhenRefused).unwrap();
    sort.acquire(MIB, Grant::Whole, NO_WAIT).unwrap();
    why(sort.acquire(1000 * MIB, Grant::Whole, NO_WAIT));
    sort.release(MIB).unwrap();
    sort
}

#[test]
fn a_request_that_cannot_fit_is_refused_at_once_beside_a_consumer_that_was_once_refused() {
    for held_again in [0, MIB] {
        let manager = executor(8, "");
        let (sort, join) = (once_refused(&manager, 1), holder(&manager, 1, "join", 400 * MIB));
        sort.acquire(held_again, Grant::Whole, NO_WAIT).unwrap();
        assert!(matches!(join.request(700 * MIB, Grant::Required, None), Err(Error::Refused(_))));
    }
}

fn deadlock_ends_at_once_beside_a_sort_that_holds(bytes: u64) {
    let manager = executor(8, "");
    open_holding(&manager, &[0, 400 * MIB]);
    let (sort, join) = (once_refused(&manager, 1), holder(&manager, 1, "join", 400 * MIB));
    sort.acquire(bytes, Grant::Whole, NO_WAIT).unwrap();
    let _older = waiting(join.request(300 * MIB, Grant::Required, None));
    let mut younger = pending_required(&manager, 2, 300 * MIB);
    assert!(matches!(younger.resume(), Err(Error::StepAside(_))));
}

#[test]
fn a_deadlock_ends_at_once_beside_a_consumer_that_was_once_refused() {
    deadlock_ends_at_once_beside_a_sort_that_holds(0);
}

#[test]
fn a_deadlock_ends_at_once_beside_a_consumer_whose_spill_would_be_too_small() {
    deadlock_ends_at_once_beside_a_sort_that_holds(MIB);
}

#[test]
fn a_request_for_the_largest_number_waits_for_its_floor_like_any_other() {
    for timeout in [None, Some(Duration::MAX)] {
        let manager = executor(8, "");
        open_holding(&manager, &[990 * MIB, 10 * MIB]);
        let mut huge = waiting(manager.request_execution(OFF, 2, u64::MAX, timeout));
        let mut oldest = waiting(manager.request_required(OFF, 1, 5 * MIB, timeout));
        assert_eq!(huge.resume().unwrap(), Some(0));
        manager.release_task(2).unwrap();
        assert_eq!(oldest.resume().unwrap(), Some(5 * MIB));

        let mut huge = waiting(manager.request_execution(OFF, 3, u64::MAX, timeout));
        manager.release_task(1).unwrap();
        assert!(huge.resume().unwrap().is_some_and(|granted| granted >= 500 * MIB));
        assert!(matches!(require(&manager, 3, u64::MAX), Err(Error::Refused(_))));
    }
}
