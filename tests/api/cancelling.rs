//! A cancel or an interrupt lasts until its task's end, and is answered as what it is.

use std::fmt::Debug;
use std::thread;

use memledger::{Consumer, ConsumerRef, Error, Grant, Manager, Pool, Progress, Request, Result};

use crate::support::*;

type Stop = fn(&Manager, i64) -> Result<()>;

const STOPS: [Stop; 2] = [Manager::cancel_task, Manager::interrupt_task];

#[track_caller]
fn cancelled<T: Debug>(answer: Result<T>) -> String {
    match answer {
        Err(Error::Cancelled(why)) => why,
        other => panic!("{other:?}"),
    }
}

fn waiting(progress: Result<Progress>) -> Request {
    match progress.unwrap() {
        Progress::Pending(request) => request,
        Progress::Done(bytes) => panic!("answered {bytes} without waiting"),
    }
}

/// Runs `body` while another thread is spilling a consumer of task 1 that holds the whole pool.
fn during_a_spill(body: impl FnOnce(&Manager)) {
    let (manager, (gate, keeper)) = (manager(), gate());
    let sort = Consumer::with_spill(&manager, OFF, 1, "sort", move |_, _| {
        gate.pass();
        Ok(())
    })
    .unwrap();
    sort.acquire(1200, Grant::Whole, None).unwrap();
    let asking = ConsumerRef::clone(&sort);
    let spilling = thread::spawn(move || asking.acquire(1, Grant::Partial, None));
    keeper.await_arrival();
    body(&manager);
    drop(keeper);
    let _ = spilling.join().unwrap();
    assert_eq!(used(&manager, Pool::Execution), 1200);
}

#[test]
fn a_cancel_or_an_interrupt_outlasts_any_number_of_other_tasks() {
    let retire: Stop = |manager, task| manager.retire_task(task).map(drop);
    for stop in STOPS {
        for others in [retire, STOPS[0], STOPS[1]] {
            let (manager, tasks) = (manager(), [i64::MIN, -1, 0, 1 << 40, i64::MAX]);
            take(&manager, 1, 1200);
            tasks.iter().for_each(|task| stop(&manager, *task).unwrap());
            (100..20_100).for_each(|task| others(&manager, task).unwrap());
            for task in tasks {
                cancelled(manager.acquire_execution(OFF, task, 100, NO_WAIT));
                manager.release_task(task).unwrap();
                why(manager.acquire_execution(OFF, task, 100, NO_WAIT));
            }
        }
    }
}

#[test]
fn a_wait_for_another_threads_spill_ends_as_cancelled() {
    let asks: [fn(&Manager, &Consumer) -> Result<Progress>; 4] = [
        |_, join| join.request(100, Grant::Whole, None),
        |_, join| join.request(100, Grant::Partial, None),
        |_, join| join.request(100, Grant::Required, None),
        |manager, _| manager.spill_task(OFF, 1, 100),
    ];
    for stop in STOPS {
        for ask in asks {
            during_a_spill(|manager| {
                let join = holder(manager, 1, "join", 0);
                let mut present = waiting(ask(manager, &join));
                stop(manager, 1).unwrap();
                cancelled(present.resume());
                cancelled(ask(manager, &join));
            });
        }
    }
}

#[test]
fn a_wait_behind_the_reserve_after_a_step_aside_ends_as_cancelled() {
    for stop in STOPS {
        let manager = manager();
        [1, 2].into_iter().for_each(|task| _ = require(&manager, task, 600).unwrap());
        let [mut first, mut second] = [1, 2].map(|task| pending_required(&manager, task, 100));
        second.resume().unwrap_err();
        manager.release_task(2).unwrap();
        first.resume().unwrap();

        let mut queued = pending(&manager, 3, 100);
        stop(&manager, 3).unwrap();
        cancelled(queued.resume());
    }
}

#[test]
fn a_stopped_task_is_not_told_to_start_again() {
    for stop in STOPS {
        let manager = manager();
        [1, 2].into_iter().for_each(|task| _ = require(&manager, task, 600).unwrap());
        let [_first, mut chosen] = [1, 2].map(|task| pending_required(&manager, task, 100));
        stop(&manager, 2).unwrap();
        cancelled(chosen.resume());
    }
}

#[test]
fn a_callback_that_fails_once_its_asker_is_stopped_still_gives_its_own_error() {
    for stop in STOPS {
        for evicts in [true, false] {
            let manager = manager();
            let fail = move |manager: &Manager| {
                stop(manager, 1)?;
                Err("the channel was closed".into())
            };
            manager.set_evictor(move |manager, _| fail(manager)).unwrap();
            manager.set_task_spiller(move |manager, _| fail(manager)).unwrap();
            match evicts {
                true => manager.acquire_storage(OFF, 1, 1200).unwrap(),
                false => take(&manager, 1, 1200),
            }
            let answer = holder(&manager, 1, "join", 0).acquire(100, Grant::Whole, None);
            let Err(Error::Callback { source, .. }) = answer else { panic!("{answer:?}") };
            assert_eq!(source.to_string(), "the channel was closed");
        }
    }
}
