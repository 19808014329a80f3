use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use memledger::report::{Limit, Outcome};
use memledger::{Config, Consumer, Error, Grant, Manager, Mode, Pool, Progress};

use crate::support::*;

/// Tasks 1, 2 and so on hold these amounts, and are of that age.
fn holding(amounts: &[u64]) -> Manager {
    let manager = manager();
    for (task, bytes) in (1..).zip(amounts) {
        require(&manager, task, *bytes).unwrap();
    }
    manager
}

#[test]
fn it_takes_free_bytes_whatever_the_shares() {
    for manager in [manager(), elastic(8)] {
        take(&manager, 2, 100);
        assert_eq!(require(&manager, 1, 1100).unwrap(), 1100);
    }
}

#[test]
fn it_spills_its_own_task_and_then_evicts_even_protected_blocks() {
    let manager = manager();
    let evicted = evict_as_asked(&manager);
    manager.acquire_storage(OFF, 1, 900).unwrap();
    let sort = Consumer::with_spill(&manager, OFF, 1, "sort", spill_as_asked).unwrap();
    sort.acquire(200, Grant::Whole, None).unwrap();
    let join = holder(&manager, 1, "join", 0);

    join.acquire(250, Grant::Required, None).unwrap();
    assert_eq!((sort.usage().unwrap(), evicted.take()), (50, vec![]));
    join.acquire(850, Grant::Required, None).unwrap();
    assert_eq!((sort.usage().unwrap(), evicted.take()), (0, vec![800]));
}

#[test]
fn one_that_could_not_fit_alone_is_refused_at_once_and_disturbs_nothing() {
    let manager = manager();
    let evicted = evict_as_asked(&manager);
    manager.acquire_storage(OFF, 1, 300).unwrap();
    take(&manager, 2, 100);
    let join = holder(&manager, 1, "join", 400);
    let refusal = why(join.acquire(900, Grant::Required, None));
    assert_eq!(refusal.pressure.limit, Limit::Executor { need: 1300, most: 1200 });
    assert!(refusal.to_string().contains("spark.memory.offHeap.size, by 100 B and all that"));
    assert!(evicted.take().is_empty());
}

#[test]
fn it_waits_for_other_tasks_and_holds_nothing_meanwhile() {
    let manager = holding(&[700, 300]);
    let mut second = pending_required(&manager, 2, 500);
    assert_eq!(used(&manager, Pool::Execution), 1000);
    manager.release_execution(OFF, 1, 299).unwrap();
    assert!(!is_woken(&mut second));
    manager.release_execution(OFF, 1, 1).unwrap();
    assert_eq!(second.resume().unwrap(), Some(500));
    assert_eq!(manager.metrics().unwrap().counters.required_grants, 1);
}

#[test]
fn when_every_holder_waits_the_youngest_steps_aside() {
    let manager = holding(&[400, 400, 400]);
    let [mut third, mut first] = [3, 1].map(|task| pending_required(&manager, task, 100));
    assert!(!is_woken(&mut third));
    let mut second = pending_required(&manager, 2, 100);
    assert_eq!([&mut first, &mut second].map(is_woken), [false; 2]);
    assert_eq!(why(third.resume()).outcome, Outcome::SteppedAside);
    assert_eq!([&mut first, &mut second].map(is_woken), [false; 2]);

    assert!(manager.release_task(3).unwrap().figures[OFF as usize].stepped_aside);
    assert_eq!([first.resume().unwrap(), second.resume().unwrap()], [Some(100); 2]);
}

#[test]
fn nobody_steps_aside_while_a_running_task_could_serve_the_oldest() {
    let manager = holding(&[500, 500, 100]);
    let [mut first, mut second] = [1, 2].map(|task| pending_required(&manager, task, 200));
    assert!(!is_woken(&mut second));
    manager.release_task(3).unwrap();
    assert_eq!((first.resume().unwrap(), second.resume().unwrap()), (Some(200), None));
}

#[test]
fn a_task_that_spark_would_have_made_wait_is_passed_over() {
    let manager = holding(&[700, 450, 50]);
    let mut waiting = [1, 2, 3].map(|task| pending_required(&manager, task, 100));
    assert_eq!(waiting.each_mut().map(is_woken), [false, true, false]);
}

