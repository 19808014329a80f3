//! One task's off-heap memory, reached through the function table of whichever copy keeps it.

use std::ffi::{CStr, CString, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use datafusion_common::{DataFusionError, Result, exec_datafusion_err};
use memledger::c::{self, MM_API_VERSION, MM_OFF_HEAP, MM_OK, MM_REFUSED, MM_TIMED_OUT};
use memledger::c::{mm_api, mm_grant, mm_handle, mm_status};
use memledger::{Consumer, Manager, Mode};

use crate::MemledgerPool;

enum Host {
    Own(Manager),
    Attached(mm_handle),
}

pub(crate) struct Ledger {
    api: &'static mm_api,
    host: Host,
    pub task: i64,
}

impl MemledgerPool {
    /// A pool for `task` in a ledger that another copy of the library keeps, such as a JVM's.
    ///
    /// `table` is Java's `MemoryManager.functionTable()` or C's `mm_get_api`, and `manager` is the
    /// manager's handle. A table that is null or too old, or a handle that is not its own, is an error.
    ///
    /// # Safety
    ///
    /// `table` is null or came from one of those two functions in this process.
    pub unsafe fn attach(table: *const c_void, manager: u64, task: i64) -> Result<MemledgerPool> {
        // SAFETY: every version of the table starts with its number.
        let api = match unsafe { table.cast::<u32>().as_ref() } {
            // SAFETY: it has all of our members, and the library is never unloaded.
            Some(MM_API_VERSION..) => unsafe { &*table.cast::<mm_api>() },
            Some(version) => Err(exec_datafusion_err!(
                "memledger's function table has version {version}; expected {MM_API_VERSION} or later"
            ))?,
            None => Err(exec_datafusion_err!("memledger's function table is null"))?,
        };
        let host = Host::Attached(manager);
        let ledger = Ledger { api, host, task };
        ledger.share()?;
        Ok(MemledgerPool::on(ledger))
    }
}

impl Ledger {
    pub fn own(manager: Manager, task: i64) -> Ledger {
        let api = c::mm_get_api(MM_API_VERSION).expect("this copy has its own version");
        let host = Host::Own(manager);
        Ledger { api, host, task }
    }

    /// The most that the task could hold now.
    pub fn share(&self) -> Result<usize> {
        match &self.host {
            Host::Own(manager) => {
                let share = manager.task_share(Mode::OffHeap, self.task);
                Ok(share.map_err(external)? as usize)
            }
            Host::Attached(manager) => {
                self.size(|out| (self.api.mm_task_share)(*manager, MM_OFF_HEAP, self.task, out))
            }
        }
    }

    pub fn new_consumer(&self, name: &str) -> Result<mm_handle> {
        match &self.host {
            Host::Own(manager) => Consumer::new(manager, Mode::OffHeap, self.task, name)
                .and_then(c::consumer_into_handle)
                .map_err(external),
            Host::Attached(manager) => {
                let name = CString::new(name).map_err(external)?;
                let (new, name) = (self.api.mm_consumer_new, name.as_ptr());
                // SAFETY: `name` is a C string that outlives the call, and there is no callback.
                self.output(|out| unsafe {
                    new(*manager, MM_OFF_HEAP, self.task, name, None, null_mut(), None, out)
                })
            }
        }
    }

    pub fn free_consumer(&self, consumer: mm_handle) {
        (self.api.mm_consumer_free)(consumer);
    }

    #[inline]
    pub fn acquire(
        &self,
        consumer: mm_handle,
        bytes: usize,
        grant: mm_grant,
        ms: i64,
    ) -> Result<()> {
        let granted = Some(&mut MaybeUninit::uninit());
        self.check((self.api.mm_consumer_acquire)(consumer, signed(bytes), grant, ms, granted))
    }

    /// This falls short only after the task's or the manager's end, which has released the bytes.
    #[inline]
    pub fn release(&self, consumer: mm_handle, bytes: usize) {
        (self.api.mm_consumer_release)(consumer, signed(bytes));
    }

    /// A consumer of a closed manager holds nothing.
    pub fn usage(&self, consumer: mm_handle) -> usize {
        (self.size(|out| (self.api.mm_consumer_usage)(consumer, out))).unwrap_or(0)
    }

    /// The largest holders in the whole ledger, as its explanations list them.
    pub fn holders(&self) -> Result<String> {
        match &self.host {
            Host::Own(manager) => Ok(manager.holders(Mode::OffHeap).map_err(external)?.to_string()),
            Host::Attached(manager) => {
                let text = self.output(|out| (self.api.mm_holders)(*manager, MM_OFF_HEAP, out))?;
                // SAFETY: it is a C string that lasts until this thread asks for another.
                Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
            }
        }
    }

    fn size(&self, call: impl FnOnce(Option<&mut MaybeUninit<i64>>) -> mm_status) -> Result<usize> {
        Ok(self.output(call)? as usize)
    }

    fn output<T>(&self, call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> mm_status) -> Result<T> {
        let mut out = MaybeUninit::uninit();
        self.check(call(Some(&mut out)))?;
        // SAFETY: a call that answers MM_OK has written its output.
        Ok(unsafe { out.assume_init() })
    }

    #[inline]
    fn check(&self, status: mm_status) -> Result<()> {
        match status {
            MM_OK => Ok(()),
            _ => Err(self.last_error(status)),
        }
    }

    #[cold]
    fn last_error(&self, status: mm_status) -> DataFusionError {
        // SAFETY: it is a C string that lasts until this thread's next failure.
        let text = unsafe { CStr::from_ptr((self.api.mm_last_error)()) }.to_string_lossy();
        match status {
            // Operators spill on this variant alone.
            MM_REFUSED | MM_TIMED_OUT => DataFusionError::ResourcesExhausted(text.into_owned()),
            _ => exec_datafusion_err!("memledger: {text}"),
        }
    }
}

/// No pool is larger than `i64::MAX`, so the answer stays the same.
#[inline]
fn signed(bytes: usize) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
