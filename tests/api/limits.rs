use memledger::limits::{
    MAX_BYTES, MAX_LABELLED_TASKS, MAX_NAME_BYTES, MAX_SETTINGS_BYTES, MAX_STOPPED_TASKS,
};
use memledger::recorder::TaskLabel;
use memledger::{Config, Consumer, Error, Grant, Pool};

use crate::support::*;

#[test]
fn settings_past_the_limit_are_refused() {
    let text = "#".repeat(MAX_SETTINGS_BYTES + 1);
    let error = Config::from_conf(&text, 0, 1).unwrap_err();
    assert_eq!(error.to_string(), "the bytes of settings would pass the limit of 4194304");
    let endless = std::iter::repeat(("key", "value"));
    assert!(matches!(Config::from_pairs(endless, 0, 1), Err(Error::LimitExceeded { .. })));
}

#[test]
fn a_name_past_the_limit_is_refused() {
    let (manager, name) = (manager(), "n".repeat(MAX_NAME_BYTES + 1));
    Consumer::new(&manager, OFF, 1, &name[1..]).unwrap();
    assert!(matches!(Consumer::new(&manager, OFF, 1, &name), Err(Error::LimitExceeded { .. })));
}

#[test]
fn past_the_limit_of_unreleased_cancels_only_a_task_under_way_can_be_cancelled() {
    let manager = manager();
    (1..=MAX_STOPPED_TASKS as i64).for_each(|nth| manager.cancel_task(nth << 6).unwrap());
    assert!(matches!(manager.cancel_task(-1), Err(Error::LimitExceeded { .. })));
    take(&manager, -1, 100);
    manager.cancel_task(-1).unwrap();
    [-1, 64].into_iter().for_each(|task| drop(manager.release_task(task).unwrap()));
    manager.interrupt_task(-100).unwrap();
}

#[test]
fn a_label_past_the_limit_is_refused_until_a_task_ends() {
    let manager = manager();
    let label = |task| manager.label_task(task, TaskLabel::new(0, 0, 1));
    (0..MAX_LABELLED_TASKS as i64).for_each(|task| label(task).unwrap());
    assert!(matches!(label(-1), Err(Error::LimitExceeded { .. })));
    label(5).unwrap();
    manager.release_task(5).unwrap();
    label(-1).unwrap();
}

#[test]
fn a_callback_that_recurses_without_end_gets_an_error() {
    let manager = manager();
    manager.acquire_storage(OFF, 1, 1200).unwrap();
    manager.set_evictor(|manager, _| Ok(manager.acquire_storage(OFF, 2, 1)?)).unwrap();
    let error = manager.acquire_execution(OFF, 1, 1, None).unwrap_err().to_string();
    assert!(error.ends_with("the depth of nested callbacks would pass the limit of 32"), "{error}");
    assert_eq!((used(&manager, Pool::Storage), active_tasks(&manager)), (1200, 0));
}

#[test]
fn the_largest_sizes_do_not_overflow() {
    let manager = manager_with(&format!("spark.memory.offHeap.size {MAX_BYTES}"));
    let huge = holder(&manager, 1, "huge", 0);
    assert_eq!(huge.acquire(u64::MAX, Grant::Partial, None).unwrap(), MAX_BYTES);
    assert!(matches!(huge.acquire(1, Grant::Force, None), Err(Error::LimitExceeded { .. })));
    assert!(matches!(manager.acquire_storage(OFF, 1, u64::MAX), Err(Error::Refused(_))));
    assert!(manager.snapshot().unwrap().to_string().contains("8.0 EiB"));
    assert!(matches!(huge.release(u64::MAX), Err(Error::OverReleased { held: MAX_BYTES, .. })));
}
