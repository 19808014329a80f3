//! Ties an unfinished request to its account and its task, either of which may be gone whenever
//! the manager's lock has been left.

use crate::error::Result;
use crate::ledger::books::{AccountId, AccountIndex, AccountRef, Books, HoldingIndex, TaskRef};
use crate::ledger::tasks::closed;
use crate::mode::Mode;

#[derive(Clone, Copy)]
pub(crate) struct Requester {
    id: AccountId,
    account: AccountRef,
    task: TaskRef,
    pub mode: Mode,
}

impl Requester {
    /// Counts a request with the account's task, which then stays in the table and gets no lease.
    #[inline]
    pub(super) fn register(books: &mut Books, id: AccountId, index: AccountIndex) -> Requester {
        let at = books[index].at();
        books[at].requests += 1;
        Requester {
            id,
            account: books.reference(index),
            task: books.task_ref(at.task),
            mode: at.mode,
        }
    }

    /// Ends the count, and returns the request's found bytes, unless its task's end has.
    pub(super) fn unregister(&self, books: &mut Books, found: u64) {
        if let Some(at) = self.holding(books) {
            books[at].requests -= 1;
            books.remove_found(at, found);
        }
    }

    #[inline]
    pub(super) fn holding(&self, books: &Books) -> Option<HoldingIndex> {
        books.follow_task(self.task).map(|task| HoldingIndex { task, mode: self.mode })
    }

    /// The request's account, or why the request is cancelled.
    #[inline]
    pub(super) fn account(&self, books: &Books) -> Result<AccountIndex> {
        match (self.holding(books), self.id) {
            (None, AccountId::Consumer(task, _)) => Err(closed(AccountId::Direct(task))),
            (None, id) => Err(closed(id)),
            (Some(_), id) => books.follow(self.account).ok_or_else(|| closed(id)),
        }
    }
}
