//! Choosing the blocks that go, and handing them to the host with no lock held.

use std::sync::Arc;

use super::{Pin, Shared, Shelf};
use crate::error::CallbackResult;
use crate::manager::Eviction;

/// Readers can pin chosen blocks while the listener writes them. Choosing again makes up for that,
/// but a host that pins every block it is shown must not be shown its whole cache.
const ROUNDS: usize = 4;

impl Shared {
    pub(super) fn evict(&self, call: Eviction) -> CallbackResult {
        let mut missing = call.bytes;
        for _ in 0..ROUNDS {
            let choice =
                self.with_shelf(|shelf| (shelf.choose(call, missing), shelf.listener.clone()));
            let Ok((Some(victims), listener)) = choice else {
                break;
            };
            for (position, victim) in victims.into_iter().enumerate() {
                if position == 0
                    || self.with_shelf(|shelf| shelf.may_evict(&victim)).unwrap_or(false)
                {
                    listener.as_ref().map_or(Ok(()), |listener| listener(&victim))?;
                    drop(self.with_shelf(|shelf| shelf.remove_evicted(&victim)));
                }
                if let Some(block) = Arc::into_inner(victim.0) {
                    missing = missing.saturating_sub(block.size());
                }
            }
            if missing == 0 {
                break;
            }
        }
        Ok(())
    }
}

impl Shelf {
    /// The oldest blocks that may go and together hold `bytes`, or `None` if there are too few.
    /// They are pinned, so that overlapping evictions choose others.
    fn choose(&self, call: Eviction, bytes: u64) -> Option<Vec<Pin>> {
        let group_of =
            |id| self.arriving.get(&id).copied().or_else(|| Some(self.blocks.peek(id)?.group));
        let spared = call.block.and_then(group_of).filter(|group| *group != 0);
        let (mut victims, mut missing) = (Vec::new(), bytes);
        for block in self.blocks.oldest_first(call.mode, spared).filter(|block| block.count() == 1)
        {
            victims.push(block.clone());
            missing = missing.saturating_sub(block.size());
            if missing == 0 {
                return Some(victims);
            }
        }
        None
    }

    /// Whether a chosen block is still here, with no pin but the eviction's. Its id alone may
    /// have been removed and put again.
    fn may_evict(&self, victim: &Pin) -> bool {
        let stored = self.blocks.peek(victim.id);
        stored.is_some_and(|block| Arc::ptr_eq(&block.0, &victim.0)) && victim.count() == 2
    }

    fn remove_evicted(&mut self, victim: &Pin) -> Option<Pin> {
        self.may_evict(victim).then(|| self.blocks.remove(victim.id))?
    }
}
