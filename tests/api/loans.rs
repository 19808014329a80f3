//! Who may borrow, how a loan is taken back, and who steps aside for whom.

use std::time::{Duration, Instant};

use memledger::{Consumer, Error, Grant, Manager, Mode, Request, TaskSpill, Trait};

use crate::support::*;

/// Running tasks are left alone for this long, in place of ten seconds.
const SHORT_TIME_OUT: &str = "spark.memledger.requiredWaitTimeout 100ms";

/// Task 1 is open, and task 2 holds a byte. So each has a share of 500 MiB, and 750 can be lent.
fn two_tasks(settings: &str) -> Manager {
    let manager = executor(2, settings);
    open_holding(&manager, &[0, 1]);
    manager
}

/// Task 1 holds 750 MiB, and task 2 holds 250.
fn with_loan(settings: &str) -> Manager {
    let manager = two_tasks(settings);
    take(&manager, 1, 750 * MIB);
    take(&manager, 2, 250 * MIB - 1);
    manager
}

/// Sets a recaller that frees up to `most` at each call, and returns whom it asked for what.
fn recall_up_to(manager: &Manager, most: u64) -> Log<(i64, u64)> {
    let asked = Log::new();
    let log = asked.clone();
    let recaller = move |manager: &Manager, call: TaskSpill| {
        log.push((call.task, call.bytes));
        Ok(manager.release_execution(call.mode, call.task, call.bytes.min(most))?)
    };
    manager.set_loan_recaller(recaller).unwrap();
    asked
}

fn must_step_aside(manager: &Manager, task: i64) -> bool {
    match manager.check_step_aside(task) {
        Ok(()) => false,
        Err(Error::StepAside(_)) => true,
        Err(error) => panic!("{error}"),
    }
}

/// Lets a request wait for [`SHORT_TIME_OUT`], after which it has made others step aside.
#[track_caller]
fn run_out_of_patience(mut request: Request) -> Request {
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!(request.resume().unwrap(), None);
    request
}

#[test]
fn only_a_first_run_that_can_be_restarted_borrows() {
    for (restartable, is_rerun, most) in
        [(true, false, 750), (false, false, 500), (true, true, 500)]
    {
        let manager = two_tasks("");
        manager.open_task(1, restartable).unwrap();
        if is_rerun {
            manager.mark_rerun(1, 0).unwrap();
        }
        assert_eq!(ask(&manager, 1, 1000 * MIB), most * MIB);
    }
}

#[test]
fn lending_is_turned_off_and_on_for_one_mode() {
    let manager = two_tasks("");
    manager.acquire_execution(Mode::OnHeap, 2, 1, None).unwrap();
    manager.set_lending(OFF, false).unwrap();
    assert_eq!(ask(&manager, 1, 1000 * MIB), 500 * MIB);
    assert_eq!(manager.acquire_execution(Mode::OnHeap, 1, 1000 * MIB, None).unwrap(), 750 * MIB);
    manager.set_lending(OFF, true).unwrap();
    assert_eq!(ask(&manager, 1, 1000 * MIB), 250 * MIB);
}

#[test]
fn without_lending_a_borrower_cannot_take_again_what_it_has_released_but_may_require_it() {
    let manager = two_tasks("");
    take(&manager, 1, 600 * MIB);
    for _ in 0..10 {
        take(&manager, 1, MIB);
        manager.release_execution(OFF, 1, MIB).unwrap();
    }
    manager.set_lending(OFF, false).unwrap();
    assert_eq!(ask(&manager, 1, MIB), 0);
    assert_eq!(require(&manager, 1, MIB).unwrap(), MIB);
}

#[test]
fn a_loan_is_recalled_before_a_task_within_its_share_is_left_short() {
    let manager = with_loan("");
    let asked = recall_up_to(&manager, u64::MAX);
    assert_eq!(ask(&manager, 2, 100 * MIB), 100 * MIB);
    assert_eq!(ask(&manager, 2, 400 * MIB), 150 * MIB);
    assert_eq!(asked.take(), [(1, 100 * MIB), (1, 150 * MIB)]);
}

#[test]
fn a_borrower_whose_loan_was_recalled_borrows_no_more() {
    let manager = with_loan("");
    assert_eq!(ask(&manager, 2, MIB), 0);
    manager.release_execution(OFF, 1, 750 * MIB).unwrap();
    assert_eq!(ask(&manager, 1, 750 * MIB), 500 * MIB);
}

#[test]
fn bytes_that_spark_would_have_granted_too_are_not_recalled() {
    let manager = executor(2, "");
    let asked = recall_up_to(&manager, u64::MAX);
    take(&manager, 1, 750 * MIB);
    assert_eq!(at_once(manager.request_due(OFF, 2, 400 * MIB, None)), 250 * MIB);
    assert_eq!(asked.take(), []);
}

