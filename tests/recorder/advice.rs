//! Each finding, and that following its advice helps.

use std::time::Duration;

use memledger::recorder::{Cause, Fault, Finding, Operator, Recording, Severity, TaskLabel};
use memledger::{Config, Consumer, Grant, Manager, Mode, Trait};

use crate::support::*;

const POOL: &str = "spark.memory.offHeap.size";
const ELASTIC: &str = "spark.memory.offHeap.size 100m\nspark.memledger.sharing elastic";

fn only_finding(manager: &Manager) -> Finding {
    let mut findings = findings(manager);
    findings.retain(|finding| finding.cause != Cause::ElasticSaving);
    assert_eq!(findings.len(), 1, "{findings:#?}");
    findings.remove(0)
}

fn advised(finding: &Finding, key: &str) -> String {
    let mut settings = finding.remedies.iter().filter_map(|remedy| remedy.setting.clone());
    settings.find(|(its_key, _)| *its_key == key).unwrap_or_else(|| panic!("{finding}")).1
}

#[test]
fn a_skewed_sort_is_named_with_its_need_and_the_size_that_fits() {
    let manager = executor("spark.memory.offHeap.size 128m");
    run_stage(&manager, Work::Sort, &[8, 96, 8, 8, 8, 8, 8, 8]);
    let finding = only_finding(&manager);
    assert_eq!((finding.cause, finding.stage), (Cause::Skew, Some(4)));
    assert_eq!(
        finding.headline,
        "Stage 4 is skewed and spilled 64 MiB: task 1 needs about 96 MiB for its sort, 12 times \
         the median."
    );
    assert_eq!(advised(&finding, POOL), "576m");
}

#[test]
fn the_advised_size_ends_the_spills_of_random_stages_under_both_kinds_of_sharing() {
    let mut random = fastrand::Rng::with_seed(15);
    let mut followed = 0;
    for round in 0..120 {
        let sharing = ["spark", "elastic"][round % 2];
        let of_size =
            |size: &str| executor(&format!("{POOL} {size}\nspark.memledger.sharing {sharing}"));
        let usual = random.u64(2..40);
        let mut need =
            || if random.u8(..6) == 0 { random.u64(40..200) } else { random.u64(1..=usual) };
        let needs: Vec<u64> = (0..1 + round % 13).map(|_| need()).collect();
        let tight = of_size("64m");
        if !run_stage(&tight, Work::Sort, &needs) {
            let size = advised(&only_finding(&tight), POOL);
            assert!(run_stage(&of_size(&size), Work::Sort, &needs), "{sharing} {size} {needs:?}");
            followed += 1;
        }
    }
    assert!(followed > 60);
}

#[test]
fn an_even_stage_stops_spilling_with_the_advised_partitions() {
    let tight = || executor("spark.memory.offHeap.size 128m");
    let manager = tight();
    assert!(!run_stage(&manager, Work::Sort, &[100; 4]));
    let finding = only_finding(&manager);
    assert_eq!(finding.cause, Cause::TooFewPartitions);
    assert_eq!(advised(&finding, "spark.sql.shuffle.partitions"), "24");
    assert!(run_stage(&tight(), Work::Sort, &[17; 24]));
}

#[test]
fn a_share_too_small_for_any_partition_is_too_little_memory() {
    let manager = executor("spark.memory.offHeap.size 8m");
    run_stage(&manager, Work::Sort, &[6; 4]);
    assert_eq!(only_finding(&manager).cause, Cause::TooLittleMemory);
}

#[test]
fn a_failed_join_is_said_to_need_more_than_was_seen() {
    let needs = [4, 60, 4, 4];
    let manager = executor("spark.memory.offHeap.size 128m");
    assert!(!run_stage(&manager, Work::HashJoin, &needs));
    let finding = only_finding(&manager);
    assert_eq!(finding.severity, Severity::Failure);
    assert_eq!(
        finding.headline,
        "Stage 4 is skewed and ran out of memory: task 1 needs more than 33 MiB, 8 times the \
         median, and its hash join cannot spill."
    );
    assert!(finding.remedies[0].words.contains("merge join"));

    for key in [POOL, "spark.memledger.sharing"] {
        let followed = executor(&format!("{POOL} 128m\n{key} {}", advised(&finding, key)));
        assert!(run_stage(&followed, Work::HashJoin, &needs), "{key}");
    }
}

