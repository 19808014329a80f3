//! `bounds` and `needed`, with numbers alone.

use fastrand::Rng;

use super::*;
use crate::config::Layout;
use crate::mode::Policy;
use crate::report::Limit;

/// A task that holds `held`, beside `others`, in an execution pool of `total` bytes and 4 slots.
fn view(total: u64, held: u64, others: &[u64]) -> View<'static> {
    let layout = Layout { storage: 0, execution: total, unroll_limit: 0 };
    let mut pools = Pools::new(Policy::Unified, layout);
    pools.book_execution(held + others.iter().sum::<u64>(), false);
    View {
        pools,
        claims: Claims::default(),
        has_evictor: false,
        tasks: 1 + others.len() as u64,
        slots: 4,
        is_task: true,
        held,
        limit: None,
        lending: None,
        lent: 0,
        kept: Kept::default(),
        spiller: None,
        hoped_for: 0,
    }
}

fn lending(total: u64, held: u64, others: &[u64], typical_need: u64) -> View<'_> {
    let lending = Some(Lending { typical_need, peers: [others, &[]] });
    View { lending, ..view(total, held, others) }
}

fn up_to(reach: Reach, most: u64) -> Ask {
    Ask { reach, least: 0, most }
}

fn exactly(reach: Reach, bytes: u64) -> Ask {
    Ask { reach, least: bytes, most: bytes }
}

fn room(view: &View<'_>, reach: Reach) -> u64 {
    bounds(view, &up_to(reach, u64::MAX)).room()
}

#[test]
fn without_lending_a_task_gets_the_rest_of_its_share() {
    let view = view(800, 66, &[20, 20]);
    let bounds = bounds(&view, &up_to(Reach::Ordinary, 300));
    assert_eq!((bounds.room(), bounds.waits()), (200, false));
    assert_eq!(bounds.binding(), Limit::TaskShare { held: 66, share: 266, shared: 800, tasks: 3 });
}

#[test]
fn a_loan_leaves_each_other_slot_from_half_of_an_equal_part_to_a_whole_one() {
    let lent = |need| room(&lending(800, 0, &[20, 20], need), Reach::Ordinary);
    assert_eq!([0, 100, 150, 200, 800].map(lent), [500, 500, 350, 266, 266]);
}

#[test]
fn what_a_peer_holds_past_its_part_covers_no_other_slot() {
    assert_eq!(room(&lending(800, 0, &[200, 20], 0), Reach::Ordinary), 400);
}

#[test]
fn a_request_waits_only_below_its_floor() {
    let waits = |held, other| {
        let view = view(800, held, &[other]);
        let bounds = bounds(&view, &up_to(Reach::Ordinary, 300));
        (bounds.room(), bounds.awaited(), bounds.waits(), bounds.lacks())
    };
    assert_eq!(waits(50, 601), (149, 150, true, 1));
    assert_eq!(waits(50, 600), (150, 150, false, 0));
    assert_eq!(waits(200, 600), (0, 0, false, 0));
}

#[test]
fn a_request_waits_for_no_more_than_it_asks_or_its_limit_allows() {
    let full = view(800, 0, &[800]);
    assert_eq!(bounds(&full, &up_to(Reach::Ordinary, 30)).awaited(), 30);
    assert_eq!(
        bounds(&View { limit: Some(10), ..full }, &up_to(Reach::Ordinary, 30)).awaited(),
        10
    );
}

#[test]
fn what_is_due_counts_lent_bytes_as_free_up_to_the_share() {
    let awaited = |lent, ask| bounds(&View { lent, ..view(800, 200, &[600]) }, &ask).awaited();
    assert_eq!([0, 50, 200].map(|lent| awaited(lent, up_to(Reach::Due, 300))), [0, 50, 200]);
    assert_eq!([200, 201].map(|bytes| awaited(200, exactly(Reach::Due, bytes))), [200, 0]);
    assert_eq!(awaited(200, up_to(Reach::Ordinary, 300)), 0);
}

#[test]
fn a_wait_for_lent_bytes_is_not_one_that_spark_would_make() {
    let as_in_spark = |lent| {
        let view = View { lent, ..view(800, 0, &[700]) };
        bounds(&view, &up_to(Reach::Ordinary, 300)).waits_as_in_spark()
    };
    assert_eq!([0, 99, 100].map(as_in_spark), [true, true, false]);
}

#[test]
fn a_ceiling_binds_only_ordinary_requests_and_a_share_no_required_one() {
    let mut view = view(800, 0, &[100]);
    view.pools.set_ceiling(Some(300));
    let rooms = [Reach::Ordinary, Reach::Due, Reach::Required].map(|reach| room(&view, reach));
    assert_eq!(rooms, [150, 400, 700]);
}

#[test]
fn a_required_request_waits_only_if_it_would_fit_alone() {
    let waits = |bytes| bounds(&view(800, 300, &[400]), &exactly(Reach::Required, bytes)).waits();
    assert_eq!([100, 101, 500, 501, u64::MAX].map(waits), [false, true, true, false, false]);
}

/// The room of a task with nothing, beside two that hold 4000 of 10,000 bytes together.
fn room_beside(kept: Kept) -> u64 {
    room(&View { kept, ..view(10_000, 0, &[4000, 0]) }, Reach::Required)
}