#[test]
fn a_second_recaller_is_refused() {
    let manager = executor(2, "");
    recall_up_to(&manager, 0);
    assert!(matches!(manager.set_loan_recaller(|_, _| Ok(())), Err(Error::InvalidArgument(_))));
}

#[test]
fn a_recaller_that_frees_nothing_is_asked_again_while_the_request_waits() {
    let manager = with_loan("");
    let asked = recall_up_to(&manager, 0);
    let mut request = waiting(manager.request_due(OFF, 2, 100 * MIB, None));
    assert_eq!(asked.take(), [(1, 100 * MIB)]);
    assert_eq!(sleep_and_resume(&mut request).unwrap(), None);
    assert_eq!(asked.take(), [(1, 100 * MIB)]);
}

#[test]
fn a_consumer_that_spills_when_refused_is_left_short_by_a_loan_and_any_other_waits() {
    let manager = two_tasks("");
    take(&manager, 1, 750 * MIB);
    let sort = holder(&manager, 2, "sort", 250 * MIB - 1);
    sort.declare(Trait::SpillsWhenRefused).unwrap();
    assert_eq!(at_once(sort.request(100 * MIB, Grant::Partial, None)), 0);

    let unknown = Consumer::new(&manager, OFF, 2, "unknown").unwrap();
    let mut request = waiting(unknown.request(100 * MIB, Grant::Whole, None));
    manager.release_execution(OFF, 1, 100 * MIB).unwrap();
    assert_eq!(request.resume().unwrap(), Some(100 * MIB));
}

#[test]
fn what_is_due_is_the_rest_of_the_share_whatever_is_lent() {
    let manager = with_loan("");
    let mut request = waiting(manager.request_due(OFF, 2, 400 * MIB, None));
    manager.release_execution(OFF, 1, 250 * MIB - 1).unwrap();
    assert_eq!(request.resume().unwrap(), None);
    manager.release_execution(OFF, 1, 1).unwrap();
    assert_eq!(request.resume().unwrap(), Some(250 * MIB));
}

#[test]
fn what_is_due_passes_the_ceiling() {
    let manager = two_tasks("");
    manager.set_lending(OFF, false).unwrap();
    manager.set_off_heap_ceiling(Some(100 * MIB)).unwrap();
    assert_eq!(at_once(manager.request_due(OFF, 1, 900 * MIB, None)), 500 * MIB);
}

#[test]
fn a_borrower_that_does_not_give_back_steps_aside_even_if_it_is_the_oldest() {
    let manager = with_loan(SHORT_TIME_OUT);
    let mut request = run_out_of_patience(waiting(manager.request_due(OFF, 2, 100 * MIB, None)));
    assert!(must_step_aside(&manager, 1));
    manager.release_task(1).unwrap();
    assert_eq!(request.resume().unwrap(), Some(100 * MIB));
}

/// Task 1 has waited long enough for the bytes of task 2, which is running.
fn told_to_step_aside() -> (Manager, Request) {
    let manager = executor(8, SHORT_TIME_OUT);
    open_holding(&manager, &[400 * MIB, 400 * MIB]);
    let request = pending_required(&manager, 1, 300 * MIB);
    assert!(!must_step_aside(&manager, 2));
    let request = run_out_of_patience(request);
    (manager, request)
}

#[test]
fn a_running_task_hears_once_that_it_has_to_step_aside() {
    let (manager, mut request) = told_to_step_aside();
    assert_eq!(
        [1, 2, 2, 9].map(|task| must_step_aside(&manager, task)),
        [false, true, false, false]
    );
    assert!(manager.release_task(2).unwrap().figures[OFF as usize].stepped_aside);
    assert_eq!(request.resume().unwrap(), Some(300 * MIB));
}

#[test]
fn a_running_task_hears_of_a_step_aside_from_its_next_request_in_either_mode() {
    for mode in [OFF, Mode::OnHeap] {
        let (manager, _request) = told_to_step_aside();
        assert!(matches!(manager.acquire_execution(mode, 2, 1, None), Err(Error::StepAside(_))));
    }
}

#[test]
fn an_order_to_step_aside_lapses_once_nobody_waits() {
    let (manager, request) = told_to_step_aside();
    drop(request);
    assert!(!must_step_aside(&manager, 2));
    take(&manager, 2, MIB);
}

#[test]
fn an_order_to_step_aside_lapses_once_the_task_holds_nothing() {
    let (manager, _request) = told_to_step_aside();
    manager.release_execution(OFF, 2, 400 * MIB).unwrap();
    assert!(!must_step_aside(&manager, 2));
}

