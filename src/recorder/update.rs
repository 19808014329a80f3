//! Reads an update, which comes from another process and may be anything.
//!
//! It ends up no larger than a manager's own could be: long texts are cut, and long lists refused.
//! Its figures stay as they are, so whatever reads them must not overflow, nor count up to one.

use std::sync::Arc;

use super::failure::shorten_explanation;
use super::history::{HOLDERS, History, Holding, ModeHistory, SAMPLES, marks_for};
use super::holder::Holder;
use super::labels::shorten;
use super::stage::{LIMIT_NAMES, STAGES, Stage, Task};
use crate::error::{Error, Result};

/// The largest update that [`Recording::merge`](super::Recording::merge) accepts. A manager's own
/// are far smaller.
pub const MAX_UPDATE_BYTES: usize = 64 << 20;

/// The most stages that an update may show as running in one mode.
const RUNNING_STAGES: usize = 1 << 14;

pub(super) fn read(executor: &str, update: &str) -> Result<History> {
    Error::check_limit("an update's bytes", update.len() as u64, MAX_UPDATE_BYTES as u64)?;
    // The parser's error quotes a value that it cannot use, however long that is.
    let parsed = serde_json::from_str(update).map_err(|error| error.to_string());
    parsed.and_then(bounded).map_err(|why| {
        let (executor, why) = (shorten(executor), shorten(&why));
        Error::InvalidArgument(format!("executor {executor:?} sent no recording: {why}"))
    })
}

fn bounded(mut history: History) -> Result<History, String> {
    check_length("samples of the process", history.process.points().len(), SAMPLES)?;
    history.modes.iter_mut().try_for_each(bound_mode)?;
    Ok(history)
}

fn bound_mode(mode: &mut ModeHistory) -> Result<(), String> {
    let ModeHistory { samples, marks, largest, ended, running } = mode;
    check_length("samples", samples.points().len(), SAMPLES)?;
    samples.points_mut().iter_mut().try_for_each(|sample| bound_holdings(&mut sample.holdings))?;
    for marks in marks {
        check_length("marks of one kind", marks.points().len(), marks_for(SAMPLES))?;
        marks.points_mut().iter_mut().filter_map(|it| it.holder.as_mut()).for_each(cut_holder);
    }
    bound_holdings(largest)?;
    check_length("ended stages", ended.len(), STAGES)?;
    check_length("running stages", running.len(), RUNNING_STAGES)?;
    ended.iter_mut().chain(running.iter_mut()).try_for_each(bound_stage)
}

fn bound_holdings(holdings: &mut [Holding]) -> Result<(), String> {
    check_length("holders in a list", holdings.len(), HOLDERS)?;
    holdings.iter_mut().for_each(|holding| cut_holder(&mut holding.holder));
    Ok(())
}

/// A stage's two tables add up over all updates, so only a fixed set of keys keeps them small.
fn bound_stage(stage: &mut Stage) -> Result<(), String> {
    if let Some(name) = stage.limits.keys().find(|name| !LIMIT_NAMES.contains(&&***name)) {
        return Err(format!("no limit is called {:?}", shorten(name)));
    }
    if let Some(need) = stage.needs.unrounded() {
        return Err(format!("the need {need} is not rounded"));
    }
    cut(&mut stage.description);
    cut_task(&mut stage.largest);
    if let Some(failure) = &mut stage.first_failure {
        cut_task(&mut failure.task);
        failure.explanation = shorten_explanation(&failure.explanation);
    }
    Ok(())
}

/// Its executor is not read, but filled in.
fn cut_task(task: &mut Task) {
    cut_holder(&mut task.holder);
    cut(&mut task.owner);
}

fn cut_holder(holder: &mut Holder) {
    cut(&mut holder.name);
}

fn cut(text: &mut Option<Arc<str>>) {
    *text = text.as_deref().map(shorten);
}

fn check_length(what: &str, length: usize, most: usize) -> Result<(), String> {
    if length > most {
        return Err(format!("it has {length} {what}; expected {most} at most"));
    }
    Ok(())
}