#[test]
fn older_waiters_keep_what_they_wait_for_except_from_a_task_that_fits_beside_them() {
    let room =
        |awaited, overdue| room_beside(Kept { awaited, need: awaited, overdue, ..Kept::default() });
    assert_eq!([1000, 7000, 9800, 10_000].map(|it| room(it, false)), [5000, 100, 50, 0]);
    assert_eq!([1000, 7000, 9800, 10_000].map(|it| room(it, true)), [5000, 1500, 100, 100]);
}

#[test]
fn a_reserve_is_passed_by_a_small_task_at_once_only_below_half_of_what_has_stepped_aside() {
    let room = |reserved, smallest_aside, overdue| {
        room_beside(Kept { reserved, smallest_aside, overdue, ..Kept::default() })
    };
    assert_eq!([1000, 7000].map(|it| room(it, 4000, false)), [5000, 100]);
    assert_eq!([false, true].map(|overdue| room(7000, 60, overdue)), [30, 100]);
}

#[test]
fn the_first_holders_that_suffice_are_needed_without_those_that_later_ones_make_needless() {
    let holders = [('a', 10), ('b', 50), ('c', 200), ('d', 900)];
    let chosen = |lacking| needed(&holders, lacking).map(String::from_iter);
    let expected = ["a", "b", "ba", "c", "ca", "cb", "cba", "d", "dcba"].map(|it| Some(it.into()));
    assert_eq!([10, 11, 60, 61, 210, 211, 260, 261, 1160].map(chosen), expected);
    assert_eq!(chosen(1161), None);
    assert_eq!(needed::<char>(&[], 1), None);
}

/// The true figures of one task, its consumers and its peers.
#[derive(Clone, Debug)]
struct Figures {
    /// The rest of the view, with nothing booked.
    base: View<'static>,
    /// What the asking account holds, its task's other spillers, and its other consumers.
    own: [u64; 3],
    owners: u64,
    peers: Vec<u64>,
    typical_need: Option<u64>,
    /// Set for a spiller: whether it makes do.
    makes_do: Option<bool>,
}

/// Often nothing, or next to nothing, because the rules have their edges there.
fn amount(random: &mut Rng, most: u64) -> u64 {
    [0, random.u64(..4), random.u64(..=most), random.u64(..=most)][random.usize(..4)]
}

impl Figures {
    fn new(random: &mut Rng) -> Figures {
        let total = [1000, 10_000, 1 << 40][random.usize(..3)];
        let mut base = view(total, 0, &[]);
        base.slots = random.u64(1..10);
        base.limit = (random.u8(..4) == 0).then(|| random.u64(..total));
        base.pools.set_ceiling((random.u8(..4) == 0).then(|| random.u64(..total)));
        if random.u8(..3) == 0 {
            let awaited = amount(random, total);
            let need = awaited + amount(random, total - awaited);
            base.kept = Kept { awaited, need, ..Kept::default() };
        }
        Figures {
            base,
            own: [(); 3].map(|()| amount(random, total / 8)),
            owners: amount(random, total / 8),
            peers: (0..random.u8(..6)).map(|_| amount(random, total / 8)).collect(),
            typical_need: random.bool().then(|| amount(random, total)),
            makes_do: random.bool().then(|| random.u8(..4) == 0),
        }
    }

    /// Books more to one holder, or adds a task.
    fn raise(&mut self, random: &mut Rng) {
        let bytes = amount(random, self.base.pools.total() / 8);
        match random.usize(..5 + self.peers.len()) {
            own @ 0..3 => self.own[own] += bytes,
            3 => self.owners += bytes,
            4 => self.peers.push(bytes),
            peer => self.peers[peer - 5] += bytes,
        }
    }

    fn room(&self, is_exact: bool) -> u64 {
        let ([asker, spillers, others], mut view) = (self.own, self.base);
        (view.held, view.tasks) = (asker + spillers + others, 1 + self.peers.len() as u64);
        view.pools.book_execution(view.held + self.peers.iter().sum::<u64>(), false);
        view.pools.book_execution(self.owners, true);
        let peers = [if is_exact { &self.peers[..] } else { &[] }, &[]];
        let exact = is_exact.then_some(SpillerHolding {
            held: asker,
            spillers: 1 + u64::from(spillers > 0),
            holding_spillers: u64::from(asker > 0) + u64::from(spillers > 0),
            is_only_consumer: spillers + others == 0,
        });
        let spiller =
            |makes_do| Spiller { all_held: asker + spillers, awaited: 0, makes_do, exact };
        let lending = self.typical_need.map(|typical_need| Lending { typical_need, peers });
        room(&View { lending, spiller: self.makes_do.map(spiller), ..view }, Reach::Ordinary)
    }
}

#[test]
fn the_overstated_room_only_falls_as_bookings_and_tasks_rise_and_is_never_above_the_exact_one() {
    for seed in 0..50_000 {
        let random = &mut Rng::with_seed(seed);
        let exact = Figures::new(random);
        let (mut overstated, mut most) = (exact.clone(), exact.room(true));
        for _ in 0..6 {
            let room = overstated.room(false);
            assert!(room <= most, "seed {seed}: {room} after {most}\n{exact:?}\n{overstated:?}");
            most = room;
            overstated.raise(random);
        }
    }
}
