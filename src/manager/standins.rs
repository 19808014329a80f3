//! Temporary bodies, so that the bindings compile before the ledger has these calls.
#![allow(missing_docs)]

use std::time::Duration;

use super::{Manager, Progress, TaskSpill};
use crate::error::{CallbackResult, Result};
use crate::mode::Mode;

impl Manager {
    pub fn check_step_aside(&self, _task: i64) -> Result<()> {
        self.lock().map(drop)
    }

    pub fn mark_rerun(&self, _task: i64, _earlier: i64) -> Result<()> {
        self.lock().map(drop)
    }

    pub fn set_lending(&self, _mode: Mode, _lends: bool) -> Result<()> {
        self.lock().map(drop)
    }

    pub fn request_due(
        &self,
        mode: Mode,
        task: i64,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<Progress> {
        self.request_execution(mode, task, bytes, timeout)
    }

    pub fn set_loan_recaller(
        &self,
        _recaller: impl Fn(&Manager, TaskSpill) -> CallbackResult + Send + Sync + 'static,
    ) -> Result<()> {
        self.lock().map(drop)
    }
}
