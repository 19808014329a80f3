//! How much a consumer may take that spills when it is refused, and cannot be asked to.
//!
//! Such a *spiller* grows until it is refused. Left alone, the first would take all that its task
//! may have, and a consumer that cannot spill would then fail. Fixed equal parts prevent that, but
//! make a spiller spill while its neighbours' parts lie idle. So, of the bytes that the task's
//! other consumers leave *available* to the spillers:
//!
//! 1. Spillers take what they like, as long as an eighth stays free as a *reserve*.
//! 2. The reserve is for consumers that cannot spill, and for spillers below an equal part.
//! 3. One of several spillers stops once it and the consumers that cannot spill hold five eighths
//!    of what the task may have, though never below a third of what is available. A sort that ends
//!    without spilling keeps its bytes until they are read, and its reader needs at least as
//!    many again. The sorts that have yet to start must be able to run in the rest.
//!
//! Example: a task may have 800 bytes. One sort grows to 500, and a second to 200. A third starts,
//! and takes 50 from the reserve, since its part is 233. The first is refused at its next request,
//! and spills.
//!
//! A consumer that *makes do* never gives back what it has taken, so a later refusal cannot correct
//! an early grant. It is held to its part from the start.

/// One task's figures.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parts {
    /// How many more bytes the task may take.
    pub room: u64,
    /// What its spillers hold, with those that make do.
    pub spillers_held: u64,
    /// What its other consumers hold.
    pub others_held: u64,
}

impl Parts {
    /// How many more bytes any spiller may take. It only falls as bookings are added.
    #[inline]
    pub fn for_anyone(self) -> u64 {
        self.most_for_one().saturating_sub(self.spillers_held)
    }

    /// How many more bytes a spiller that holds `held` may take under the first two rules, if
    /// `holders` spillers hold bytes.
    pub fn for_spiller(self, held: u64, holders: u64) -> u64 {
        let pot = self.available() - self.available() / 8;
        let below_part = (pot / holders).saturating_sub(held);
        below_part.max(pot.saturating_sub(self.spillers_held)).min(self.room)
    }

    /// The most that one of several spillers may hold, under the third rule.
    #[inline]
    pub fn most_for_one(self) -> u64 {
        let five_eighths = ((u128::from(self.available() + self.others_held) * 5) >> 3) as u64;
        five_eighths.saturating_sub(self.others_held).max(self.available() / 3)
    }

    /// How many more bytes a consumer that makes do, and holds `held`, may take.
    ///
    /// Each of the task's `spillers`, idle or not, may yet come to make do beside it. Together they
    /// get half, because whatever reads their output tends to hold about as much as they do.
    pub fn for_making_do(self, held: u64, spillers: u64) -> u64 {
        (self.available() / 2 / spillers).saturating_sub(held).min(self.room)
    }

    #[inline]
    fn available(self) -> u64 {
        self.room + self.spillers_held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A task that may have 800 bytes.
    fn holding(spillers_held: u64, others_held: u64) -> Parts {
        Parts { room: 800 - spillers_held - others_held, spillers_held, others_held }
    }

    #[test]
    fn a_spiller_may_pass_its_part_while_the_reserve_stays_free() {
        assert_eq!(holding(500, 0).for_spiller(490, 2), 200);
        assert_eq!(holding(700, 0).for_spiller(490, 2), 0);
    }

    #[test]
    fn a_spiller_below_its_part_may_use_the_reserve() {
        assert_eq!(holding(700, 0).for_spiller(10, 2), 100);
        assert_eq!(holding(700, 0).for_spiller(320, 2), 30);
    }

    #[test]
    fn one_spiller_gets_less_the_more_is_held_that_cannot_be_spilled() {
        assert_eq!([0, 200, 500].map(|others| holding(0, others).most_for_one()), [500, 300, 100]);
        assert_eq!([299, 300].map(|held| holding(held, 200).for_anyone()), [1, 0]);
    }

    #[test]
    fn those_that_make_do_share_half_however_much_is_free() {
        assert_eq!(holding(30, 0).for_making_do(30, 4), 70);
        assert_eq!(holding(780, 0).for_making_do(30, 4), 20);
    }
}
