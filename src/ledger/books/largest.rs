//! Finds the largest holders without visiting every account.
//!
//! Each shortfall names the five largest holders of its moment, and a task at its share falls
//! short on every call. So a few *candidates* are remembered, with a *threshold* that no other
//! account is above. If five candidates still reach the threshold, they are the answer. Only if
//! they do not, or if too many accounts have grown past it, are all accounts visited again.

use std::cmp::Reverse;

use super::account::{Account, AccountIndex, Spills};
use crate::report::{Explanation, Holder, Holders};

const LISTED: usize = Explanation::LISTED;
const CHOSEN: usize = LISTED + 1;
const MOST_CANDIDATES: usize = 16;

pub(super) struct Largest {
    /// Each with its booking when it was last listed, largest first.
    candidates: Vec<(u64, AccountIndex)>,
    /// `u64::MAX` while the candidates are out of date, which makes growth cost one comparison.
    threshold: u64,
}

impl Default for Largest {
    fn default() -> Largest {
        Largest { candidates: Vec::new(), threshold: u64::MAX }
    }
}

impl Largest {
    #[inline]
    pub fn note_change(&mut self, index: AccountIndex, booked: u64) {
        if booked > self.threshold && self.candidates.iter().all(|(_, it)| *it != index) {
            self.candidates.push((booked, index));
            if self.candidates.len() > MOST_CANDIDATES {
                self.candidates.clear();
                self.threshold = u64::MAX;
            }
        }
    }

    pub fn forget(&mut self, index: AccountIndex) {
        self.candidates.retain(|(_, it)| *it != index);
    }

    /// Rewrites the list in `holders`. It keeps a name that is still in its place, because copying
    /// one takes two atomic operations.
    pub fn list<'a>(
        &mut self,
        all: impl Iterator<Item = AccountIndex>,
        account: impl Fn(AccountIndex) -> &'a Account,
        holders: &mut Holders,
    ) {
        for (booked, index) in &mut self.candidates {
            *booked = account(*index).booked;
        }
        if !self.candidates.is_sorted_by_key(|(booked, _)| Reverse(*booked)) {
            self.candidates.sort_by_key(|(booked, _)| Reverse(*booked));
        }
        if self.candidates.get(LISTED - 1).map_or(0, |(booked, _)| *booked) < self.threshold {
            self.choose(all.map(|index| (account(index).booked(), index)));
        }

        let listed = self.candidates.iter().take(LISTED).take_while(|(booked, _)| *booked > 0);
        let list = &mut holders.largest;
        list.truncate(listed.clone().count());
        for (place, &(bytes, index)) in listed.enumerate() {
            let Account { who, peak, spills, .. } = account(index);
            let (peak, can_spill) = (*peak, *spills != Spills::Never);
            match list.get_mut(place) {
                Some(it) if it.who.is_copy_of(who) => {
                    (it.bytes, it.peak, it.can_spill) = (bytes, peak, can_spill);
                }
                Some(it) => *it = Holder { who: who.clone(), bytes, peak, can_spill },
                None => list.push(Holder { who: who.clone(), bytes, peak, can_spill }),
            }
        }
    }

    #[cold]
    fn choose(&mut self, all: impl Iterator<Item = (u64, AccountIndex)>) {
        self.candidates.clear();
        self.threshold = 0;
        for (booked, index) in all {
            if booked > self.threshold {
                let place = self.candidates.partition_point(|(larger, _)| *larger >= booked);
                self.candidates.insert(place, (booked, index));
                if self.candidates.len() > CHOSEN {
                    self.threshold = self.candidates.pop().map_or(0, |(booked, _)| booked);
                }
            }
        }
    }
}
