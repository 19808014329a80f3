//! A recording as Chrome's trace events. Each executor is a process, with counters for its memory
//! and a thread for each kind of event. The stages are the threads of one more process.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::history::{Incident, ModeHistory, ProcessSample};
use super::recording::Recording;
use super::series::Micros;
use super::stage::Stage;
use crate::mode::Mode;

const STAGES_PROCESS: usize = 1;

/// Events are written one at a time, since a large application has a hundred thousand.
struct Trace {
    text: String,
    start: Micros,
}

impl Recording {
    /// A trace in the JSON form of Chrome's trace events, which Perfetto opens.
    pub fn trace(&self) -> String {
        let start = self.span().map_or(0, |span| span.0);
        let about = json!({"title": self.title, "start_unix_micros": start});
        let mut trace = Trace { text: format!("{{\"otherData\":{about},\"traceEvents\":["), start };
        trace.name("process_name", STAGES_PROCESS, 0, "stages");
        for (index, (mode, stage)) in self.stages().iter().enumerate() {
            trace.stage(index + 1, *mode, stage);
        }
        for (index, (id, executor)) in self.executors.iter().enumerate() {
            let process = STAGES_PROCESS + 1 + index;
            trace.name("process_name", process, 0, &format!("executor {id}"));
            for (mode, history) in Mode::ALL.into_iter().zip(&executor.history.modes) {
                trace.pools(process, mode, history);
                trace.marks(process, mode, history);
            }
            for &ProcessSample { at, limit, heap, booked, unbooked, .. } in
                executor.history.process.points()
            {
                let parts = json!({"heap": heap, "booked": booked, "unbooked": unbooked});
                trace.counter(process, "process", at, parts);
                if let Some(limit) = limit {
                    trace.counter(process, "container", at, json!({"limit": limit}));
                }
            }
        }
        trace.text + "]}"
    }
}

impl Trace {
    fn push(&mut self, event: Value) {
        self.text += if self.text.ends_with('[') { "\n" } else { ",\n" };
        self.text += &event.to_string();
    }

    fn time(&self, at: Micros) -> Micros {
        at.saturating_sub(self.start)
    }

    fn name(&mut self, kind: &str, process: usize, thread: usize, name: &str) {
        let args = json!({"name": name});
        self.push(json!({"ph": "M", "name": kind, "pid": process, "tid": thread, "args": args}));
    }

    fn counter(&mut self, process: usize, name: &str, at: Micros, args: Value) {
        let time = self.time(at);
        self.push(json!({"ph": "C", "name": name, "pid": process, "ts": time, "args": args}));
    }

    fn stage(&mut self, thread: usize, mode: Mode, stage: &Stage) {
        self.name("thread_name", STAGES_PROCESS, thread, &format!("{}, {mode}", stage.name()));
        self.push(json!({
            "ph": "X", "name": stage.name(), "pid": STAGES_PROCESS, "tid": thread,
            "ts": self.time(stage.started), "dur": stage.ended.saturating_sub(stage.started),
            "args": {
                "mode": mode, "description": stage.description,
                "sql_execution": stage.sql_execution, "tasks": stage.tasks,
                "largest_task": stage.largest.holder.to_string(),
                "largest_need": stage.largest.need, "median_need": stage.needs.median(),
                "share": stage.largest.room.share(), "spills": stage.spills,
                "spilled_bytes": stage.spilled_bytes, "wait_nanos": stage.wait_nanos,
                "limit": stage.limit(), "failures": stage.failures,
            },
        }));
    }

    fn pools(&mut self, process: usize, mode: Mode, history: &ModeHistory) {
        let mut earlier_groups = BTreeSet::new();
        for sample in history.samples.points().iter().filter(|it| it.size > 0 || it.peak > 0) {
            let pools = json!({
                "size": sample.size, "storage": sample.storage,
                "execution": sample.execution, "peak": sample.peak,
            });
            self.counter(process, &mode.to_string(), sample.at, pools);

            // A counter keeps its value until it is given another, so a holder that has left gets 0.
            let mut groups: BTreeMap<String, u64> =
                std::mem::take(&mut earlier_groups).into_iter().map(|group| (group, 0)).collect();
            for holding in &sample.holdings {
                let bytes = groups.entry(holding.holder.group()).or_default();
                *bytes = bytes.saturating_add(holding.bytes);
                earlier_groups.insert(holding.holder.group());
            }
            if !groups.is_empty() {
                self.counter(process, &format!("{mode} held by"), sample.at, json!(groups));
            }
        }
    }

    fn marks(&mut self, process: usize, mode: Mode, history: &ModeHistory) {
        for incident in Incident::ALL.into_iter().filter(|it| !history.marks(*it).is_empty()) {
            let thread = process * 10_000 + mode as usize * Incident::ALL.len() + incident as usize;
            self.name("thread_name", process, thread, &format!("{mode} {}", incident.name()));
            let unit = if incident == Incident::Wait { "nanos" } else { "bytes" };
            for mark in history.marks(incident) {
                let who = mark.holder.as_ref().map(ToString::to_string);
                self.push(json!({
                    "ph": "i", "s": "t", "name": incident.name(), "pid": process, "tid": thread,
                    "ts": self.time(mark.at),
                    "args": {"count": mark.count, unit: mark.amount, "who": who},
                }));
            }
        }
    }
}