#[test]
fn restarts_are_advised_only_for_a_task_that_would_have_stepped_aside() {
    for (more, is_advised) in [(30 * MIB, true), (90 * MIB, false)] {
        let manager = executor(ELASTIC);
        let require = |task, bytes| manager.request_required(OFF, task, bytes, None);
        for task in [1, 2] {
            manager.open_task(task, false).unwrap();
            require(task, 40 * MIB).unwrap().wait().unwrap();
        }
        let _older = require(1, 30 * MIB).unwrap();
        require(2, more).and_then(|younger| younger.wait()).unwrap_err();
        manager.explain_failure(2, Fault::Pool, "no memory").unwrap();
        manager.release_task(2).unwrap();

        let advice = only_finding(&manager).to_string();
        assert_eq!(advice.contains("Set spark.memledger.restarts"), is_advised, "{advice}");
    }
}

#[test]
fn what_elastic_sharing_saved_is_counted() {
    let manager = executor("spark.memory.offHeap.size 128m\nspark.memledger.sharing elastic");
    assert!(run_stage(&manager, Work::HashJoin, &[4, 60, 4, 4]));
    let [finding] = &findings(&manager)[..] else { panic!("one finding") };
    assert_eq!(finding.cause, Cause::ElasticSaving);
    assert!(finding.headline.contains("kept 1 task in memory"), "{finding}");
}

fn spill_often(manager: &Manager, short: bool) {
    manager.label_task(1, TaskLabel::new(0, 0, 1)).unwrap();
    ask(manager, 1, if short { 65 * MIB } else { MIB });
    (0..40).for_each(|_| manager.note_spill(OFF, 1, "sort", MIB / 4).unwrap());
    manager.release_task(1).unwrap();
}

#[test]
fn many_tiny_spills_are_a_finding_of_their_own() {
    let manager = executor("spark.memory.offHeap.size 64m");
    spill_often(&manager, true);
    assert_eq!(
        only_finding(&manager).headline,
        "Stage 0 spilled 40 times, only 256 KiB at a time."
    );
}

#[test]
fn spills_without_a_shortfall_do_not_ask_for_memory() {
    let manager = executor("spark.memory.offHeap.size 64m");
    spill_often(&manager, false);
    let finding = only_finding(&manager);
    assert_eq!(finding.cause, Cause::SpillThreshold);
    assert!(finding.remedies.iter().all(|remedy| remedy.setting.is_none()));
}

#[test]
fn an_oversized_executor_still_fits_its_job_at_the_advised_size() {
    let needs = [20, 30, 25, 10];
    let manager = executor("spark.memory.offHeap.size 8g");
    run_stage(&manager, Work::HashJoin, &needs);
    let finding = only_finding(&manager);
    assert_eq!((finding.cause, advised(&finding, POOL)), (Cause::Oversized, "192m".to_owned()));

    let smaller = executor("spark.memory.offHeap.size 192m");
    assert!(run_stage(&smaller, Work::HashJoin, &needs));
    assert_eq!(findings(&smaller), []);
}

#[test]
fn only_a_block_that_comes_back_makes_a_cache_rebuilt() {
    let manager = executor("spark.memory.offHeap.size 64m");
    manager.acquire_storage(OFF, 1, 64 * MIB).unwrap();
    let mut recording = recording(&manager);
    recording.note_block_stored("rdd_1_0", OFF, 32 * MIB);
    recording.note_block_evicted("rdd_1_0");
    recording.note_block_stored("rdd_2_0", OFF, 500_000 * MIB);
    recording.note_block_evicted("rdd_2_0");
    assert_eq!(recording.findings(), []);

    recording.note_block_stored("rdd_1_0", OFF, 32 * MIB);
    let finding = &recording.findings()[0];
    assert_eq!((finding.cause, advised(finding, POOL)), (Cause::CacheRebuilt, "120m".to_owned()));
}

