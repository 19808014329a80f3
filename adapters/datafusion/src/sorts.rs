//! Makes a sort spill if there might be no room to read its output from memory.
//!
//! A sort that never spills keeps all its rows until they are read, and can no longer give any up.
//! With string views, each batch of its output refers to all of its strings, and the operator that
//! merges the partitions books those about three times. The two then need two or three times what
//! the sort had gathered, and neither survives a refusal.
//!
//! The pool cannot see a sort's columns. So the sorts that have not spilled may hold a quarter of
//! the task's share between them, or else an equal part each, as in `FairSpillPool`.

use std::collections::HashMap;

use datafusion_common::human_readable_size;
use datafusion_execution::memory_pool::MemoryConsumer;

use crate::denial::{Answer, Denial};

/// Whether this is the consumer in which one partition of a sort gathers its rows.
pub(crate) fn is_sort(consumer: &MemoryConsumer) -> bool {
    consumer.can_spill() && consumer.name().starts_with("ExternalSorter[")
}

/// One pool's sorts.
#[derive(Default)]
pub(crate) struct Sorts {
    /// What each has gathered, by DataFusion's id. `None` once it has spilled.
    gathered: HashMap<usize, Option<u64>>,
    /// The pool's consumers that can spill, sorts or not.
    spillers: u64,
    /// The most spillers and sorts at once since there was last no sort. A sort that has spilled
    /// ends early, but its merge still needs its part.
    most_spillers: u64,
    most_sorts: usize,
}

impl Sorts {
    pub fn register(&mut self, consumer: &MemoryConsumer) {
        self.spillers += u64::from(consumer.can_spill());
        if is_sort(consumer) {
            self.gathered.insert(consumer.id(), Some(0));
        }
        self.most_spillers = self.most_spillers.max(self.spillers);
        self.most_sorts = self.most_sorts.max(self.gathered.len());
    }

    pub fn unregister(&mut self, consumer: &MemoryConsumer) {
        self.spillers -= u64::from(consumer.can_spill());
        self.gathered.remove(&consumer.id());
        if self.gathered.is_empty() {
            (self.most_spillers, self.most_sorts) = (self.spillers, 0);
        }
    }

    /// Whether sort `id` may come to hold `bytes`, if its task's share is `share`.
    pub fn gather(&mut self, id: usize, bytes: u64, share: u64) -> Answer {
        let Some(Some(gathered)) = self.gathered.get_mut(&id) else {
            return Ok(());
        };
        *gathered = bytes;
        let together = self.gathered.values().flatten().fold(0, |sum, it| it.saturating_add(sum));
        // A lone partition's output is not merged with any other.
        if self.most_sorts == 1 || together <= share / 4 || bytes <= share / self.most_spillers {
            return Ok(());
        }
        let [together, share] = [together, share].map(|it| human_readable_size(it as usize));
        Err(Denial::Refused(format!(
            "the sorts that have not spilled would hold {together} of the task's {share}, which \
             may leave no room to merge their output"
        )))
    }

    pub fn note_spill(&mut self, id: usize) {
        self.gathered.entry(id).and_modify(|gathered| *gathered = None);
    }
}