#[test]
fn nobody_steps_aside_while_a_younger_task_fits_the_free_bytes() {
    let manager = holding(&[600, 500]);
    let mut first = pending_required(&manager, 1, 200);
    assert_eq!(pending_required(&manager, 2, 80).resume().unwrap(), Some(80));
    manager.release_task(2).unwrap();
    assert_eq!(first.resume().unwrap(), Some(200));
}

#[test]
fn a_task_that_waits_for_its_floor_is_granted_short_rather_than_block_a_required_one() {
    let manager = holding(&[1100, 100]);
    let mut second = pending(&manager, 2, 100);
    let _first = pending_required(&manager, 1, 50);
    assert_eq!(second.resume().unwrap(), Some(0));
}

#[test]
fn a_task_that_cannot_start_again_is_chosen_last_and_refused() {
    let manager = manager();
    for task in 1..=3 {
        manager.open_task(task, task != 3).unwrap();
        take(&manager, task, 400);
    }
    let [_first, mut second, mut third] = [1, 2, 3].map(|it| pending_required(&manager, it, 500));
    assert!(matches!(second.resume(), Err(Error::StepAside(_))));
    manager.release_task(2).unwrap();
    assert!(matches!(third.resume(), Err(Error::Refused(_))));
}

#[test]
fn a_borrower_steps_aside_before_a_task_that_cannot_is_refused_even_if_it_is_the_oldest() {
    for (held, borrows) in [(800, true), (600, false)] {
        let manager = elastic(2);
        [1, 2].into_iter().for_each(|task| manager.open_task(task, task == 1).unwrap());
        require(&manager, 1, held).unwrap();
        require(&manager, 2, 1200 - held).unwrap();
        let [mut oldest, mut younger] = [1, 2].map(|task| pending_required(&manager, task, 100));
        if borrows {
            assert!(matches!(oldest.resume(), Err(Error::StepAside(_))));
            manager.release_task(1).unwrap();
            assert_eq!(younger.resume().unwrap(), Some(100));
        } else {
            assert!(matches!(younger.resume(), Err(Error::Refused(_))));
        }
    }
}

#[test]
fn if_none_can_start_again_the_one_past_its_share_is_refused_whatever_its_age() {
    for greedy in 0..3 {
        let manager = elastic(3);
        for task in 0..3 {
            manager.open_task(task as i64, false).unwrap();
            require(&manager, task as i64, if task == greedy { 600 } else { 300 }).unwrap();
        }
        let mut requests = [0, 1, 2].map(|task| pending_required(&manager, task, 100));
        assert!(matches!(requests[greedy].resume(), Err(Error::Refused(_))), "{greedy}");
        manager.release_task(greedy as i64).unwrap();
        for other in (0..3).filter(|task| *task != greedy) {
            assert_eq!(requests[other].resume().unwrap(), Some(100));
        }
    }
}

#[test]
fn a_request_with_a_range_evicts_for_its_most() {
    let manager = manager();
    let evicted = evict_as_asked(&manager);
    manager.acquire_storage(OFF, 1, 1200).unwrap();
    let granted = manager.request_required_range(OFF, 1, 10..=400, None).unwrap().wait();
    assert_eq!((granted.unwrap(), evicted.take()), (400, vec![400]));
}

#[test]
fn a_request_with_a_range_waits_only_for_its_least() {
    let manager = holding(&[700, 450]);
    let ask = || manager.request_required_range(OFF, 2, 30..=800, None).unwrap();
    assert!(matches!(ask(), Progress::Done(50)));
    let Progress::Pending(mut waiting) = ask() else { panic!("nothing is free") };
    manager.release_execution(OFF, 1, 29).unwrap();
    assert!(!is_woken(&mut waiting));
    manager.release_execution(OFF, 1, 71).unwrap();
    assert_eq!(waiting.resume().unwrap(), Some(100));
}

#[test]
fn a_range_that_is_empty_is_an_error() {
    let (least, most) = (2, 1);
    let answer = manager().request_required_range(OFF, 1, least..=most, None);
    assert!(matches!(answer, Err(Error::InvalidArgument(_))));
}

