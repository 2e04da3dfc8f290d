//! The changes that the journal has and sled does not have yet, as reads see them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::store::{Change, Key};

/// The new state of a record. Applying it twice is the same as once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    /// Empty if the record is removed.
    pub hot: Bytes,
    /// `None` keeps the cold part.
    pub cold: Option<Bytes>,
}

impl From<Change> for Patch {
    fn from(change: Change) -> Self {
        // Without spare capacity, so that a lap takes no more memory than its length in the journal.
        let tight = |bytes: Vec<u8>| Bytes::from(bytes.into_boxed_slice());
        match change {
            Change::Put { hot, cold, .. } => Self { hot: tight(hot), cold: cold.map(tight) },
            Change::Delete => Self { hot: Bytes::new(), cold: Some(Bytes::new()) },
        }
    }
}

/// What one lap of the journal comes to. Sorted, which spares sled's small cache.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lap(pub BTreeMap<Key, Patch>);

impl Lap {
    pub fn add(&mut self, key: Key, Patch { hot, cold }: Patch) {
        let patch = self.0.entry(key).or_insert(Patch { hot: Bytes::new(), cold: None });
        patch.hot = hot;
        patch.cold = cold.or(patch.cold.take());
    }
}

#[derive(Default)]
struct Laps {
    running: Lap,
    /// Oldest first.
    ended: VecDeque<Arc<Lap>>,
}

impl Laps {
    fn oldest_first(&self) -> impl Iterator<Item = &Lap> {
        self.ended.iter().map(Arc::as_ref).chain([&self.running])
    }
}

/// A lap leaves only once sled has all of it. So a reader that looks here first
/// and in sled second misses nothing, and meets no half-written part.
#[derive(Default)]
pub struct Backlog(Mutex<Laps>);

impl Backlog {
    /// Gives the number of records in the running lap.
    pub fn add(&self, key: Key, patch: Patch) -> usize {
        let running = &mut self.0.lock().running;
        running.add(key, patch);
        running.0.len()
    }

    pub fn end_lap(&self) -> Arc<Lap> {
        let mut laps = self.0.lock();
        let lap = Arc::new(std::mem::take(&mut laps.running));
        laps.ended.push_back(lap.clone());
        lap
    }

    pub fn has_ended_lap(&self) -> bool {
        !self.0.lock().ended.is_empty()
    }

    pub fn drop_oldest_lap(&self) {
        // Freed outside the lock.
        let lap = self.0.lock().ended.pop_front();
        drop(lap);
    }

    pub fn get(&self, key: Key) -> Option<Patch> {
        let laps = self.0.lock();
        let patches = laps.oldest_first().filter_map(|lap| lap.0.get(&key).cloned());
        patches.reduce(|older, newer| Patch { cold: newer.cold.or(older.cold), ..newer })
    }

    /// The latest hot parts of at least the next `count` keys after `after`, if there are as many.
    pub fn scan(&self, after: Option<Key>, count: usize) -> BTreeMap<Key, Bytes> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let mut next = BTreeMap::new();
        for lap in self.0.lock().oldest_first() {
            next.extend(lap.0.range(range).take(count).map(|(key, patch)| (*key, patch.hot.clone())));
        }
        next
    }
}
