//! What went wrong, in numbers, and what to change.

mod application;
mod sizing;
mod stage;

use std::fmt;

use super::recording::Recording;
use super::stage::Stage;
use crate::mode::Mode;
pub(super) use application::fullest_executor;

/// Something that a recording shows. `Display` gives it as a few lines of text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was found.
    pub cause: Cause,
    /// How much it matters.
    pub severity: Severity,
    /// The mode that it concerns, unless it concerns the whole process.
    pub mode: Option<Mode>,
    /// The stage that it concerns, if any.
    pub stage: Option<u32>,
    /// One sentence that says what happened.
    pub headline: String,
    /// The figures behind it.
    pub evidence: String,
    /// Changes of which any one should do, the most promising first.
    pub remedies: Vec<Remedy>,
}

/// The kinds of finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// One task of a stage needs far more than the others.
    Skew,
    /// Every task of a stage is too large, and smaller ones would fit.
    TooFewPartitions,
    /// The tasks do not fit, and dividing them further is not practical.
    TooLittleMemory,
    /// Owners that are no task hold half of the pool or more.
    HeldByOwners,
    /// Tasks reached a limit that their host gave them.
    TaskLimit,
    /// A stage spills often, and little each time.
    TinySpills,
    /// A stage spills although it gets all the memory that it asks for.
    SpillThreshold,
    /// The Java heap ran out.
    HeapExhausted,
    /// Cached blocks are evicted, and then computed again.
    CacheRebuilt,
    /// A process came near its container's limit, or was killed.
    ContainerFull,
    /// The executors have far more memory than their jobs need.
    Oversized,
    /// Tasks finished in memory because of elastic sharing.
    ElasticSaving,
}

/// How much a finding matters, gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Work was lost.
    Failure,
    /// Work was slowed down, or is at risk.
    Warning,
    /// Nothing went wrong.
    Note,
}

/// One thing to change. `Display` gives it as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remedy {
    /// The key and the value to set, if the change is a setting.
    pub setting: Option<(&'static str, String)>,
    /// The sentence, or what follows the setting in it.
    pub words: String,
}

impl Remedy {
    fn set(key: &'static str, value: impl ToString, words: impl Into<String>) -> Remedy {
        Remedy { setting: Some((key, value.to_string())), words: words.into() }
    }

    fn advise(words: impl Into<String>) -> Remedy {
        Remedy { setting: None, words: words.into() }
    }
}

impl Recording {
    /// What went wrong and what to change, gravest first.
    pub fn findings(&self) -> Vec<Finding> {
        of(self, &self.stages())
    }
}

/// `stages` come with the most trouble first, and so do the findings of each severity.
pub(super) fn of(recording: &Recording, stages: &[(Mode, Stage)]) -> Vec<Finding> {
    let mut findings: Vec<Finding> = application::container(recording).into_iter().collect();
    findings.extend(stages.iter().filter_map(|(mode, it)| stage::finding(*mode, it)));
    for mode in Mode::ALL {
        findings.extend(application::rebuilt_cache(recording, mode));
        // The general finding asks for a larger pool, so it must not stand beside a known cause.
        let explains = |it: &Finding| {
            let is_no_matter_of_size =
                matches!(it.cause, Cause::ContainerFull | Cause::TaskLimit | Cause::HeldByOwners);
            it.mode == Some(mode) && (it.severity < Severity::Note || is_no_matter_of_size)
        };
        if !findings.iter().any(explains) {
            findings.extend(application::pressure(recording, mode));
        }
    }
    if findings.is_empty() {
        findings.extend(application::oversized(recording, stages));
    }
    findings.extend(application::elastic_saving(stages));
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// A number with its noun, such as "1 task" or "2 tasks".
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  {}", self.headline, self.evidence)?;
        self.remedies.iter().try_for_each(|remedy| write!(f, "\n  - {remedy}"))
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((key, value)) = &self.setting {
            write!(f, "Set {key}={value}")?;
        }
        f.write_str(&self.words)
    }
}