#[test]
fn an_order_to_step_aside_is_withdrawn_if_the_task_can_no_longer_be_restarted() {
    let (manager, request) = told_to_step_aside();
    manager.open_task(2, false).unwrap();
    assert!(!must_step_aside(&manager, 2));
    assert!(matches!(in_time(request), Err(Error::Refused(_))));
    assert!(!must_step_aside(&manager, 2));
}

#[test]
fn only_the_youngest_tasks_whose_bytes_are_needed_step_aside() {
    let manager = executor(8, SHORT_TIME_OUT);
    open_holding(&manager, &[200 * MIB, 200 * MIB, 200 * MIB, 200 * MIB, 50 * MIB, 150 * MIB]);
    let _request = run_out_of_patience(pending_required(&manager, 2, 300 * MIB));
    let told: Vec<_> = (1..=6).filter(|task| must_step_aside(&manager, *task)).collect();
    assert_eq!(told, [4, 6]);
}

#[test]
fn the_oldest_task_does_not_step_aside_for_one_younger_waiter() {
    let manager = executor(8, SHORT_TIME_OUT);
    open_holding(&manager, &[400 * MIB, 400 * MIB]);
    assert!(matches!(in_time(pending_required(&manager, 2, 300 * MIB)), Err(Error::Refused(_))));
    assert!(!must_step_aside(&manager, 1));
}

#[test]
fn a_waiter_that_is_resumed_at_the_instant_of_its_time_out_makes_a_younger_task_step_aside() {
    for _ in 0..300 {
        let manager = executor(8, "spark.memledger.requiredWaitTimeout 1ms");
        open_holding(&manager, &[400 * MIB, 400 * MIB]);
        let (mut request, start) = (pending_required(&manager, 1, 300 * MIB), Instant::now());
        while !is_woken(&mut request) {
            assert!(start.elapsed() < PATIENCE);
        }
        assert_eq!(request.resume().unwrap(), None);
        assert!(must_step_aside(&manager, 2));
    }
}

/// Task 2 has stepped aside, and task 1 has then finished with 700 MiB. Task 3 is open.
fn after_a_step_aside() -> Manager {
    let manager = executor(8, "");
    step_aside(&manager, OFF, [1, 2]);
    manager.release_task(1).unwrap();
    manager.open_task(3, true).unwrap();
    manager
}

#[test]
fn what_recent_tasks_needed_is_kept_for_a_growing_task_and_others_run_in_the_rest() {
    let manager = after_a_step_aside();
    require(&manager, 3, 100 * MIB).unwrap();
    assert_eq!(at_once(manager.request_required(OFF, 4, 300 * MIB, None)), 300 * MIB);
    let _fourth = pending_required(&manager, 4, 1);
    assert_eq!(at_once(manager.request_required(OFF, 3, 600 * MIB, None)), 600 * MIB);
}

#[test]
fn the_reserve_lapses_when_its_task_shrinks_or_ends() {
    for ends in [false, true] {
        let manager = after_a_step_aside();
        require(&manager, 3, 90 * MIB).unwrap();
        require(&manager, 3, 10 * MIB).unwrap();
        let mut request = pending_required(&manager, 4, 400 * MIB);
        match ends {
            true => _ = manager.release_task(3).unwrap(),
            false => manager.release_execution(OFF, 3, 80 * MIB).unwrap(),
        }
        assert_eq!(request.resume().unwrap(), Some(400 * MIB));
    }
}

#[test]
fn the_reserve_lapses_when_its_task_stops_asking() {
    let manager = after_a_step_aside();
    require(&manager, 3, 100 * MIB).unwrap();
    assert_eq!(in_time(pending_required(&manager, 4, 400 * MIB)).unwrap(), 400 * MIB);
}

#[test]
fn a_reserve_never_makes_a_request_miss_its_deadline() {
    let manager = after_a_step_aside();
    require(&manager, 3, 100 * MIB).unwrap();
    assert_eq!(require(&manager, 4, 400 * MIB).unwrap(), 400 * MIB);
}

#[test]
fn tasks_that_have_never_required_anything_get_their_shares_once_such_tasks_are_typical() {
    let manager = after_a_step_aside();
    for task in 10..30 {
        manager.open_task(task, true).unwrap();
        take(&manager, task, 20 * MIB);
        manager.release_task(task).unwrap();
    }
    for task in 30..38 {
        manager.open_task(task, true).unwrap();
        for _ in 0..2 {
            assert_eq!(at_once(manager.request_execution(OFF, task, 20 * MIB, None)), 20 * MIB);
        }
    }
}

