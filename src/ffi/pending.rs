//! A request that waits in Java, as its handle keeps it.

use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use crate::{ConsumerRef, Request};

pub(super) type SharedRequest = Arc<Mutex<Pending>>;

pub(super) struct Pending {
    pub request: Request,
    pub purpose: Purpose,
    pub waker: Option<Waker>,
}

/// What Java gets for the bytes, once they are granted.
#[derive(Clone)]
pub(super) enum Purpose {
    /// Their count.
    Bytes,
    /// Their count, or 0 for a refusal.
    BytesUnlessRefused,
    /// 1, or 0 for a refusal.
    Whether,
    /// The handle of a page of this consumer.
    Page(ConsumerRef),
}
