//! The changes that the journal has and sled does not have yet, as reads see them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeBounds;
use std::sync::Arc;

use parking_lot::Mutex;

use super::layout::{self, Values};
use super::patch::{Patch, Patches};
use crate::store::{Key, ScanPage};

const SCAN_PAGE: usize = 256;

/// A round is what one file of the journal holds.
#[derive(Default)]
struct Rounds {
    running: Patches,
    /// Oldest first.
    ended: VecDeque<Arc<Patches>>,
}

/// A round leaves only once sled has all of it. So a reader that looks here first
/// and in sled second misses nothing, and meets no half-written record.
#[derive(Default)]
pub struct Backlog(Mutex<Rounds>);

impl Backlog {
    /// Gives the number of records in the running round.
    pub fn add(&self, key: Key, patch: Patch) -> usize {
        let running = &mut self.0.lock().running;
        running.add(key, patch);
        running.0.len()
    }

    pub fn end_round(&self) -> Arc<Patches> {
        let mut rounds = self.0.lock();
        let round = Arc::new(std::mem::take(&mut rounds.running));
        rounds.ended.push_back(round.clone());
        round
    }

    pub fn has_ended_round(&self) -> bool {
        !self.0.lock().ended.is_empty()
    }

    pub fn drop_oldest_round(&self) {
        // Freed outside the lock.
        let round = self.0.lock().ended.pop_front();
        drop(round);
    }

    pub fn get(&self, key: Key) -> Option<Patch> {
        self.first(key..=key, 1).0.into_values().next()
    }

    /// A page of the records in `db`, as they will be once it has everything here.
    pub fn scan(&self, db: &impl Values, cursor: &str) -> sled::Result<ScanPage> {
        let keys = Key::parse(cursor).unwrap_or(Key([0; 16]))..=Key([u8::MAX; 16]);
        let newer = self.first(keys.clone(), SCAN_PAGE);
        let stored = layout::scan(db, keys, SCAN_PAGE)?.records;
        let mut all: BTreeMap<_, _> =
            stored.into_iter().map(|(key, (found, _))| (key, Some(found))).collect();
        for (key, Patch { base, entries, .. }) in newer.0 {
            let found = all.entry(key).or_default();
            if let Some(base) = base {
                *found = (!base.is_empty()).then(|| layout::scanned(key, &base, base.len()));
            }
            found.iter_mut().for_each(|found| layout::add_entries(found, &entries));
        }
        let next = all.keys().nth(SCAN_PAGE - 1).and_then(|last| u128::from_be_bytes(last.0).checked_add(1));
        let next = next.map(|next| Key(next.to_be_bytes()).to_string()).unwrap_or_default();
        Ok(ScanPage { records: all.into_values().take(SCAN_PAGE).flatten().collect(), next })
    }

    /// The patches of the first `count` keys in `range`.
    pub fn first(&self, range: impl RangeBounds<Key> + Clone, count: usize) -> Patches {
        let (rounds, mut found) = (self.0.lock(), Patches::default());
        for round in rounds.ended.iter().map(Arc::as_ref).chain([&rounds.running]) {
            round.0.range(range.clone()).take(count).for_each(|(key, patch)| found.add(*key, patch.clone()));
        }
        while found.0.len() > count {
            found.0.pop_last();
        }
        found
    }
}
