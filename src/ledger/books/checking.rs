//! Adds the books up again. Debug builds do so whenever the manager's lock is left.

use super::task::Spillers;
use super::{Books, HoldingIndex, OWNERS, Spills};
use crate::mode::Mode;

/// Checking visits every task and account, so larger books are not checked.
const MOST_RECORDS: usize = 200;

/// Panics if a sum or a count is wrong.
pub(crate) fn check_sums(books: &Books, mode: Mode) {
    if books.tasks.len() + books.accounts.len() > MOST_RECORDS {
        return;
    }
    let totals = &books[mode];
    let (mut booked, mut found, mut spillers_held, mut holding_accounts) = (0, 0, 0, 0);
    for &task in books.by_id.values().chain([&OWNERS]) {
        let at = HoldingIndex { task, mode };
        let (mut in_accounts, mut leased, mut spillers) = (0, 0, Spillers::default());
        for account in books.accounts_of(at) {
            in_accounts += account.booked;
            holding_accounts += usize::from(account.booked > 0);
            if let Some(lease) = account.lease {
                assert_eq!(account.booked, lease.top(), "a lease is booked at its top");
                leased += lease.width();
            }
            if account.spills == Spills::WhenRefused {
                spillers.count += 1;
                spillers.holding += u32::from(account.booked > 0);
                spillers.held += account.booked;
            }
        }
        let holding = &books[at];
        assert_eq!(holding.booked, in_accounts + holding.found, "a task's bytes are its accounts'");
        assert_eq!((holding.spillers, holding.leased), (spillers, leased));
        match holding.active.map(|place| place as usize) {
            Some(place) => {
                assert_eq!(
                    (totals.active[place], totals.active_booked[place]),
                    (task, holding.booked)
                );
            }
            None => assert!(holding.booked == 0 || task == OWNERS, "a task with bytes is active"),
        }
        booked += holding.booked;
        found += holding.found;
        spillers_held += spillers.held;
    }
    let pools = &totals.pools;
    assert_eq!((booked, found), (pools.execution_used(), totals.found));
    assert_eq!((spillers_held, holding_accounts), (totals.spillers_held, totals.holding_accounts));
    assert_eq!(books[HoldingIndex { task: OWNERS, mode }].booked, pools.owners_used());
    assert!(pools.storage_used() <= pools.storage_size(), "storage fits its pool");
}