#[test]
fn tasks_that_wait_for_each_other_across_the_modes_are_found() {
    let conf = "spark.testing true\nspark.memory.fraction 1\nspark.memory.offHeap.size 1200";
    let manager = Manager::new(Config::from_conf(conf, 1200, 2).unwrap());
    let request = |mode, task| manager.request_required(mode, task, 1000, None).unwrap();
    let _held = [request(Mode::OnHeap, 1), request(OFF, 2)];
    let (Progress::Pending(mut first), Progress::Pending(mut second)) =
        (request(OFF, 1), request(Mode::OnHeap, 2))
    else {
        panic!("each waits for the other");
    };
    assert!(!is_woken(&mut first));
    assert!(matches!(second.resume(), Err(Error::StepAside(_))));
    manager.release_task(2).unwrap();
    assert_eq!(first.resume().unwrap(), Some(1000));
}

#[test]
fn after_a_step_aside_new_tasks_leave_the_oldest_room_to_grow() {
    let manager = holding(&[600, 600]);
    let [mut first, mut second] = [1, 2].map(|task| pending_required(&manager, task, 100));
    second.resume().unwrap_err();
    manager.release_task(2).unwrap();
    first.resume().unwrap();

    let mut again = pending(&manager, 3, 100);
    assert_eq!(ask(&manager, 4, 100), 100, "the reserve only delays");
    manager.release_task(4).unwrap();
    manager.release_task(1).unwrap();
    assert_eq!(again.resume().unwrap(), Some(100));
}

#[test]
fn a_wait_ends_at_its_deadline_or_when_nothing_has_been_released_for_a_while() {
    let short = Duration::from_millis(20);
    for (settings, timeout, outcome) in [
        ("", Some(short), Outcome::TimedOut),
        ("spark.memledger.requiredWaitTimeout 20ms", None, Outcome::Refused),
    ] {
        let manager = manager_with(settings);
        take(&manager, 1, 1000);
        let failure = why(holder(&manager, 2, "join", 0).acquire(500, Grant::Required, timeout));
        assert_eq!(failure.outcome, outcome);
        assert_eq!(failure.pressure.limit, Limit::OtherTasks { held: 1000 });
    }
}

#[test]
fn a_lone_task_outwaits_a_brief_pin_but_not_storage_that_nobody_can_evict() {
    let manager = manager();
    manager.acquire_storage(OFF, 1, 500).unwrap();
    let refusal = why(manager.request_required(OFF, 1, 1000, None));
    assert_eq!(refusal.pressure.limit, Limit::UnevictedStorage);

    let pinned = AtomicBool::new(true);
    manager
        .set_evictor(move |manager, call| match pinned.swap(false, Relaxed) {
            true => Ok(()),
            false => Ok(manager.release_storage(OFF, call.bytes)?),
        })
        .unwrap();
    assert_eq!(manager.request_required(OFF, 1, 1000, None).unwrap().wait().unwrap(), 1000);
}

#[test]
fn an_interrupt_ends_waits_and_nothing_else() {
    let manager = holding(&[1000, 100]);
    let mut second = pending_required(&manager, 2, 500);
    manager.interrupt_task(2).unwrap();
    assert!(matches!(second.resume(), Err(Error::Cancelled(_))));
    take(&manager, 2, 50);
    assert!(matches!(manager.acquire_execution(OFF, 2, 100, None), Err(Error::Cancelled(_))));
}

#[test]
fn a_required_wait_inside_a_spill_callback_counts_as_waiting() {
    let manager = manager();
    let buffer = holder(&manager, 1, "buffer", 0);
    let sort = Consumer::with_spill(&manager, OFF, 1, "sort", move |sort, call| {
        buffer.acquire(50, Grant::Required, Some(PATIENCE))?;
        spill_as_asked(sort, call)
    });
    sort.as_ref().unwrap().acquire(600, Grant::Whole, None).unwrap();
    take(&manager, 2, 600);
    let second = manager.request_required(OFF, 2, 100, Some(PATIENCE)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| holder(&manager, 1, "join", 100));
        assert!(matches!(second.wait(), Err(Error::StepAside(_))));
        manager.release_task(2).unwrap();
    });
}

#[test]
fn a_task_keeps_its_age_when_it_moves_all_its_bytes_between_its_consumers() {
    let manager = manager();
    let [build, probe] = [600, 0].map(|bytes| holder(&manager, 1, "join", bytes));
    take(&manager, 2, 600);
    build.transfer(&probe, 600).unwrap();
    let mut waiting = [1, 2].map(|task| pending_required(&manager, task, 100));
    assert_eq!(waiting.each_mut().map(is_woken), [false, true]);
}
