//! The tables that everything uses, and how they give memory back.

use std::hash::Hash;

use slab::Slab;

/// Entries are dense, so that a walk costs what is in the map, not what once was.
pub(crate) type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::FixedState>;

/// Gives a mostly empty map's memory back, at an amortised constant cost.
pub(crate) fn trim<K: Hash + Eq, V>(map: &mut Map<K, V>) {
    if map.capacity() > 64 && map.len() < map.capacity() / 8 {
        map.shrink_to(2 * map.len());
    }
}

/// Removes an entry, which reorders the others, and trims the map.
pub(crate) fn remove<K: Hash + Eq, V>(map: &mut Map<K, V>, key: &K) -> Option<V> {
    let removed = map.swap_remove(key);
    trim(map);
    removed
}

/// Moves the last element into `place`, and trims the list.
#[inline]
pub(crate) fn remove_from_vec<T>(list: &mut Vec<T>, place: usize) {
    list.swap_remove(place);
    if list.capacity() > 64 && list.len() < list.capacity() / 8 {
        list.shrink_to(2 * list.len());
    }
}

/// Adds an entry. Entries are large, so a full slab grows by an eighth and does not double.
pub(crate) fn insert_into_slab<T>(slab: &mut Slab<T>, entry: T) -> usize {
    if slab.len() == slab.capacity() {
        slab.reserve_exact(4 + slab.len() / 8);
    }
    slab.insert(entry)
}

/// Removes an entry. Shrinking takes time and may free nothing, so it is tried only each time
/// that a mostly empty slab has halved.
pub(crate) fn remove_from_slab<T>(slab: &mut Slab<T>, key: usize) -> T {
    let removed = slab.remove(key);
    if slab.capacity() > 64 && slab.len() < slab.capacity() / 8 && slab.len().count_ones() < 2 {
        slab.shrink_to_fit();
    }
    removed
}
