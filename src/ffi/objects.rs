//! What both boundaries do to give an object its handle, and to take it away.

use std::sync::Arc;

pub(super) use super::recent::{consumer, manager, store};
use super::{handles, hosted};
use crate::error::{Error, Result};
use crate::hook::End;
use crate::{Config, Consumer, ConsumerRef, Id, Manager, Page, Store, Unroll};

pub(super) type SharedUnroll = Arc<parking_lot::Mutex<Unroll>>;

pub(super) fn add_manager(config: Config) -> Result<u64> {
    let manager = Manager::new(config);
    handles::insert(manager.id(), manager)
}

/// This and the other frees return the ends of the object's callbacks.
pub(super) fn free_manager(handle: u64) -> Result<Vec<End>> {
    let manager = handles::remove::<Manager>(handle)?;
    hosted::remove(handle);
    Ok(manager.close_for_ends().to_vec())
}

pub(super) fn add_consumer(consumer: Consumer) -> Result<u64> {
    handles::insert(consumer.id(), consumer)
}

pub(super) fn free_consumer(handle: u64) -> Result<End> {
    let end = handles::with(handle, Consumer::begin_freeing)?;
    handles::remove::<Consumer>(handle).map(|_| end)
}

/// The handle of a consumer, or 0 for none.
pub(super) fn consumer_handle(id: Option<Id>) -> u64 {
    id.map_or(0, handles::encode::<Consumer>)
}

pub(super) fn add_store(store: Store) -> Result<u64> {
    handles::insert(Id::next(), store)
}

pub(super) fn free_store(handle: u64) -> Result<End> {
    Ok(handles::remove::<Store>(handle)?.close_for_end())
}

/// What frees a page's memory, if its own free does not come first.
#[derive(Clone, Copy)]
pub(super) enum PageEnd {
    WithConsumer,
    OwnFree,
}

/// Allocates `bytes` that `consumer` has just been granted. Returns the page's handle and address.
pub(super) fn add_page(consumer: &ConsumerRef, bytes: u64, end: PageEnd) -> Result<(u64, *mut u8)> {
    fn free_page(page: Id) {
        // Its user may be freeing it too.
        drop(handles::remove::<Arc<Page>>(handles::encode::<Arc<Page>>(page)));
    }
    let page = Arc::new(Page::from_booking(consumer.clone(), bytes)?);
    // The handle comes first, so that a consumer that is freed in between finds it or refuses the page.
    let handle = handles::insert(page.id(), page.clone())?;
    let on_consumers_free = match end {
        PageEnd::WithConsumer => free_page,
        PageEnd::OwnFree => |_| {},
    };
    page.register(on_consumers_free).inspect_err(|_| free_page(page.id()))?;
    Ok((handle, page.as_ptr()))
}

pub(super) fn add_unroll(unroll: Unroll) -> Result<u64> {
    handles::insert(Id::next(), Arc::new(parking_lot::Mutex::new(unroll)))
}

/// Waiting for the unroll could be for ever: its own eviction's callback may be the caller.
pub(super) fn with_unroll<T>(
    handle: u64,
    action: impl FnOnce(&mut Unroll) -> Result<T>,
) -> Result<T> {
    let unroll: SharedUnroll = handles::get(handle)?;
    let busy = || Error::InvalidArgument("another call is using this unroll".to_owned());
    action(&mut *unroll.try_lock().ok_or_else(busy)?)
}
