//! Consumers that spill when they are refused, and those that make do with less.

use std::time::Duration;

use memledger::report::Limit;
use memledger::{Config, Consumer, Error, Grant, Manager, Mode, Progress, Shortcut, Trait};

const NOW: Option<Duration> = Some(Duration::ZERO);

fn manager(sharing: &str, bytes: u64) -> Manager {
    let conf = format!("spark.memory.offHeap.size {bytes}\nspark.memledger.sharing {sharing}");
    Manager::new(Config::from_conf(&conf, 0, 1).unwrap())
}

fn fixed(manager: &Manager, task: i64) -> Consumer {
    Consumer::new(manager, Mode::OffHeap, task, "operator").unwrap()
}

fn declared(manager: &Manager, task: i64, declared: Trait) -> Consumer {
    let consumer = fixed(manager, task);
    consumer.declare(declared).unwrap();
    consumer
}

fn spillers<const N: usize>(manager: &Manager, task: i64) -> [Consumer; N] {
    [(); N].map(|()| declared(manager, task, Trait::SpillsWhenRefused))
}

/// Grows in steps of 10 until it is refused, and returns what it then holds.
fn fill(consumer: &Consumer) -> u64 {
    while consumer.acquire(10, Grant::Whole, NOW).is_ok() {}
    consumer.usage().unwrap()
}

#[test]
fn a_tasks_only_consumer_needs_to_leave_no_reserve() {
    let [sort] = spillers(&manager("elastic", 800), 1);
    assert_eq!(fill(&sort), 800);
}

#[test]
fn a_busy_spiller_gets_five_eighths_however_many_are_idle() {
    for sharing in ["spark", "elastic"] {
        let sorts: [_; 8] = spillers(&manager(sharing, 800), 1);
        assert_eq!(fill(&sorts[0]), 500);
        let why = sorts[0].explain().unwrap().unwrap();
        assert!(matches!(why.pressure.limit, Limit::Part { held: 500, spillers: 1, .. }), "{why}");
        assert!(why.holders.largest[0].can_spill);
    }
}

#[test]
fn the_reserve_is_an_eighth_of_what_the_others_leave_and_is_theirs_to_take() {
    let manager = manager("elastic", 1000);
    let ([sort], join) = (spillers(&manager, 1), fixed(&manager, 1));
    join.acquire(200, Grant::Whole, NOW).unwrap();
    assert_eq!((fill(&sort), fill(&join)), (700, 300));
}

#[test]
fn only_a_spiller_below_an_equal_part_may_take_from_the_reserve() {
    let [first, second] = spillers(&manager("elastic", 800), 1);
    assert_eq!((fill(&first), fill(&second)), (500, 300));
    first.release(500).unwrap();
    assert_eq!((fill(&second), fill(&first)), (500, 300));
    second.release(200).unwrap();
    assert_eq!((fill(&first), fill(&second)), (400, 350));
}

#[test]
fn a_spiller_that_holds_nothing_may_take_whatever_is_free() {
    let [first, _second] = spillers(&manager("elastic", 800), 1);
    assert_eq!(first.acquire(800, Grant::Whole, NOW).unwrap(), 800);
}

#[test]
fn parts_are_taken_of_a_tasks_limit_or_its_share() {
    let manager = manager("spark", 1600);
    manager.set_task_limit(Mode::OffHeap, 1, Some(80)).unwrap();
    let ([limited, _idle], [sort, _also_idle]) = (spillers(&manager, 1), spillers(&manager, 2));
    assert_eq!((fill(&limited), fill(&sort)), (50, 500));
}

#[test]
fn a_required_request_waits_until_its_own_tasks_spiller_has_been_refused_and_has_spilled() {
    let manager = manager("elastic", 800);
    let ([sort], join) = (spillers(&manager, 1), fixed(&manager, 1));
    sort.acquire(500, Grant::Whole, NOW).unwrap();
    let waiting = join.request(400, Grant::Required, None).unwrap();
    assert!(matches!(waiting, Progress::Pending(_)));
    assert_eq!(fill(&sort), 500);
    sort.release(500).unwrap();
    assert_eq!(waiting.wait().unwrap(), 400);
}

#[test]
fn a_spiller_does_not_wait_for_itself() {
    let [sort, _idle] = spillers(&manager("elastic", 800), 1);
    sort.acquire(500, Grant::Whole, NOW).unwrap();
    assert!(matches!(sort.acquire(400, Grant::Required, NOW), Err(Error::Refused(_))));
}

#[test]
fn those_that_make_do_share_half_with_the_spillers_that_may_follow_them() {
    let manager = manager("elastic", 1000);
    let join = fixed(&manager, 1);
    join.acquire(200, Grant::Whole, NOW).unwrap();
    let sorts: [_; 2] = spillers(&manager, 1);
    let [first, second] = [(); 2].map(|()| declared(&manager, 1, Trait::MakesDo));
    assert_eq!((fill(&first), fill(&second)), (100, 100));
    drop(sorts);
    assert_eq!((fill(&first), fill(&second)), (200, 200));
}

#[test]
fn a_spiller_keeps_the_fast_path_while_memory_is_plentiful_and_until_it_is_freed() {
    let manager = manager("elastic", 1 << 20);
    manager.set_task_limit(Mode::OffHeap, 1, Some(1 << 19)).unwrap();
    let [sort, _idle] = spillers(&manager, 1);
    sort.acquire(100, Grant::Whole, NOW).unwrap();
    let shortcut = Shortcut::from_bits(sort.shortcut().to_bits()).unwrap();
    assert!(shortcut.try_release(100) && shortcut.try_acquire(70));
    assert_eq!(sort.usage().unwrap(), 70);
    drop(sort);
    assert!(!shortcut.try_acquire(1));
}
