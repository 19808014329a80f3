//! What is asked of the system, and of the rest of the process: its JVM, and its `malloc`.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Instant;

/// Counting takes a millisecond or so for each GiB of heap. A count is reused for this many times
/// as long as it took.
const REUSE: u32 = 200;

/// The system's page size, which is 64 KiB on some ARM machines.
pub(crate) fn page_size() -> usize {
    // SAFETY: sysconf has no preconditions.
    static SIZE: LazyLock<usize> =
        LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as _);
    *SIZE
}

/// The bytes of the JVM's heap that are in memory, or 0 if they cannot be told from the rest.
///
/// The JVM's own figures would not do: it commits its heap long before it writes to it.
pub(super) fn resident_heap() -> u64 {
    static RANGE: OnceLock<Option<(usize, usize)>> = OnceLock::new();
    static LATEST: Mutex<Option<(u64, Instant)>> = Mutex::new(None);

    let Some((start, size)) = *RANGE.get_or_init(heap_range) else {
        return 0;
    };
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    if let Some((bytes, _)) = latest.filter(|(_, expiry)| now < *expiry) {
        return bytes;
    }
    let bytes = resident_bytes(start, size).unwrap_or(0);
    *latest = Some((bytes, now + now.elapsed() * REUSE));
    bytes
}

/// `None` if a part of the range is not mapped.
fn resident_bytes(start: usize, size: usize) -> Option<u64> {
    let mut pages = vec![0u8; 1 << 16];
    let (step, mut resident) = (pages.len() * page_size(), 0);
    for offset in (0..size).step_by(step) {
        let (address, length) = ((start + offset) as *mut c_void, step.min(size - offset));
        // SAFETY: mincore touches nothing in the range, and writes one byte for each of its pages.
        if unsafe { libc::mincore(address, length, pages.as_mut_ptr().cast()) } != 0 {
            return None;
        }
        resident += pages[..length / page_size()].iter().filter(|page| *page & 1 == 1).count();
    }
    Some((resident * page_size()) as u64)
}

/// The start and size of the addresses that HotSpot has reserved for its heap.
///
/// No Java API has them. They come from the table of its own fields that HotSpot exports for
/// debuggers and profilers.
fn heap_range() -> Option<(usize, usize)> {
    let offset = |class, field| hotspot_field(class, field, c"gHotSpotVMStructEntryOffsetOffset");
    let heap =
        hotspot_field(c"Universe", c"_collectedHeap", c"gHotSpotVMStructEntryAddressOffset")?;
    let reserved = offset(c"CollectedHeap", c"_reserved")?;
    let (start, words) = (offset(c"MemRegion", c"_start")?, offset(c"MemRegion", c"_word_size")?);
    // SAFETY: the table says where these fields are, and HotSpot never frees its heap's object.
    unsafe {
        let range = Some(word_at(heap)).filter(|heap| *heap != 0)? + reserved;
        Some((word_at(range + start), word_at(range + words) * size_of::<usize>()))
    }
}

/// One column of a field's row in HotSpot's table.
fn hotspot_field(class: &CStr, field: &CStr, column: &CStr) -> Option<usize> {
    let exported = |name: &CStr| {
        // SAFETY: each of these symbols is one word, and HotSpot is never unloaded.
        unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).cast::<usize>().as_ref().copied() }
    };
    let mut row = exported(c"gHotSpotVMStructs")?;
    let class_column = exported(c"gHotSpotVMStructEntryTypeNameOffset")?;
    let field_column = exported(c"gHotSpotVMStructEntryFieldNameOffset")?;
    let (column, stride) = (exported(column)?, exported(c"gHotSpotVMStructEntryArrayStride")?);
    // SAFETY: the table's last row has no names, and every other has two C strings.
    unsafe {
        let name_at = |address| CStr::from_ptr(word_at(address) as *const c_char);
        while word_at(row + class_column) != 0 {
            if name_at(row + class_column) == class && name_at(row + field_column) == field {
                return Some(word_at(row + column));
            }
            row += stride;
        }
    }
    None
}

/// # Safety
/// A word can be read at `address`.
unsafe fn word_at(address: usize) -> usize {
    // SAFETY: the caller vouches for it.
    unsafe { (address as *const usize).read() }
}

/// Has glibc's `malloc` give its free pages back to the system. Other allocators do so by themselves.
pub(super) fn trim_malloc() {
    // SAFETY: it changes nothing that is allocated.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0)
    };
}
