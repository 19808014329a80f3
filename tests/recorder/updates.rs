//! Updates that no manager would send, and applications that are larger than most.

use std::sync::mpsc::channel;
use std::time::Duration;

use memledger::recorder::{Fault, Operator, Recording, TaskLabel};
use memledger::{Consumer, Error, Grant, Manager};
use serde_json::{Value, json};

use crate::support::*;

/// An update with an owner, a skewed stage that spills, and a running task that has failed.
fn eventful_update() -> Value {
    let manager = executor(
        "spark.memory.offHeap.size 64m\nspark.memledger.sharing elastic\n\
         spark.memledger.processLimit 0\nspark.memledger.recorder true",
    );
    let table = Consumer::owner(&manager, OFF, "table").unwrap();
    table.acquire(MIB, Grant::Whole, None).unwrap();
    run_stage(&manager, Work::Sort, &[1, 2, 100]);
    manager.label_task(9, TaskLabel::new(5, 0, 1).description("nightly")).unwrap();
    ask(&manager, 9, 100 * MIB);
    manager.explain_failure(9, Fault::Pool, "no room").unwrap();
    let mut update: Value =
        serde_json::from_str(&manager.take_recording_update().unwrap()).unwrap();

    // How many samples and marks there are depends on the clock.
    let at = update["modes"][1]["samples"][0]["at"].clone();
    update["process"] =
        json!([{"at": at, "until": at, "limit": 100, "heap": 33, "booked": 33, "unbooked": 33}]);
    for mode in update["modes"].as_array_mut().unwrap() {
        let samples = mode["samples"].as_array_mut().unwrap();
        samples.drain(..samples.len().saturating_sub(2));
        let marks = mode["marks"].as_array_mut().unwrap();
        marks.iter_mut().for_each(|marks| marks.as_array_mut().unwrap().truncate(1));
    }
    update
}

/// The JSON pointers of all the values that `chosen` picks.
fn places(value: &Value, chosen: fn(&Value) -> bool) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(list) => (0..).map(|index| index.to_string()).zip(list).collect(),
        Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, child)| {
        places(child, chosen).into_iter().map(move |rest| format!("/{key}{rest}"))
    });
    below.chain(chosen(value).then(String::new)).collect()
}

/// Merges an update twice, and returns the size of the largest text that comes of that.
fn largest_output(update: &Value) -> usize {
    let (update, (done, answer)) = (update.to_string(), channel());
    std::thread::spawn(move || {
        let mut recording = Recording::new("test");
        if let Err(refusal) = recording.merge("1", &update) {
            assert!(recording.html().contains("Nothing has been recorded"));
            return done.send(refusal.to_string().len());
        }
        recording.merge("1", &update).unwrap();
        let findings: String = recording.findings().iter().map(ToString::to_string).collect();
        done.send(findings.len().max(recording.html().len()).max(recording.trace().len()))
    });
    answer.recv_timeout(Duration::from_secs(60)).expect("it panicked, or never returned")
}

const SMALL: usize = 200_000;

#[test]
fn no_figure_in_an_update_overflows_or_makes_a_loop_endless() {
    let (update, mut random) = (eventful_update(), fastrand::Rng::with_seed(1));
    let figures = places(&update, Value::is_u64);
    for _ in 0..150 {
        let (mut changed, one_in) = (update.clone(), random.u32(1..6));
        for place in &figures {
            let is_narrow = ["id", "stage", "partition", "partitions", "task"]
                .contains(&place.rsplit('/').next().unwrap());
            let extreme = random.choice([0, 1, 1 << 62, 1 << 63, u64::MAX]).unwrap();
            if random.u32(..one_in) == 0 {
                let extreme = if is_narrow { extreme.min(u32::MAX.into()) } else { extreme };
                *changed.pointer_mut(place).unwrap() = extreme.into();
            }
        }
        assert!(largest_output(&changed) < SMALL);
    }
}

#[test]
fn a_stage_of_countless_tasks_on_countless_slots_gets_its_finding() {
    let mut update = eventful_update();
    let stage = &mut update["modes"][1]["ended"][0];
    stage["tasks"] = (1u64 << 62).into();
    stage["largest"]["room"]["slots"] = (1u64 << 62).into();
    assert!(largest_output(&update) < SMALL);
}

