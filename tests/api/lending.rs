use memledger::report::Limit;
use memledger::{Consumer, Error, Grant, Manager, Pool, Trait};

use crate::support::*;

/// A consumer that holds `bytes`, and spills as asked for any task.
fn lender(manager: &Manager, task: i64, bytes: u64) -> Consumer {
    let consumer = Consumer::with_spill(manager, OFF, task, "sort", spill_as_asked).unwrap();
    consumer.declare(Trait::SpillsForOthers).unwrap();
    consumer.acquire(bytes, Grant::Whole, NO_WAIT).unwrap();
    consumer
}

#[test]
fn a_task_borrows_all_but_a_floor_for_each_other_slot() {
    let manager = elastic(4);
    take(&manager, 2, 20);
    take(&manager, 3, 200);
    // 150 are kept for task 2 and for the idle slot. Spark's share would be 400.
    assert_eq!(ask(&manager, 1, 1200), 700);
    let text = manager.explain_task(OFF, 1).unwrap().unwrap().to_string();
    assert!(text.contains("what can be lent. The task holds 700 B on a 400 B share"), "{text}");
    assert_eq!(manager.task_figures(OFF, 1).unwrap().borrowed, 300);
    take(&manager, 2, 130);
    take(&manager, 4, 150);
}

#[test]
fn a_lone_task_gets_everything_as_in_spark() {
    take(&elastic(8), 1, 1200);
}

#[test]
fn a_request_never_gets_less_than_spark_would_grant() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let manager = elastic(random.i32(1..9));
        for _ in 0..50 {
            let (task, bytes) = (random.i64(0..5), random.u64(1..600));
            let (share, held) = (manager.task_share(OFF, task), manager.task_usage(task).unwrap());
            let free = 1200 - used(&manager, Pool::Execution);
            let in_spark = bytes.min(share.unwrap().saturating_sub(held)).min(free);
            match manager.acquire_execution(OFF, task, bytes, NO_WAIT) {
                Ok(granted) => assert!(granted >= in_spark && granted <= free, "seed {seed}"),
                Err(_) => assert!(free < bytes, "seed {seed}"),
            }
            let _ = manager.release_execution(OFF, random.i64(0..5), random.u64(..400));
        }
    }
}

#[test]
fn more_is_kept_for_each_slot_after_tasks_have_needed_more() {
    let manager = elastic(4);
    for task in 10..13 {
        take(&manager, task, 250);
        manager.release_task(task).unwrap();
    }
    take(&manager, 2, 20);
    take(&manager, 3, 20);
    assert_eq!(ask(&manager, 1, 1200), 450);
}

#[test]
fn a_borrower_is_refused_once_a_task_within_its_share_has_fallen_short() {
    let manager = elastic(2);
    take(&manager, 2, 300);
    take(&manager, 1, 900);
    assert_eq!(ask(&manager, 2, 200), 0);
    manager.release_execution(OFF, 1, 250).unwrap();
    assert_eq!(ask(&manager, 1, 250), 0);
    take(&manager, 2, 200);
}

#[test]
fn nothing_is_lent_while_a_task_waits() {
    let manager = elastic(2);
    take(&manager, 1, 1100);
    let mut waiting = pending(&manager, 2, 300);
    manager.release_execution(OFF, 1, 150).unwrap();
    assert_eq!(ask(&manager, 1, 10), 0);
    manager.release_execution(OFF, 1, 50).unwrap();
    assert_eq!(waiting.resume().unwrap(), Some(300));
}

#[test]
fn a_younger_task_takes_the_bytes_that_an_older_one_waits_for_only_if_spark_would_let_it() {
    for required in [true, false] {
        let manager = elastic(2);
        take(&manager, 1, 1150);
        let _waiting = if required { pending_required } else { pending }(&manager, 2, 150);
        manager.release_execution(OFF, 1, 90).unwrap();
        match manager.acquire_execution(OFF, 3, 100, NO_WAIT) {
            Ok(granted) => assert_eq!((granted, required), (100, false)),
            // A small task could have had 12.
            kept => assert_eq!(why(kept).pressure.limit, Limit::OlderWaiter { kept: 128 }),
        }
    }
}

#[test]
fn a_borrower_that_allows_it_gives_back_down_to_its_share_without_asking() {
    let manager = elastic(2);
    let sort = lender(&manager, 1, 1200);
    take(&manager, 2, 500);
    assert_eq!(sort.usage().unwrap(), 700);
    assert_eq!(ask(&manager, 2, 500), 100);
    assert_eq!(sort.usage().unwrap(), 600);
}