#[test]
fn an_exhausted_heap_is_not_blamed_on_a_pool() {
    let manager = executor("spark.memory.offHeap.size 64m");
    manager.label_task(9, TaskLabel::new(3, 0, 1)).unwrap();
    manager.explain_failure(9, Fault::Heap, "Java heap space").unwrap().unwrap();
    assert_eq!(only_finding(&manager).headline, "Stage 3 ran out of Java heap, in task 9.");
}

#[test]
fn an_executor_is_said_to_be_killed_only_if_the_reason_is_memory() {
    let causes = |reason| {
        let mut recording = Recording::new("test");
        recording.note_executor_lost("7", reason);
        recording.findings().iter().map(|finding| finding.cause).collect::<Vec<_>>()
    };
    assert_eq!(causes("Executor killed by driver."), []);
    assert_eq!(causes("exited with exit code 137(SIGKILL)"), []);
    assert_eq!(causes("termination reason: OOMKilled"), [Cause::ContainerFull]);
}

#[test]
fn a_refusal_outside_any_task_is_not_passed_over() {
    let manager = executor("spark.memory.offHeap.size 64m");
    let owner = Consumer::owner(&manager, OFF, "broadcast").unwrap();
    owner.acquire(65 * MIB, Grant::Whole, None).unwrap_err();
    assert_eq!(
        only_finding(&manager).headline,
        "The off-heap pool of 64 MiB ran short: 1 refusal."
    );
}

#[test]
fn an_oversized_heap_is_lowered_by_less_than_it_has() {
    let manager = Manager::new(Config::from_conf("", 8192 * MIB, 4).unwrap());
    manager.acquire_execution(Mode::OnHeap, 1, 16 * MIB, None).unwrap();
    let advice = only_finding(&manager).remedies[0].to_string();
    assert!(
        advice.starts_with("Lower spark.executor.memory by 7038m, for a pool of 512m"),
        "{advice}"
    );
}

#[test]
fn a_tasks_own_limit_is_not_blamed_on_the_pool() {
    let manager = executor("spark.memory.offHeap.size 64m");
    manager.set_task_limit(OFF, 0, Some(4 * MIB)).unwrap();
    run_stage(&manager, Work::Sort, &[10]);
    assert_eq!(only_finding(&manager).cause, Cause::TaskLimit);
}

#[test]
fn a_native_consumer_is_named_in_its_tasks_finding() {
    let manager = executor("spark.memory.offHeap.size 64m");
    manager.label_task(1, TaskLabel::new(0, 0, 2)).unwrap();
    let table = Consumer::new(&manager, OFF, 1, "hash table").unwrap();
    table.acquire(65 * MIB, Grant::Whole, None).unwrap_err();
    manager.note_failure(OFF, 1).unwrap();
    assert!(only_finding(&manager).headline.ends_with("and its hash table cannot spill."));
}

#[test]
fn an_engine_that_refuses_by_itself_gets_twice_its_need_in_every_slot() {
    let manager = executor("spark.memory.offHeap.size 64m\nspark.memledger.sharing elastic");
    manager.label_task(1, TaskLabel::new(0, 0, 8)).unwrap();
    ask(&manager, 1, 16 * MIB);
    let text = manager.explain_failure(1, Fault::Pool, "Resources exhausted").unwrap().unwrap();
    assert!(text.contains("its engine refused by a limit of its own"), "{text}");
    assert_eq!(advised(&only_finding(&manager), POOL), "128m");
}

/// An elastic executor whose process leaves the pool of 100 MiB only 30.
fn near_its_limit() -> Manager {
    let manager = executor(&format!("{ELASTIC}\nspark.memledger.processLimit 0"));
    manager.set_off_heap_ceiling(Some(30 * MIB)).unwrap();
    manager.open_task(1, true).unwrap();
    manager.label_task(1, TaskLabel::new(1, 0, 4)).unwrap();
    manager
}

fn assert_blames_only_the_process(manager: &Manager) {
    let finding = only_finding(manager);
    assert_eq!(finding.cause, Cause::ContainerFull, "{finding}");
    let text = finding.to_string();
    assert!(text.contains("spark.memledger.processLimit") && !text.contains(POOL), "{text}");
}

