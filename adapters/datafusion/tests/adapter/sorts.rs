//! What a sort and its merge may hold.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::memory_pool::MemoryPool;
use memledger_datafusion::MemledgerPool;

use crate::{assert_refused, fill, off_heap, sort_and_merge};

fn pool_of(bytes: usize) -> Arc<dyn MemoryPool> {
    Arc::new(MemledgerPool::new(&off_heap(bytes), 7).with_max_wait(Duration::ZERO))
}

#[test]
fn sorts_that_have_not_spilled_hold_a_quarter_together_or_an_equal_part_each() {
    let pool = pool_of(8000);
    let [first, second, third, _idle @ ..] = [(); 8].map(|()| sort_and_merge(&pool));
    first.0.try_grow(10).unwrap();
    first.0.try_grow(490).unwrap();
    assert_eq!(fill(&second.0), 1500);
    // The second spills, and no longer counts.
    first.0.try_grow(1500).unwrap();
    assert_eq!(fill(&third.0), 1000);
    assert_refused(first.0.try_grow(10), "have not spilled would hold 2010.0 B");
}

#[test]
fn a_sort_that_has_spilled_may_gather_longer_runs() {
    let pool = pool_of(8000);
    let [(sort, _merge), _idle @ ..] = [(); 4].map(|()| sort_and_merge(&pool));
    assert_eq!(fill(&sort), 2000);
    sort.free();
    // Five eighths, less the four workspaces.
    assert_eq!(fill(&sort), 4960);
}

#[test]
fn a_sort_is_not_told_to_spill_once_it_is_sorting_its_rows() {
    let pool = pool_of(8000);
    let [(sort, merge), _idle @ ..] = [(); 4].map(|()| sort_and_merge(&pool));
    sort.try_grow(1000).unwrap();
    sort.try_grow(1000).unwrap();
    merge.free();
    sort.try_grow(100).unwrap();
}

#[test]
fn a_merge_is_held_to_a_part_only_if_its_sort_has_spilled() {
    for (spills, most) in [(true, 500), (false, 1000)] {
        let (sort, merge) = sort_and_merge(&pool_of(1000));
        if spills {
            fill(&sort);
        }
        drop(sort);
        assert_eq!(fill(&merge), most);
    }
}

#[test]
fn a_slow_partition_gets_no_more_because_the_others_have_spilled_and_ended() {
    let pool = pool_of(8000);
    let [(slow, merge), others @ ..] = [(); 4].map(|()| sort_and_merge(&pool));
    drop(others);
    assert_eq!(fill(&slow), 2000);

    drop((slow, merge));
    let (next_query, _merge) = sort_and_merge(&pool);
    // All but the workspace and the reserve of an eighth.
    assert_eq!(fill(&next_query), 6990);
}
