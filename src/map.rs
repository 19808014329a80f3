//! The map that every table uses.

use std::hash::Hash;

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
