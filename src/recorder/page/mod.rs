//! The one page that every host shows: findings first, then charts, then tables.
//!
//! It has no script and loads nothing. Maud escapes every value that is not `PreEscaped`.

mod chart;
mod tables;
mod timeline;

use std::time::{Duration, UNIX_EPOCH};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::findings::{self, Finding, Severity, counted};
use super::holder::Holder;
use super::labels::shorten;
use super::recording::{Executor, Recording};
use super::series::Micros;
use super::stage::Stage;
use crate::mode::Mode;
use timeline::{Palette, Timeline, Window};

/// The findings above the first chart, and the most that the page has.
const FIRST_FINDINGS: usize = 2;
const FINDINGS: usize = 30;

/// The most executors that get charts of their own in a saved page.
const CHARTED_EXECUTORS: usize = 8;

/// The most failures whose explanations are shown.
const EXPLANATIONS: usize = 10;

struct Page<'a> {
    recording: &'a Recording,
    stages: Vec<(Mode, Stage)>,
    /// Those with the most trouble first.
    executors: Vec<(&'a str, &'a Executor)>,
    whole: Window,
    palette: Palette,
    /// Whether a server answers for each executor.
    linked: bool,
}

impl Recording {
    /// One HTML page that needs no network and runs no script.
    pub fn html(&self) -> String {
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { "Memory: " (self.title) }
                }
                body {
                    (framed(html! {
                        h1 { "Memory: " (self.title) }
                        (Page::new(self, false).application())
                    }))
                }
            }
        };
        document.into_string()
    }

    /// The page as an element to put inside another page, for the whole application or for one
    /// executor. It links to an executor with the query `?executor=ID`.
    pub fn html_fragment(&self, executor: Option<&str>) -> String {
        let page = Page::new(self, true);
        framed(executor.map_or_else(|| page.application(), |id| page.executor(&shorten(id))))
            .into_string()
    }
}

fn framed(content: Markup) -> Markup {
    html! { div.memledger { style { (PreEscaped(include_str!("page.css"))) } (content) } }
}

/// Such as `2027-01-02 08:30:00`, in UTC.
fn timestamp(at: Micros) -> String {
    const YEAR_9999: u64 = 253_370_764_800;
    let moment = UNIX_EPOCH + Duration::from_secs((at / 1_000_000).min(YEAR_9999));
    humantime::format_rfc3339_seconds(moment).to_string().replace('T', " ").replace('Z', "")
}

