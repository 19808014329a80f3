//! The keys that are read, and what to say about one that has no effect.

use super::settings::Settings;
use crate::error::{Error, Result};
use crate::mode::Policy;

const OFF_HEAP_SIZE: &str = "spark.memory.offHeap.size";

const OWN_PREFIX: &str = "spark.memledger.";

/// Every key under [`OWN_PREFIX`]. The Spark plugin reads `optional`, `report.dir` and `restarts`.
const OWN: &[&str] = &[
    "spark.memledger.optional",
    "spark.memledger.processLimit",
    "spark.memledger.recorder",
    "spark.memledger.report.dir",
    "spark.memledger.requiredWaitTimeout",
    "spark.memledger.restarts",
    "spark.memledger.sharing",
    "spark.memledger.spillWaitTimeout",
];

/// Spark's keys that only the static policy reads.
const STATIC: &[&str] = &[
    "spark.shuffle.memoryFraction",
    "spark.shuffle.safetyFraction",
    "spark.storage.memoryFraction",
    "spark.storage.safetyFraction",
    "spark.storage.unrollFraction",
];

/// The other keys of Spark's whose misspelling is worth a remark.
const SPARKS: &[&str] = &[
    OFF_HEAP_SIZE,
    "spark.buffer.pageSize",
    "spark.driver.memory",
    "spark.executor.cores",
    "spark.executor.memory",
    "spark.executor.memoryOverhead",
    "spark.executor.memoryOverheadFactor",
    "spark.executor.minMemoryOverhead",
    "spark.executor.pyspark.memory",
    "spark.kubernetes.memoryOverheadFactor",
    "spark.master",
    "spark.memory.fraction",
    "spark.memory.offHeap.enabled",
    "spark.memory.storageFraction",
    "spark.memory.useLegacyMode",
    "spark.storage.unrollMemoryGrowthFactor",
    "spark.storage.unrollMemoryThreshold",
    "spark.testing.memory",
    "spark.testing.reservedMemory",
];

/// Refuses a key that claims to be memledger's and is not.
pub(super) fn check_own(key: &str) -> Result<()> {
    if !key.starts_with(OWN_PREFIX) || OWN.contains(&key) {
        return Ok(());
    }
    let nearest = OWN.iter().min_by_key(|known| distance(key, known)).unwrap_or(&OWN_PREFIX);
    Err(Error::InvalidArgument(format!("{key:?} is not a setting; the nearest is {nearest}")))
}

/// One sentence for each setting that does not do what its author probably meant.
pub(super) fn remarks(settings: &Settings, policy: Policy) -> Vec<String> {
    const MOST_MISSPELLINGS: usize = 10;
    let known = || [SPARKS, STATIC, OWN].into_iter().flatten();
    let unknown = settings.keys().filter(|key| !known().any(|known| known == key));
    let misspelt = unknown.filter_map(|key| known().find_map(|known| misspelling(key, known)));
    let mut remarks: Vec<String> = misspelt.take(MOST_MISSPELLINGS).collect();

    if settings.contains("--conf") {
        remarks.push("Lines that begin with --conf are ignored; begin with the key.".to_owned());
    }
    match policy {
        Policy::Static => remarks.push(
            "Spark 3 and later ignore spark.memory.useLegacyMode, and use the unified policy."
                .to_owned(),
        ),
        Policy::Unified => remarks.extend(
            (STATIC.iter().filter(|key| settings.contains(key)))
                .map(|key| format!("{key} is ignored: only the static policy reads it.")),
        ),
    }
    remarks
}

/// The sentence that explains an empty off-heap pool, if its key is misspelt.
pub(super) fn off_heap_hint(settings: &Settings) -> Option<String> {
    settings.keys().find_map(|key| misspelling(key, OFF_HEAP_SIZE))
}

/// A remark if `key` differs from `known` only in case, two typing slips or a missing `spark.`.
fn misspelling(key: &str, known: &str) -> Option<String> {
    const SLIPS: usize = 2;
    let slipped = key.len().abs_diff(known.len()) <= SLIPS && distance(key, known) <= SLIPS;
    let unprefixed = key.eq_ignore_ascii_case(known.trim_start_matches("spark."));
    (key != known && (slipped || unprefixed))
        .then(|| format!("{key:?} is ignored; did you mean {known}?"))
}

fn distance(key: &str, known: &str) -> usize {
    strsim::osa_distance(&key.to_lowercase(), &known.to_lowercase())
}