#[test]
fn a_spill_for_the_processs_limit_asks_for_no_larger_pool_though_no_request_was_short() {
    let manager = near_its_limit();
    let sort = Consumer::with_spill(&manager, OFF, 1, "sort", |it, _| Ok(it.release(it.usage()?)?))
        .unwrap();
    (0..40).for_each(|_| assert_eq!(sort.acquire(MIB, Grant::Whole, None).unwrap(), MIB));
    manager.set_off_heap_ceiling(None).unwrap();
    drop(sort);
    manager.release_task(1).unwrap();
    assert_blames_only_the_process(&manager);
}

#[test]
fn refusals_at_the_processs_limit_are_not_also_blamed_on_the_pool() {
    let manager = near_its_limit();
    let buffer = Consumer::new(&manager, OFF, 1, "buffer").unwrap();
    buffer.declare(Trait::SpillsWhenRefused).unwrap();
    buffer.acquire(80 * MIB, Grant::Whole, None).unwrap();
    buffer.acquire(10 * MIB, Grant::Whole, None).unwrap_err();
    buffer.acquire(40 * MIB, Grant::Whole, None).unwrap_err();
    assert_blames_only_the_process(&manager);
}

#[test]
fn tasks_that_ended_at_a_refusal_do_not_make_their_equal_look_skewed() {
    let manager = executor(ELASTIC);
    let tables = [0, 1, 2, 3].map(|task| {
        manager.label_task(task, TaskLabel::new(1, task as u32, 4)).unwrap();
        let table = Consumer::new(&manager, OFF, task, "table").unwrap();
        table.acquire(20 * MIB, Grant::Whole, None).unwrap();
        table
    });
    let owner = Consumer::owner(&manager, OFF, "filler").unwrap();
    owner.acquire(20 * MIB, Grant::Whole, None).unwrap();
    for table in &tables[1..] {
        table.acquire(MIB, Grant::Required, Some(Duration::ZERO)).unwrap_err();
    }
    (1..4).for_each(|task| drop(manager.release_task(task).unwrap()));
    tables[0].acquire(50 * MIB, Grant::Required, None).unwrap();
    manager.release_task(0).unwrap();
    let findings = findings(&manager);
    assert!(findings.iter().any(|it| it.cause == Cause::TooFewPartitions), "{findings:#?}");
}

#[test]
fn a_shortfall_that_was_survived_asks_for_no_memory() {
    let manager = executor("spark.memory.offHeap.size 64m");
    manager.label_task(1, TaskLabel::new(2, 0, 16)).unwrap();
    let bytes = ask(&manager, 1, 76 * MIB);
    let join = Operator { name: "hash join", bytes, can_spill: false };
    manager.note_operator(OFF, 1, join).unwrap();
    manager.release_task(1).unwrap();
    let finding = only_finding(&manager);
    assert_eq!(finding.severity, Severity::Note);
    assert!(finding.headline.contains("needs about 76 MiB"), "{finding}");
    assert!(finding.remedies.iter().all(|remedy| remedy.setting.is_none()), "{finding}");
}

#[test]
fn an_owner_that_holds_most_of_the_pool_is_named_and_the_advised_size_leaves_it_room() {
    let join_beside_owner = |manager: &Manager| {
        let owner = Consumer::owner(manager, OFF, "broadcast").unwrap();
        owner.acquire(80 * MIB, Grant::Whole, None).unwrap();
        manager.open_task(1, true).unwrap();
        manager.label_task(1, TaskLabel::new(1, 0, 4)).unwrap();
        let join = Consumer::new(manager, OFF, 1, "join").unwrap();
        join.acquire(60 * MIB, Grant::Required, None).is_ok()
    };
    let manager = executor(ELASTIC);
    assert!(!join_beside_owner(&manager));
    manager.note_failure(OFF, 1).unwrap();
    let finding = only_finding(&manager);
    assert_eq!(finding.cause, Cause::HeldByOwners);
    assert!(finding.headline.contains("80 MiB of 100 MiB"), "{finding}");
    assert!(finding.evidence.contains("\"broadcast\""), "{finding}");
    assert!(join_beside_owner(&executor(&format!(
        "{ELASTIC}\n{POOL} {}",
        advised(&finding, POOL)
    ))));
}