#[test]
fn a_callback_is_not_called_for_another_task_unless_it_allows_that() {
    let manager = elastic(2);
    let sort = Consumer::with_spill(&manager, OFF, 1, "sort", spill_as_asked).unwrap();
    sort.acquire(1200, Grant::Whole, None).unwrap();
    assert!(matches!(manager.acquire_execution(OFF, 2, 100, NO_WAIT), Err(Error::TimedOut(_))));
    assert!(matches!(require(&manager, 2, 100), Err(Error::TimedOut(_))));
    assert_eq!(sort.usage().unwrap(), 1200);
}

#[test]
fn a_required_request_takes_back_even_what_is_within_a_share() {
    let manager = elastic(2);
    let sort = lender(&manager, 1, 500);
    assert_eq!(require(&manager, 2, 1100).unwrap(), 1100);
    assert_eq!(sort.usage().unwrap(), 100);
}

#[test]
fn an_owner_shrinks_before_the_task_spills() {
    for manager in [manager(), elastic(2)] {
        let table = Consumer::owner_with_spill(&manager, OFF, "table", spill_as_asked).unwrap();
        table.acquire(700, Grant::Whole, None).unwrap();
        let sort = lender(&manager, 1, 500);
        holder(&manager, 1, "join", 400);
        assert_eq!((table.usage().unwrap(), sort.usage().unwrap()), (300, 500));
    }
}

#[test]
fn a_trait_that_contradicts_the_consumer_is_an_error() {
    let manager = manager();
    let error = holder(&manager, 1, "join", 0).declare(Trait::SpillsForOthers).unwrap_err();
    assert!(error.to_string().ends_with("has no spill callback for other tasks to use"));
    let error = lender(&manager, 1, 0).declare(Trait::SpillsWhenRefused).unwrap_err();
    assert!(error.to_string().ends_with("has a spill callback, so it is asked to spill"));
}

#[test]
fn a_tasks_own_limit_binds_every_grant_but_a_forced_one() {
    let manager = elastic(2);
    let join = holder(&manager, 1, "join", 100);
    manager.set_task_limit(OFF, 1, Some(150)).unwrap();
    for grant in [Grant::Whole, Grant::Required] {
        let limit = why(join.acquire(60, grant, None)).pressure.limit;
        assert_eq!(limit, Limit::TaskLimit { limit: 150 });
    }
    assert_eq!(join.acquire(60, Grant::Partial, None).unwrap(), 50);
    assert_eq!(join.acquire(60, Grant::Force, None).unwrap(), 60);
    manager.set_task_limit(OFF, 1, None).unwrap();
    join.acquire(900, Grant::Whole, None).unwrap();
}

#[test]
fn nobody_is_asked_to_spill_for_a_task_at_its_own_limit_or_for_another_borrower() {
    let manager = elastic(3);
    let table = Consumer::owner_with_spill(&manager, OFF, "table", spill_as_asked).unwrap();
    table.acquire(800, Grant::Whole, None).unwrap();
    let join = holder(&manager, 1, "join", 100);
    manager.set_task_limit(OFF, 1, Some(100)).unwrap();
    for grant in [Grant::Partial, Grant::Whole, Grant::Required] {
        assert_eq!(join.acquire(10, grant, None).unwrap_or(0), 0);
    }
    assert_eq!(table.usage().unwrap(), 800);

    drop(table);
    let sort = lender(&manager, 2, 500);
    take(&manager, 3, 500);
    assert_eq!((ask(&manager, 3, 100), sort.usage().unwrap()), (0, 500));
}

#[test]
fn a_lender_that_ends_during_its_callback_does_not_fail_the_task_that_asked() {
    let manager = elastic(2);
    let other = manager.clone();
    let sort = Consumer::with_spill(&manager, OFF, 1, "sort", move |sort, call| {
        other.release_task(1)?;
        Ok(sort.release(call.bytes)?)
    });
    sort.as_ref().unwrap().declare(Trait::SpillsForOthers).unwrap();
    sort.as_ref().unwrap().acquire(1200, Grant::Whole, None).unwrap();
    take(&manager, 2, 500);
}

#[test]
fn a_spiller_that_is_held_to_its_part_does_not_wait_for_its_floor() {
    let manager = manager();
    let _idle = Consumer::owner_with_spill(&manager, OFF, "table", spill_as_asked).unwrap();
    let _held = [holder(&manager, 2, "join", 540), holder(&manager, 1, "join", 1)];
    let merge = holder(&manager, 1, "merge", 10);
    merge.declare(Trait::MakesDo).unwrap();
    assert_eq!(merge.acquire(500, Grant::Partial, NO_WAIT).unwrap(), 289);
}

#[test]
fn a_task_that_cannot_start_again_borrows_nothing() {
    let manager = elastic(4);
    manager.open_task(1, false).unwrap();
    take(&manager, 1, 500);
    manager.release_execution(OFF, 1, 500).unwrap();
    (2..4).for_each(|task| take(&manager, task, 10));
    assert_eq!(ask(&manager, 1, 500), 400);
}
