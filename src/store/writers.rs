//! The calls that are in the middle of changing a store, as evictions see them.
//!
//! Such a call holds storage that belongs to no stored block: a put has booked it and is still
//! copying, or a removal has yet to release it. An eviction that needs those bytes waits for the
//! call. That is safe because of one rule: a writer that lacks room is not waited for, and so holds
//! nothing but what an open unroll would.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::callback::this_thread;
use crate::mode::Mode;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Add,
    Replace,
    /// Its block has left the store, and is being freed.
    Free,
}

/// Names one writer. Several may have the same block's id.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ticket {
    pub id: u64,
    number: u64,
}

pub(super) struct Writer {
    pub action: Action,
    pub mode: Mode,
    pub group: u64,
    /// The most storage that it holds. 0 for an open unroll, whose end nobody can wait for.
    pub bytes: u64,
    /// The part of `bytes` that it expects to take over from the block that it replaces.
    pub inherited: u64,
    /// The records that its block needs. 0 for an open unroll.
    pub records: u64,
    /// Whether it is waiting for room, or for the listener's calls that make it.
    pub lacks_room: bool,
    /// Whether a replacement has been stored since it began, which counts as the later of the two.
    pub overtaken: bool,
    pub thread: usize,
}

impl Writer {
    #[inline]
    pub fn new(action: Action, mode: Mode, group: u64, bytes: u64) -> Writer {
        let (inherited, records, lacks_room, overtaken) = Default::default();
        let thread = this_thread();
        Writer { action, mode, group, bytes, inherited, records, lacks_room, overtaken, thread }
    }

    /// Whether it holds storage that will soon be free, or a stored block's.
    pub fn can_be_awaited(&self) -> bool {
        self.bytes > 0 && !self.lacks_room
    }
}

#[derive(Default)]
pub(super) struct Writers {
    /// Usually there is one at most, and it is found with no hashing.
    first: Option<(Ticket, Writer)>,
    /// Hashed by the block's id.
    others: HashTable<(Ticket, Writer)>,
    /// How many there have ever been.
    pub begun: u64,
    /// The thread and the block of the latest put, if it is short and still under way.
    pub short_put: Option<(usize, u64)>,
}

fn hash(id: u64) -> u64 {
    FixedState::default().hash_one(id)
}

impl Writers {
    pub fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.others.len()
    }

    /// Those of the `count` earliest writers that have not ended.
    pub fn among_first(&self, count: u64) -> impl Iterator<Item = &Writer> {
        let all = self.first.iter().chain(&self.others);
        all.filter(move |(ticket, _)| ticket.number <= count).map(|(_, writer)| writer)
    }

    /// A writer that is putting a block with this id, and passes `test`.
    #[inline]
    pub fn find(&self, id: u64, test: impl Fn(&Writer) -> bool) -> Option<&(Ticket, Writer)> {
        let matches = |(ticket, writer): &(Ticket, Writer)| {
            ticket.id == id && writer.action != Action::Free && test(writer)
        };
        match &self.first {
            Some(first) if matches(first) => Some(first),
            _ if self.others.is_empty() => None,
            _ => self.others.find(hash(id), matches),
        }
    }

    #[inline]
    pub fn get(&mut self, ticket: Ticket) -> &mut Writer {
        let found = match &mut self.first {
            Some(first) if first.0 == ticket => Some(first),
            _ => self.others.find_mut(hash(ticket.id), |(other, _)| *other == ticket),
        };
        &mut found.expect("a writer is listed until it ends").1
    }

    #[inline(always)]
    pub fn begin(&mut self, id: u64, writer: Writer) -> Ticket {
        self.begun += 1;
        let ticket = Ticket { id, number: self.begun };
        if self.first.is_none() {
            self.first = Some((ticket, writer));
        } else {
            self.others.insert_unique(hash(id), (ticket, writer), |(other, _)| hash(other.id));
        }
        ticket
    }

    #[inline(always)]
    pub fn end(&mut self, ticket: Ticket) {
        self.short_put.take_if(|(_, block)| *block == ticket.id);
        if self.first.take_if(|(first, _)| *first == ticket).is_none() {
            let entry = self.others.find_entry(hash(ticket.id), |(other, _)| *other == ticket);
            entry.ok().expect("a writer ends once").remove();
        }
    }

    /// Tells the calls that add a block with this id that a replacement has been stored. Only one
    /// of them can be under way.
    pub fn overtake(&mut self, id: u64) {
        if let Some(&(ticket, _)) = self.find(id, |writer| writer.action == Action::Add) {
            self.get(ticket).overtaken = true;
        }
    }
}