impl<'a> Page<'a> {
    fn new(recording: &'a Recording, linked: bool) -> Page<'a> {
        let (from, to) = recording.span().unwrap_or_default();
        let (stages, executors) = (recording.stages(), tables::by_trouble(recording));
        Page {
            recording,
            stages,
            executors,
            whole: Window { from, to },
            palette: Palette::default(),
            linked,
        }
    }

    fn application(&self) -> Markup {
        if self.recording.span().is_none() {
            return html! { p { "Nothing has been recorded yet." } };
        }
        let findings = findings::of(self.recording, &self.stages);
        let (first, later) = findings.split_at(findings.len().min(FIRST_FINDINGS));
        let workers = self.recording.workers();
        let several = self.executors.len() > 1;
        let sum = match workers.len() as u64 {
            1 => "The whole run".to_owned(),
            count => format!("The whole run, summed over {}", counted(count, "executor")),
        };
        html! {
            p.quiet {
                (timestamp(self.whole.from)) " to " (timestamp(self.whole.to)) " UTC"
                @if several { " · " (counted(workers.len() as u64, "executor")) }
                " · Each step in a chart shows its fullest moment."
            }
            @for finding in first { (card(finding)) }
            @if findings.is_empty() {
                section.finding.note { h2 { "No task failed or spilled for lack of memory." } }
            }
            @if let Some(finding) = findings.first() { (self.close_up(finding)) }
            (self.pools(&sum, &workers))
            @if let [only] = workers[..] { (self.process("The whole run", only)) }
            @for finding in later.iter().take(FINDINGS) { (card(finding)) }
            @if later.len() > FINDINGS {
                p.quiet { (counted((later.len() - FINDINGS) as u64, "lesser finding")) " left out." }
            }
            (self.explanations(None))
            (tables::stages(&self.stages))
            (tables::holders(self.executors.iter().copied()))
            (tables::executors(&self.executors, self.linked))
            @if self.linked {
                form.any { label { "Executor " input name="executor" required; } " " button { "Show" } }
            } @else if several {
                @for (id, executor) in self.executors.iter().take(CHARTED_EXECUTORS) {
                    details { summary { "Executor " (id) } (self.charts(id, executor)) }
                }
            }
        }
    }

    fn executor(&self, id: &str) -> Markup {
        html! {
            p { a href="?" { "All executors" } }
            @if let Some(executor) = self.recording.executors.get(id) {
                (self.charts(id, executor))
                (self.explanations(Some(id)))
                (tables::holders([(id, executor)].into_iter()))
                (tables::executors(&[(id, executor)], false))
            } @else {
                p { "Nothing is known of executor " code { (id) } "." }
            }
        }
    }

    fn charts(&self, id: &str, executor: &Executor) -> Markup {
        let subject = format!("Executor {id}");
        html! { (self.pools(&subject, &[executor])) (self.process(&subject, executor)) }
    }

    /// The task that the gravest finding in a mode is about.
    fn culprit(&self, mode: Mode) -> Option<&Holder> {
        let (_, worst) = self.stages.iter().find(|(its_mode, _)| *its_mode == mode)?;
        (worst.failures > 0 || worst.spills > 0 || worst.short_tasks > 0)
            .then(|| &worst.culprit().holder)
    }

    /// A chart of the mode with the most execution memory, and one of the other if it mattered.
    fn pools(&self, subject: &str, executors: &[&Executor]) -> Markup {
        let mut modes = Mode::ALL.map(|mode| {
            let histories: Vec<_> =
                executors.iter().map(|it| &it.history.modes[mode as usize]).collect();
            let execution = histories.iter().map(|it| it.most(|it| it.execution)).max();
            let timeline =
                Timeline::of_pools(&histories, self.whole, self.culprit(mode), &self.palette);
            ((execution, timeline.most()), mode, timeline)
        });
        modes.sort_by_key(|(usage, ..)| std::cmp::Reverse(*usage));
        html! {
            @for (rank, (_, mode, timeline)) in modes.iter().enumerate() {
                @let negligible = if rank == 0 { 0 } else { timeline.ceiling.most() / 50 };
                @if timeline.most() > negligible || !timeline.lanes.is_empty() {
                    (chart::figure(&format!("{subject}: {mode} memory"), timeline))
                }
            }
        }
    }

    fn process(&self, subject: &str, executor: &Executor) -> Markup {
        let timeline = Timeline::of_process(executor.history.process.points(), self.whole);
        let caption = format!("{subject}: the process, as its container sees it");
        html! { @if !timeline.bands.is_empty() { (chart::figure(&caption, &timeline)) } }
    }

    /// The scene of a finding: its stage on the executor that ran the culprit, or the process that
    /// was too full. There is none if the charts of the whole run show the same.
    fn close_up(&self, finding: &Finding) -> Markup {
        let its_stage = |(mode, stage): &&(Mode, Stage)| {
            Some(*mode) == finding.mode && stage.id.is_some() && stage.id == finding.stage
        };
        let several = self.recording.workers().len() > 1;
        if finding.cause == findings::Cause::ContainerFull
            && let Some((id, executor)) = findings::fullest_executor(self.recording)
            && several
        {
            return self.process(&format!("Executor {id}"), executor);
        }
        let scene = self.stages.iter().find(its_stage).and_then(|(mode, stage)| {
            let id = stage.culprit().executor.as_deref()?;
            let history = &self.recording.executors.get(id)?.history.modes[*mode as usize];
            let margin = stage.ended.saturating_sub(stage.started) / 20;
            let window = Window {
                from: stage.started.saturating_sub(margin).max(self.whole.from),
                to: stage.ended.saturating_add(margin).min(self.whole.to),
            };
            let timeline = Timeline::of_pools(
                &[history],
                window,
                Some(&stage.culprit().holder),
                &self.palette,
            );
            let caption = format!("{} on executor {id}: {mode} memory", stage.name());
            (several || window.length() < self.whole.length() / 2)
                .then(|| chart::figure(&caption, &timeline))
        });
        scene.unwrap_or_default()
    }

    fn explanations(&self, executor: Option<&str>) -> Markup {
        let failures = self.stages.iter().filter_map(|(_, stage)| stage.first_failure.as_ref());
        let shown =
            failures.filter(|it| executor.is_none() || it.task.executor.as_deref() == executor);
        html! {
            @for (nth, failure) in shown.take(EXPLANATIONS).enumerate() {
                details open[nth == 0] {
                    summary { "At " (timestamp(failure.at)) " UTC: " (failure.task.holder) }
                    pre { (failure.explanation) }
                }
            }
        }
    }
}

fn card(finding: &Finding) -> Markup {
    let severity = match finding.severity {
        Severity::Failure => "failure",
        Severity::Warning => "warning",
        Severity::Note => "note",
    };
    html! {
        section.finding.(severity) {
            h2 { (finding.headline) }
            @if !finding.remedies.is_empty() {
                ul {
                    @for remedy in &finding.remedies {
                        li {
                            @if let Some((key, value)) = &remedy.setting {
                                "Set " code { (key) "=" (value) }
                            }
                            (remedy.words)
                        }
                    }
                }
            }
            p.quiet { (finding.evidence) }
        }
    }
}