#[test]
fn a_long_text_anywhere_in_an_update_is_cut_or_refused() {
    let (update, long) = (eventful_update(), "é".repeat(SMALL));
    let mut changed = update.clone();
    for place in places(&update, Value::is_string) {
        *changed.pointer_mut(&place).unwrap() = long.as_str().into();
    }
    assert!(largest_output(&changed) < SMALL);
    for (field, value) in [("limits", json!({&long: 1})), ("tasks", json!(long))] {
        let mut changed = update.clone();
        changed["modes"][1]["ended"][0][field] = value;
        assert!(largest_output(&changed) < SMALL, "{field}");
    }
    let mut recording = Recording::new("test");
    assert!(recording.merge(&long, "").unwrap_err().to_string().len() < 1000);
    assert!(recording.html_fragment(Some(&long)).len() < SMALL);
}

#[test]
fn a_list_that_is_longer_than_a_managers_is_refused() {
    let update = eventful_update();
    for place in places(&update, |it| it.as_array().is_some_and(|list| !list.is_empty())) {
        let mut changed = update.clone();
        let list = changed.pointer_mut(&place).unwrap().as_array_mut().unwrap();
        let length = if place.ends_with("running") { 16_385 } else { 513 };
        *list = vec![list[0].clone(); length];
        assert!(Recording::new("test").merge("1", &changed.to_string()).is_err(), "{place}");
    }
}

#[test]
fn a_stages_tables_take_only_the_keys_that_a_manager_gives_them() {
    for (table, key) in [("needs", "1000001"), ("limits", "the weather")] {
        let mut update = eventful_update();
        update["modes"][1]["ended"][0][table][key] = 1.into();
        let refusal = Recording::new("test").merge("1", &update.to_string()).unwrap_err();
        assert!(matches!(refusal, Error::InvalidArgument(why) if why.contains(key)));
    }
}

/// The manager's own recording, and the one that a driver makes of its update.
fn both_recordings(manager: &Manager) -> [Recording; 2] {
    let mut merged = Recording::new("test");
    merged.merge("1", &manager.take_recording_update().unwrap()).unwrap();
    [recording(manager), merged]
}

#[test]
fn every_live_task_keeps_its_label() {
    let manager = executor("spark.memory.offHeap.size 1g");
    let label = |task| TaskLabel::new(4, task as u32, 5000);
    (0..5000).for_each(|task| manager.label_task(task, label(task)).unwrap());
    (10_000..30_000).for_each(|task| manager.note_spill(OFF, task, "sort", 1).unwrap());
    (0..5000).for_each(|task| _ = ask(&manager, task, 100));
    for recording in both_recordings(&manager) {
        assert_eq!(events(&recording, "Stage 4")[0]["args"]["tasks"], 5000);
    }
}

#[test]
fn every_live_task_keeps_its_spills() {
    let manager = executor("spark.memory.offHeap.size 1g");
    for task in 0..10_000 {
        ask(&manager, task, 100);
        manager.note_spill(OFF, task, "sort", 1).unwrap();
    }
    assert_eq!(events(&recording(&manager), "The work")[0]["args"]["spills"], 10_000);
}

#[test]
fn every_running_stage_is_shown() {
    let manager = executor("spark.memory.offHeap.size 1g");
    for stage in 0..300 {
        manager.label_task(stage.into(), TaskLabel::new(stage, 0, 1)).unwrap();
        ask(&manager, stage.into(), 100);
    }
    for recording in both_recordings(&manager) {
        assert_eq!(recording.trace().matches("\"largest_need\"").count(), 300);
    }
}

#[test]
fn every_executor_that_is_running_a_task_is_shown() {
    let (manager, mut recording) = (executor("spark.memory.offHeap.size 1g"), Recording::new("t"));
    manager.label_task(1, TaskLabel::new(4, 0, 1)).unwrap();
    ask(&manager, 1, 100);
    let update = manager.take_recording_update().unwrap();
    (0..1100).for_each(|id| recording.merge(&id.to_string(), &update).unwrap());
    assert_eq!(events(&recording, "Stage 4")[0]["args"]["tasks"], 1100);
}

#[test]
fn a_tasks_largest_operator_is_named_however_many_came_before_it() {
    let manager = executor("spark.memory.offHeap.size 1g");
    ask(&manager, 1, 1000);
    for bytes in 1..=40 {
        let name = &format!("operator {bytes}");
        manager.note_operator(OFF, 1, Operator { name, bytes, can_spill: true }).unwrap();
    }
    let stage = &events(&recording(&manager), "The work")[0];
    assert_eq!(stage["args"]["largest_task"], "operator 40 of task 1");
}
