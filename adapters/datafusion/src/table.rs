//! A manager that another copy of the library keeps, reached through that copy's function table.

use std::ffi::{CStr, CString, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::Duration;

use datafusion_common::{Result, exec_datafusion_err};
use memledger::c::{self, MM_API_VERSION, MM_OFF_HEAP, mm_api, mm_handle, mm_status};
use memledger::{Grant, Trait};

use crate::denial::{Answer, Denial, external};

#[derive(Clone, Copy)]
pub(crate) struct Table {
    api: &'static mm_api,
    manager: mm_handle,
}

impl Table {
    /// # Safety
    ///
    /// `table` is null or came from `mm_get_api` in this process.
    pub unsafe fn new(table: *const c_void, manager: mm_handle) -> Result<Table> {
        // SAFETY: every version of the table starts with its number.
        let api = match unsafe { table.cast::<u32>().as_ref() } {
            // SAFETY: it has all of our members, and the library is never unloaded.
            Some(MM_API_VERSION..) => unsafe { &*table.cast::<mm_api>() },
            Some(version) => Err(exec_datafusion_err!(
                "memledger's function table has version {version}; expected {MM_API_VERSION} or later"
            ))?,
            None => Err(exec_datafusion_err!("memledger's function table is null"))?,
        };
        Ok(Table { api, manager })
    }

    pub fn share(&self, task: i64) -> Result<u64> {
        let share = |out: Out<i64>| (self.api.mm_task_share)(self.manager, MM_OFF_HEAP, task, out);
        Ok(self.output(share)? as u64)
    }

    pub fn set_limit(&self, task: i64, bytes: Option<u64>) -> Result<()> {
        let bytes = bytes.map_or(-1, signed);
        Ok(self.check((self.api.mm_set_task_limit)(self.manager, MM_OFF_HEAP, task, bytes))?)
    }

    pub fn open(&self, task: i64, name: &str) -> Result<mm_handle> {
        let name = CString::new(name).map_err(external)?;
        let (new, name) = (self.api.mm_consumer_new, name.as_ptr());
        // SAFETY: `name` is a C string that outlives the call, and there is no callback.
        self.output(|out| unsafe {
            new(self.manager, MM_OFF_HEAP, task, name, None, null_mut(), None, out)
        })
    }

    pub fn declare(&self, consumer: mm_handle, declared: Trait) -> Result<()> {
        let declared = match declared {
            Trait::MakesDo => c::MM_MAKES_DO,
            _ => c::MM_SPILLS_WHEN_REFUSED,
        };
        Ok(self.check((self.api.mm_consumer_declare)(consumer, declared))?)
    }

    #[inline]
    pub fn acquire(&self, consumer: mm_handle, bytes: u64, grant: Grant, wait: Duration) -> Answer {
        let grant = match grant {
            Grant::Force => c::MM_FORCE,
            Grant::Required => c::MM_REQUIRED,
            _ => c::MM_WHOLE,
        };
        let (millis, granted) = (signed(wait.as_millis()), Some(&mut MaybeUninit::uninit()));
        self.check((self.api.mm_consumer_acquire)(consumer, signed(bytes), grant, millis, granted))
    }

    #[inline]
    pub fn release(&self, consumer: mm_handle, bytes: u64) {
        (self.api.mm_consumer_release)(consumer, signed(bytes));
    }

    pub fn usage(&self, consumer: mm_handle) -> Result<u64> {
        Ok(self.output(|out| (self.api.mm_consumer_usage)(consumer, out))? as u64)
    }

    pub fn peak(&self, consumer: mm_handle) -> Result<u64> {
        Ok(self.output(|out| (self.api.mm_consumer_peak)(consumer, out))? as u64)
    }

    pub fn free(&self, consumer: mm_handle) {
        (self.api.mm_consumer_free)(consumer);
    }

    fn output<T>(&self, call: impl FnOnce(Out<T>) -> mm_status) -> Result<T> {
        let mut out = MaybeUninit::uninit();
        self.check(call(Some(&mut out)))?;
        // SAFETY: a call that answers MM_OK has written its output.
        Ok(unsafe { out.assume_init() })
    }

    #[inline]
    fn check(&self, status: mm_status) -> Answer {
        match status {
            c::MM_OK => Ok(()),
            _ => Err(self.denial(status)),
        }
    }

    #[cold]
    fn denial(&self, status: mm_status) -> Denial {
        // SAFETY: it is a C string that lasts until this thread's next failure.
        let text = unsafe { CStr::from_ptr((self.api.mm_last_error)()) }.to_string_lossy();
        match status {
            c::MM_REFUSED => Denial::Refused(text.into_owned()),
            c::MM_STEP_ASIDE => Denial::SteppedAside(text.into_owned()),
            c::MM_TIMED_OUT => Denial::TimedOut(text.into_owned()),
            _ => Denial::Failed(exec_datafusion_err!("memledger: {text}")),
        }
    }
}

type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// No pool is larger than `i64::MAX` bytes, and no wait longer, so the answer stays the same.
#[inline]
fn signed(amount: impl TryInto<i64>) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}
