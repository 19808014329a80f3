//! Replays the calls recorded from Spark: every answer, callback and pool size must be the same.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use memledger::{Config, Consumer, ConsumerRef, Error, Grant, Manager, Mode, Pool, Spill};

/// What the callbacks of the present line are to free, and what they were asked.
#[derive(Default)]
struct Script {
    frees: VecDeque<u64>,
    log: String,
}

impl Script {
    fn play(script: &Mutex<Script>, call: String) -> u64 {
        let mut script = script.lock().unwrap();
        let freed = script.frees.pop_front().unwrap_or(0);
        script.log += &format!(" {call} {freed}");
        freed
    }
}

#[derive(Default)]
struct Replay {
    manager: Option<Manager>,
    consumers: HashMap<String, Consumer>,
    script: Arc<Mutex<Script>>,
}

fn mode(word: &str) -> Mode {
    if word == "on" { Mode::OnHeap } else { Mode::OffHeap }
}

impl Replay {
    fn start(&mut self, heap: &str, cores: &str, settings: &[&str]) -> u64 {
        let config =
            Config::from_conf(&settings.join("\n"), heap.parse().unwrap(), cores.parse().unwrap());
        let manager = self.manager.insert(Manager::new(config.unwrap()));
        let script = self.script.clone();
        manager
            .set_evictor(move |manager, call| {
                let freed = Script::play(&script, format!("evict {}", call.bytes));
                Ok(manager.release_storage(call.mode, freed)?)
            })
            .unwrap();
        manager.page_size()
    }

    fn call(&mut self, words: &[&str]) -> Result<String, Error> {
        if let ["new", heap, cores, settings @ ..] = words {
            return Ok(self.start(heap, cores, settings).to_string());
        }
        let manager = self.manager.as_ref().unwrap();
        let number = |at: usize| words[at].parse::<u64>().unwrap();
        let (ok, no_wait) = (|()| "ok".to_owned(), Some(Duration::ZERO));
        Ok(match words[0] {
            "acquire_storage" => {
                ok(manager.acquire_storage(mode(words[1]), number(2), number(3))?)
            }
            "acquire_unroll" => ok(manager.acquire_unroll(mode(words[1]), number(2), number(3))?),
            "release_storage" => ok(manager.release_storage(mode(words[1]), number(2))?),
            "release_unroll" => ok(manager.release_unroll(mode(words[1]), number(2))?),
            "release_all_storage" => ok(manager.release_all_storage()?),
            "acquire_execution" => manager
                .acquire_execution(mode(words[1]), number(2) as i64, number(3), no_wait)?
                .to_string(),
            "release_execution" => {
                ok(manager.release_execution(mode(words[1]), number(2) as i64, number(3))?)
            }
            "release_task" => manager.release_task(number(1) as i64)?.freed.to_string(),
            "task_usage" => manager.task_usage(number(1) as i64)?.to_string(),
            "max_storage" => manager.max_storage(mode(words[1]))?.to_string(),
            "acquire" => {
                self.consumers[words[1]].acquire(number(2), Grant::Partial, no_wait)?.to_string()
            }
            "release" => ok(self.consumers[words[1]].release(number(2))?),
            "consumer" => {
                let script = self.script.clone();
                let spill = move |consumer: &ConsumerRef, call: Spill| match Script::play(
                    &script,
                    format!("spill {} {}", consumer.name(), call.bytes),
                ) {
                    0 => Ok(()),
                    freed => Ok(consumer.release(freed)?),
                };
                let consumer = Consumer::with_spill(
                    manager,
                    mode(words[2]),
                    number(3) as i64,
                    words[1],
                    spill,
                )?;
                self.consumers.insert(words[1].to_owned(), consumer);
                ok(())
            }
            unknown => panic!("unknown call {unknown}"),
        })
    }

    /// Makes the call of a recorded line, and writes the line as memledger would have it.
    fn line(&mut self, recorded: &str) -> String {
        let [call, result, pools] = recorded.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("not a trace line: {recorded}");
        };
        let callbacks = result.replace(" spill", " evict");
        let frees = callbacks.split(" evict").skip(1).map(|call| call.rsplit(' ').next().unwrap());
        self.script.lock().unwrap().frees = frees.map(|freed| freed.parse().unwrap()).collect();

        let answer = match self.call(&call.split(' ').collect::<Vec<_>>()) {
            Ok(answer) => answer,
            Err(Error::Refused(_)) => "refused".to_owned(),
            Err(Error::TimedOut(_)) => "wait".to_owned(),
            Err(Error::OverReleased { .. }) => "over".to_owned(),
            Err(error) => error.to_string(),
        };
        let log = std::mem::take(&mut self.script.lock().unwrap().log);
        let side = pools.split(' ').next().unwrap();
        let manager = self.manager.as_ref().unwrap();
        let [storage, execution] = [Pool::Storage, Pool::Execution].map(|pool| {
            let info = manager.pool_info(mode(side), pool).unwrap();
            format!("{} {}", info.size, info.used)
        });
        format!("{call} | {answer}{log} | {side} {storage} {execution}")
    }
}

#[test]
fn every_recorded_line_replays_exactly() {
    let committed = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/traces");
    let directory = std::env::var_os("TRACES").map_or(PathBuf::from(committed), PathBuf::from);
    let mut lines = 0;
    for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "trace") {
            let mut replay = Replay::default();
            for (index, recorded) in std::fs::read_to_string(&path).unwrap().lines().enumerate() {
                assert_eq!(replay.line(recorded), recorded, "{}:{}", path.display(), index + 1);
                lines += 1;
            }
        }
    }
    println!("{lines} lines");
    assert!(lines > 0, "no trace in {}", directory.display());
}
