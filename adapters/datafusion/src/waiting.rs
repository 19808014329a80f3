//! Waiting for memory that a query cannot do without.
//!
//! The ledger waits for other tasks, and for consumers that spill. It refuses at once if the bytes
//! are with the task's own consumers that cannot spill. But a query's partitions run side by side,
//! so those bytes may well come back: another partition's join ends, or a sort's merge has written
//! its run. DataFusion does not tell which will, so a request waits while their holdings change.

use std::thread;
use std::time::{Duration, Instant};

use memledger::Grant;

use crate::denial::{Answer, Denial};
use crate::ledger::Account;

/// Polling spares `shrink` the cost of waking anyone.
const POLL: Duration = Duration::from_millis(10);
/// A running operator books or releases bytes for nearly every batch. After this long without,
/// the others are taken to be waiting for the one that asks.
const STANDSTILL: Duration = Duration::from_millis(500);

/// Asks for `bytes` for `limit` at most. `others_hold` is what the query's other consumers hold.
pub(crate) fn acquire(
    account: &Account,
    bytes: u64,
    limit: Duration,
    others_hold: impl Fn() -> u64,
) -> Answer {
    let start = Instant::now();
    loop {
        // Read before asking, so that a release just after the refusal counts as a change.
        let held = others_hold();
        let answer = account.acquire(bytes, Grant::Required, limit.saturating_sub(start.elapsed()));
        // Other queries may be waiting for this one's memory. If it fails, they must outlast it.
        let left = (limit / 2).saturating_sub(start.elapsed());
        let may_come_back = held > 0 && matches!(answer, Err(Denial::Refused(_)));
        if !may_come_back || !happens_within(left.min(STANDSTILL), || others_hold() != held) {
            return answer;
        }
    }
}

fn happens_within(limit: Duration, has_happened: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < limit {
        thread::sleep(POLL);
        if has_happened() {
            return true;
        }
    }
    false
}
