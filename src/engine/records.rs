//! Users' records: the store, with a byte-bounded cache of decoded ones in front.
//!
//! The cache holds only what the store has accepted. With a store of our own it
//! is the truth, and is filled only under the key's lock, so that an old read
//! cannot overwrite a newer write. With a shared store every use checks it.

use std::sync::Arc;
use std::time::Instant;

use quick_cache::sync::Cache;
use tokio::sync::Semaphore;

use super::locks::{Guard, Locks};
use super::uncancellable::uncancellable;
use super::{Error, keys};
use crate::history::Record;
use crate::metrics::Metrics;
use crate::store::{Change, Key, Loaded, Store, Version};

/// The cache admits nothing near the size of a shard, and the largest user takes 8 MiB.
const SHARD_BYTES: u64 = 32 << 20;

/// What an entry takes beside its history's heap: the slot, the `Arc`, and a ghost key.
const ENTRY_BYTES: u64 = 256;

/// A commit outlives a call that gives up on it, so the server's limit on calls
/// would not keep them from piling up behind a disk that has stalled.
const COMMITS_AT_ONCE: usize = 2_048;

pub struct Stored {
    pub record: Record,
    pub version: Version,
}

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<Key, Arc<Stored>> for ByBytes {
    fn weight(&self, _: &Key, stored: &Arc<Stored>) -> u64 {
        ENTRY_BYTES + stored.record.history.heap_bytes() as u64
    }
}

/// Whether a record that is not in the cache should enter it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admit {
    Yes,
    /// For work on idle users, who would push out the active ones.
    No,
}

pub struct Records {
    pub store: Arc<dyn Store>,
    pub locks: Locks,
    cache: Cache<Key, Arc<Stored>, ByBytes>,
    commit_room: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

impl Records {
    pub fn new(store: Arc<dyn Store>, cache_bytes: u64, metrics: Arc<Metrics>) -> Self {
        let expected_entries = (cache_bytes / 2_048).clamp(1_024, 1 << 22) as usize;
        let options = quick_cache::OptionsBuilder::new()
            .weight_capacity(cache_bytes)
            .estimated_items_capacity(expected_entries)
            .shards(1 << (cache_bytes / SHARD_BYTES).clamp(1, 64).ilog2())
            .build();
        let cache = match options {
            Ok(options) => Cache::with_options(options, ByBytes, Default::default(), Default::default()),
            Err(_) => Cache::with_weighter(expected_entries, cache_bytes, ByBytes),
        };
        Self {
            store,
            locks: Locks::default(),
            cache,
            commit_room: Arc::new(Semaphore::new(COMMITS_AT_ONCE)),
            metrics,
        }
    }

    pub fn cached_bytes(&self) -> u64 {
        self.cache.weight()
    }

    /// The current record.
    pub async fn read(&self, key: Key) -> Result<Arc<Stored>, Error> {
        if self.store.is_shared() {
            return self.fetch(key, Admit::Yes).await;
        }
        if let Some(stored) = self.cache.get(&key) {
            self.metrics.cache_hits.inc();
            return Ok(stored);
        }
        self.read_locked(&self.locks.lock(key).await, Admit::Yes).await
    }

    pub async fn read_locked(&self, guard: &Guard, admit: Admit) -> Result<Arc<Stored>, Error> {
        self.fetch(guard.key(), admit).await
    }

    async fn fetch(&self, key: Key, admit: Admit) -> Result<Arc<Stored>, Error> {
        let cached = if admit == Admit::Yes { self.cache.get(&key) } else { self.cache.peek(&key) };
        let loaded = match &cached {
            Some(_) if !self.store.is_shared() => Loaded::Unchanged,
            cached => self.store.load(key, cached.as_ref().map(|stored| stored.version)).await?,
        };
        let salt = keys::salt(key);
        let (record, version) = match (loaded, cached) {
            (Loaded::Unchanged, Some(cached)) => {
                self.metrics.cache_hits.inc();
                return Ok(cached);
            }
            (Loaded::Hot { version, hot }, Some(cached)) => (cached.record.with_hot(&hot), version),
            (Loaded::Whole { version, hot, cold }, _) => (Record::decode(salt, &hot, &cold), version),
            (Loaded::Absent, _) => (Ok(Record::absent(salt)), Version::default()),
            (Loaded::Unchanged | Loaded::Hot { .. }, None) => {
                return Err(crate::store::StoreError::Foreign.into());
            }
        };
        self.metrics.cache_misses.inc();
        let record = record.inspect_err(|_| _ = self.metrics.damaged_records.inc())?;
        let stored = Arc::new(Stored { record, version });
        self.keep(key, stored.clone(), admit);
        Ok(stored)
    }

    fn keep(&self, key: Key, stored: Arc<Stored>, admit: Admit) {
        if admit == Admit::Yes || self.cache.contains_key(&key) {
            self.cache.insert(key, stored);
        }
    }

    /// Stores `record`. Gives the lock back, with whether this writer came first.
    pub async fn commit(
        self: &Arc<Self>,
        guard: Guard,
        expected: Option<Version>,
        (record, change): (Record, Change),
        admit: Admit,
    ) -> Result<(Guard, bool), Error> {
        let (records, room) = (self.clone(), self.commit_room.clone().acquire_owned().await);
        // Once the store has the change, the cache must follow it before the lock is free.
        let commit = uncancellable(async move {
            let (key, started) = (guard.key(), Instant::now());
            let result = records.store.commit(key, expected, change).await;
            records.metrics.commit_duration_seconds.observe(started.elapsed().as_secs_f64());
            match result {
                Ok(Some(version)) => records.keep(key, Arc::new(Stored { record, version }), admit),
                Ok(None) => _ = records.metrics.commit_conflicts.inc(),
                Err(_) => _ = records.cache.remove(&key),
            }
            drop(room);
            Ok((guard, result?.is_some()))
        });
        commit.await
    }
}
