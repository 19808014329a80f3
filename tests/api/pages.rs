use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};

use memledger::{Consumer, Error, Pool};

use crate::support::*;

#[test]
fn a_page_is_aligned_booked_and_exactly_its_size() {
    let manager = manager();
    let sort = holder(&manager, 1, "sort", 0);
    let mut pages: Vec<_> =
        (1..=40).map(|bytes| sort.allocate_page(bytes, None).unwrap()).collect();
    for (page, bytes) in pages.iter_mut().zip(1..) {
        page.as_uninit_mut().fill(MaybeUninit::new(1));
        assert_eq!((page.as_ptr().addr() % 64, page.size()), (0, bytes));
    }
    assert!(matches!(sort.allocate_page(381, None), Err(Error::Refused(_))));
    assert_eq!(sort.usage().unwrap(), 820);
    drop(pages);
    assert_eq!(sort.usage().unwrap(), 0);
}

#[test]
fn a_page_makes_others_spill_their_pages() {
    let (manager, pages) = (manager(), Arc::new(Mutex::new(Vec::new())));
    let held = pages.clone();
    let sort = Consumer::with_spill(&manager, OFF, 1, "sort", move |_, _| {
        held.lock().unwrap().pop();
        Ok(())
    });
    let sort = sort.unwrap();
    *pages.lock().unwrap() = (0..4).map(|_| sort.allocate_page(300, None).unwrap()).collect();
    holder(&manager, 1, "join", 0).allocate_page(500, None).unwrap();
    assert_eq!(pages.lock().unwrap().len(), 2);
}

#[test]
fn the_booking_is_undone_if_the_allocator_fails() {
    let manager = manager_with("spark.memory.offHeap.size 4096p");
    let sort = holder(&manager, 1, "sort", 0);
    assert!(matches!(sort.allocate_page(1 << 60, None), Err(Error::OutOfMemory(_))));
    assert_eq!(used(&manager, Pool::Execution), 0);
}

#[test]
fn a_tasks_end_reports_its_pages_and_they_release_nothing_later() {
    let manager = manager();
    let sort = holder(&manager, 1, "sort", 0);
    let pages = [100, 200].map(|bytes| sort.allocate_page(bytes, None).unwrap());
    let report = manager.release_task(1).unwrap();
    assert_eq!((report.freed, report.leaks[0].pages), (300, 2));
    take(&manager, 1, 50);
    drop(pages);
    assert_eq!(used(&manager, Pool::Execution), 50);
}
