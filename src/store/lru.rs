//! Blocks by id, in least-recently-used order for each mode.
//!
//! An eviction must pass over the asking group's blocks, which may be nearly all of them. So the
//! two ends of each run of neighbours from one group point at each other, and a walk jumps the
//! run in one step. Every operation keeps those pointers in constant time.

use crate::map::{self, Map};
use crate::mode::Mode;

const NONE: usize = usize::MAX;

pub(super) struct Lru<T> {
    nodes: Map<u64, Node<T>>,
    ends: [Ends; 2],
}

struct Node<T> {
    value: T,
    mode: Mode,
    group: u64,
    older: usize,
    newer: usize,
    /// At either end of a run, its other end. Inside a run it means nothing.
    other_end: usize,
}

#[derive(Clone, Copy)]
struct Ends {
    oldest: usize,
    newest: usize,
}

impl<T> Lru<T> {
    pub fn new() -> Lru<T> {
        Lru { nodes: Map::default(), ends: [Ends { oldest: NONE, newest: NONE }; 2] }
    }

    pub fn peek(&self, id: u64) -> Option<&T> {
        self.nodes.get(&id).map(|node| &node.value)
    }

    /// Finds a block and makes it the newest.
    pub fn touch(&mut self, id: u64) -> Option<&T> {
        let index = self.nodes.get_index_of(&id)?;
        if self.nodes[index].newer != NONE {
            self.unlink(index);
            self.link_as_newest(index);
        }
        Some(&self.nodes[index].value)
    }

    /// Adds a block, which must be absent, as the newest.
    pub fn insert(&mut self, id: u64, mode: Mode, group: u64, value: T) {
        let node = Node { value, mode, group, older: NONE, newer: NONE, other_end: NONE };
        let (index, _) = self.nodes.insert_full(id, node);
        self.link_as_newest(index);
    }

    pub fn remove(&mut self, id: u64) -> Option<T> {
        let index = self.nodes.get_index_of(&id)?;
        self.unlink(index);
        let last = self.nodes.len() - 1;
        if index != last {
            self.redirect(last, index);
        }
        let (_, node) = self.nodes.swap_remove_index(index)?;
        map::trim(&mut self.nodes);
        Some(node.value)
    }

    /// One mode's blocks, oldest first, without those of `spared`.
    pub fn oldest_first(&self, mode: Mode, spared: Option<u64>) -> impl Iterator<Item = &T> {
        let mut next = self.ends[mode as usize].oldest;
        std::iter::from_fn(move || {
            let (_, mut node) = self.nodes.get_index(next)?;
            if Some(node.group) == spared {
                (_, node) = self.nodes.get_index(self.nodes[node.other_end].newer)?;
            }
            next = node.newer;
            Some(&node.value)
        })
    }

    fn same_group(&self, one: usize, other: usize) -> bool {
        one != NONE && other != NONE && self.nodes[one].group == self.nodes[other].group
    }

    fn mark_run(&mut self, one_end: usize, other_end: usize) {
        self.nodes[one_end].other_end = other_end;
        self.nodes[other_end].other_end = one_end;
    }

    /// The link that leads from `older`, or from the start of the list, to the next newer block.
    fn newer_than(&mut self, mode: Mode, older: usize) -> &mut usize {
        match older {
            NONE => &mut self.ends[mode as usize].oldest,
            _ => &mut self.nodes[older].newer,
        }
    }

    fn older_than(&mut self, mode: Mode, newer: usize) -> &mut usize {
        match newer {
            NONE => &mut self.ends[mode as usize].newest,
            _ => &mut self.nodes[newer].older,
        }
    }

    fn join(&mut self, mode: Mode, older: usize, newer: usize) {
        *self.newer_than(mode, older) = newer;
        *self.older_than(mode, newer) = older;
    }

    fn link_as_newest(&mut self, index: usize) {
        let mode = self.nodes[index].mode;
        let newest = self.ends[mode as usize].newest;
        let start =
            if self.same_group(newest, index) { self.nodes[newest].other_end } else { index };
        self.mark_run(start, index);
        self.join(mode, newest, index);
        self.join(mode, index, NONE);
    }

    fn unlink(&mut self, index: usize) {
        let Node { mode, older, newer, other_end, .. } = self.nodes[index];
        match (self.same_group(older, index), self.same_group(index, newer)) {
            (true, false) => self.mark_run(other_end, older),
            (false, true) => self.mark_run(newer, other_end),
            (false, false) if self.same_group(older, newer) => {
                self.mark_run(self.nodes[older].other_end, self.nodes[newer].other_end);
            }
            _ => {}
        }
        self.join(mode, older, newer);
    }

    /// Points everything that points at `from` to `to`, where the map is about to move it.
    fn redirect(&mut self, from: usize, to: usize) {
        let Node { mode, older, newer, other_end, .. } = self.nodes[from];
        if !(self.same_group(older, from) && self.same_group(from, newer)) {
            self.nodes[other_end].other_end = to;
        }
        *self.newer_than(mode, older) = to;
        *self.older_than(mode, newer) = to;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_a_plain_list_whichever_group_is_spared() {
        let mut random = fastrand::Rng::with_seed(5);
        let (mut lru, mut plain) = (Lru::new(), Vec::<(u64, Mode, u64)>::new());
        for _ in 0..20_000 {
            let id = random.u64(..40);
            match plain.iter().position(|block| block.0 == id) {
                None => {
                    let (mode, group) = (Mode::ALL[random.usize(..2)], random.u64(..5).min(2));
                    lru.insert(id, mode, group, id);
                    plain.push((id, mode, group));
                }
                Some(at) if random.bool() => {
                    assert_eq!(lru.touch(id), Some(&id));
                    plain[at..].rotate_left(1);
                }
                Some(at) => assert_eq!(lru.remove(id), Some(plain.remove(at).0)),
            }
            let (mode, spared) = (Mode::ALL[random.usize(..2)], Some(random.u64(..4)));
            let expected = plain.iter().filter(|block| block.1 == mode && Some(block.2) != spared);
            assert!(lru.oldest_first(mode, spared).eq(expected.map(|block| &block.0)));
        }
    }
}