#[test]
fn a_rerun_keeps_the_age_of_its_first_run() {
    for (is_marked, aside) in [(true, 3), (false, 4)] {
        let manager = after_a_step_aside();
        manager.open_task(4, true).unwrap();
        if is_marked {
            manager.mark_rerun(4, 2).unwrap();
        }
        [3, 4].into_iter().for_each(|task| _ = require(&manager, task, 400 * MIB).unwrap());
        let _requests = [3, 4].map(|task| pending_required(&manager, task, 300 * MIB));
        assert!(must_step_aside(&manager, aside) && !must_step_aside(&manager, 7 - aside));
    }
}

#[test]
fn a_rerun_keeps_the_need_of_its_first_run() {
    let manager = executor(8, "");
    step_aside(&manager, OFF, [1, 2]);
    manager.release_task(1).unwrap();
    manager.open_task(2, true).unwrap();
    manager.mark_rerun(2, 2).unwrap();
    require(&manager, 2, KIB).unwrap();
    pending_required(&manager, 3, 400 * MIB);
}

#[test]
fn a_rerun_is_marked_after_it_is_opened_and_before_it_asks() {
    let manager = two_tasks("");
    for task in [2, 3] {
        assert!(matches!(manager.mark_rerun(task, 0), Err(Error::InvalidArgument(_))));
    }
}

#[test]
fn a_request_passes_older_waiters_at_once_only_while_its_task_stays_within_a_hundredth() {
    let manager = executor(8, "");
    open_holding(&manager, &[0, 400 * MIB, 0]);
    let _oldest = pending_required(&manager, 1, 700 * MIB);
    assert_eq!(at_once(manager.request_required(OFF, 3, 10 * MIB, None)), 10 * MIB);
    pending_required(&manager, 3, 1);
}

#[test]
fn a_small_request_passes_even_a_waiter_that_needs_the_whole_pool_after_a_while() {
    let manager = executor(8, "");
    open_holding(&manager, &[0, 400 * MIB, 0]);
    let _oldest = pending_required(&manager, 1, 1000 * MIB);
    assert_eq!(in_time(pending_required(&manager, 3, 9 * MIB)).unwrap(), 9 * MIB);
}

#[test]
fn a_request_stops_hoping_for_its_own_tasks_spill_although_other_tasks_keep_releasing() {
    let manager = executor(8, "");
    let sort = holder(&manager, 1, "sort", 600 * MIB);
    sort.declare(Trait::SpillsWhenRefused).unwrap();
    let join = holder(&manager, 1, "join", 0);
    take(&manager, 2, MIB);
    let mut request = waiting(join.request(500 * MIB, Grant::Required, None));
    let answer = (0..5).find_map(|_| {
        manager.release_execution(OFF, 2, KIB).unwrap();
        sleep_and_resume(&mut request).transpose()
    });
    assert!(matches!(answer, Some(Err(Error::Refused(_)))), "{answer:?}");
}

#[test]
fn what_is_due_includes_no_loan_past_the_ceiling() {
    let manager = two_tasks("");
    take(&manager, 1, 500 * MIB);
    manager.set_off_heap_ceiling(Some(300 * MIB)).unwrap();
    assert_eq!(at_once(manager.request_due(OFF, 1, 200 * MIB, None)), 0);
}

#[test]
fn a_wait_times_out_although_later_tasks_keep_releasing() {
    let manager = executor(8, SHORT_TIME_OUT);
    open_holding(&manager, &[400 * MIB, 0]);
    let mut request = pending_required(&manager, 2, 601 * MIB);
    let answer = (3..20).find_map(|task| {
        take(&manager, task, KIB);
        manager.release_task(task).unwrap();
        sleep_and_resume(&mut request).transpose()
    });
    assert!(matches!(answer, Some(Err(Error::Refused(_)))), "{answer:?}");
}

#[test]
fn a_task_that_has_released_its_one_large_grant_has_nothing_reserved() {
    let manager = after_a_step_aside();
    for task in [3, 4, 4] {
        assert_eq!(at_once(manager.request_required(OFF, task, 600 * MIB, None)), 600 * MIB);
        manager.release_execution(OFF, task, 600 * MIB).unwrap();
    }
}

#[test]
fn a_request_that_only_a_reserve_holds_back_makes_no_other_task_spill() {
    let manager = after_a_step_aside();
    let sort = Consumer::with_spill(&manager, OFF, 3, "sort", spill_as_asked).unwrap();
    sort.declare(Trait::SpillsForOthers).unwrap();
    sort.acquire(100 * MIB, Grant::Required, NO_WAIT).unwrap();
    let _request = pending_required(&manager, 4, 400 * MIB);
    assert_eq!(sort.usage().unwrap(), 100 * MIB);
}
