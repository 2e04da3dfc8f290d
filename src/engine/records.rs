//! Users' records: the store, with a byte-bounded cache of decoded ones in front.
//!
//! The cache holds only what the store has accepted. With an exclusive store it is the
//! truth, and is filled only by whoever has the key's turn, so that an old read cannot overwrite
//! a newer write. Otherwise every use checks it: a read by asking, a write by its commit.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::{Mutex, RwLock};
use quick_cache::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::clock::{Reading, Trust};
use super::served::Doubt;
use super::workers::Workers;
use super::{Clock, Engine, Error, keys};
use crate::history::{Record, RecordError, Time, Write, is_large};
use crate::metrics::Metrics;
use crate::store::{Commit, Committed, Expected, Key, Loaded, Store, StoreError, Version};

/// The cache admits nothing near the size of a shard, and the largest user takes 28 MiB.
const SHARD_BYTES: u64 = 64 << 20;

/// What an entry takes beside its history's heap: the slot, the `Arc`, and a ghost key.
const ENTRY_BYTES: u64 = 256;

/// A record up to this size is loaded at once. A longer one first takes its share of `ROOM_BYTES`.
pub const SHORT_RECORD: usize = 48 << 10;

/// For the long records in use, outside the cache.
const ROOM_BYTES: usize = 128 << 20;

/// A record is decoded, indexed, copied by a fold and encoded again.
const MEMORY_PER_STORED_BYTE: usize = 8;

const WARN_EVERY: Duration = Duration::from_secs(60);

pub struct Stored {
    pub record: Record,
    pub version: Version,
    /// Kept, since the cache asks again when it drops this, and the history is cold by then.
    memory: u64,
}

fn weight(record: &Record) -> u64 {
    ENTRY_BYTES + record.history.heap_bytes() as u64
}

fn memory_for(stored_len: usize) -> u32 {
    stored_len.saturating_mul(MEMORY_PER_STORED_BYTE).min(ROOM_BYTES) as u32
}

/// A share of the memory for long records.
pub type Room = Option<OwnedSemaphorePermit>;

/// A record that a call is using.
pub struct InUse {
    pub stored: Arc<Stored>,
    /// False if it came from the cache, and another replica may have written since.
    pub is_current: bool,
    pub room: Room,
}

impl InUse {
    /// A cached record takes no room for a quick look. A large one does for any longer work, since
    /// it may be copied, and the cache may drop it meanwhile.
    pub fn lacks_room(&self) -> bool {
        self.room.is_none() && self.stored.record.is_large()
    }
}

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<Key, Arc<Stored>> for ByBytes {
    fn weight(&self, _: &Key, stored: &Arc<Stored>) -> u64 {
        stored.memory
    }
}

/// Whether a record that is not in the cache should enter it. Later ones keep more of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Admit {
    /// As `No`, for a write whose caller has no use for the record either. That is freed before the
    /// wait for the store, so the next user's record gets memory that is still in the processor's cache.
    Discard,
    /// For work on idle users, who would push out the active ones.
    No,
    Yes,
}

pub struct Records {
    pub store: Arc<dyn Store>,
    cache: Cache<Key, Arc<Stored>, ByBytes>,
    pub workers: Workers,
    room: Arc<Semaphore>,
    pub metrics: Arc<Metrics>,
    warned_of_full: Mutex<Option<Instant>>,
    clock: Clock,
    trust: RwLock<Trust>,
}

/// What came of a commit.
pub enum Commitment {
    /// With the record, unless that was discarded.
    Stored(Option<Arc<Stored>>),
    /// Another replica came first, and this is the news.
    Conflict(Loaded),
    /// The same, but what came first may be this very commit.
    Unsure(Loaded),
}

impl Engine {
    /// Runs `work` on a record, which keeps its room until that ends, even if the caller has gone.
    pub(super) async fn work_on<T: Send + 'static>(
        &self,
        InUse { stored, room, .. }: InUse,
        is_long: bool,
        work: impl FnOnce(&Record, Time) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let now = self.0.records.read_clock()?.now;
        self.0.records.workers.run(is_long, move || (work(&stored.record, now), drop(room)).0).await
    }

    /// The current record again, with room for long work. `in_use` is from [`Self::read`].
    pub(super) async fn with_room(&self, key: Key, mut in_use: InUse) -> Result<InUse, Error> {
        let records = &self.0.records;
        while in_use.lacks_room() {
            in_use = match records.make_room(key, in_use, Admit::Yes).await {
                Some(cached) if cached.is_current => cached,
                Some(cached) => records.refresh(key, Some(cached), None, Admit::Yes).await?,
                None => self.read(key).await?,
            };
        }
        Ok(in_use)
    }

    /// The current record.
    pub(super) async fn read(&self, key: Key) -> Result<InUse, Error> {
        let records = &self.0.records;
        match records.cached(key, Admit::Yes) {
            Some(cached) if cached.is_current => {
                records.metrics.cache_hits.inc();
                Ok(cached)
            }
            // Boxed, so that every call does not carry the state of a load.
            None if records.trusts_cache() => {
                let load = async {
                    let _turn = self.turn(key).await?;
                    records.last_known(key, Admit::Yes).await
                };
                Box::pin(load).await
            }
            cached => Box::pin(records.refresh(key, cached, None, Admit::Yes)).await,
        }
    }
}

impl Records {
    pub fn new(store: Arc<dyn Store>, cache_bytes: u64, clock: Clock, metrics: Arc<Metrics>) -> Self {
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
            cache,
            workers: Workers::new(),
            room: Arc::new(Semaphore::new(ROOM_BYTES)),
            metrics,
            warned_of_full: Mutex::default(),
            clock,
            trust: RwLock::default(),
        }
    }

    /// No record is read or written by a clock that is in doubt.
    pub fn read_clock(&self) -> Result<Reading, Error> {
        let trust = *self.trust.read();
        trust.read(&self.clock).ok_or(Error::ClockInDoubt(Doubt::Unsettled))
    }

    /// Gives the trust before.
    pub fn set_trust(&self, trust: Trust) -> Trust {
        let mut current = self.trust.write();
        if trust.corrected_at != current.corrected_at {
            // Wrong times are mended as a record is loaded.
            self.cache.clear();
        }
        std::mem::replace(&mut *current, trust)
    }

    /// Whether many more records would push others out. It is never full to the last byte.
    pub fn is_cache_full(&self) -> bool {
        self.cached_bytes() >= self.cache.capacity() / 8 * 7
    }

    pub fn cached_bytes(&self) -> u64 {
        self.cache.weight()
    }

    /// Waits until there is memory to work on a record of `len` bytes. The caller has no other room.
    pub async fn room_for(&self, len: usize) -> Room {
        self.room.clone().acquire_many_owned(memory_for(len)).await.ok()
    }

    /// Gives the record with room. If it has to wait for that, it lets go of the record meanwhile,
    /// and gives what the cache has then. `None` if that has dropped it.
    pub async fn make_room(&self, key: Key, in_use: InUse, admit: Admit) -> Option<InUse> {
        let len = in_use.stored.record.stored_len();
        if let Ok(room) = self.room.clone().try_acquire_many_owned(memory_for(len)) {
            return Some(InUse { room: Some(room), ..in_use });
        }
        drop(in_use);
        let room = self.room_for(len).await;
        self.cached(key, admit).map(|cached| InUse { room, ..cached })
    }

    /// Whether what this process has read stays current without asking the store.
    pub fn trusts_cache(&self) -> bool {
        self.store.is_exclusive()
    }

    fn cached(&self, key: Key, admit: Admit) -> Option<InUse> {
        let stored = if admit == Admit::Yes { self.cache.get(&key) } else { self.cache.peek(&key) }?;
        Some(InUse { stored, is_current: self.trusts_cache(), room: None })
    }

    /// The record as this process last knew it. The caller has the key's turn.
    pub async fn last_known(&self, key: Key, admit: Admit) -> Result<InUse, Error> {
        match self.cached(key, admit) {
            Some(cached) => {
                self.metrics.cache_hits.inc();
                Ok(cached)
            }
            None => Box::pin(self.refresh(key, None, None, admit)).await,
        }
    }

    /// Loads a whole record, waiting for room if it is long.
    pub async fn load(&self, key: Key, room: &mut Room) -> Result<Loaded, StoreError> {
        match self.store.load(key, None, SHORT_RECORD).await? {
            Loaded::TooLarge(len) => self.load_long(key, len, room).await,
            loaded => Ok(loaded),
        }
    }

    async fn load_long(&self, key: Key, len: usize, room: &mut Room) -> Result<Loaded, StoreError> {
        *room = None;
        *room = self.room_for(len).await;
        self.store.load(key, None, usize::MAX).await
    }

    /// Brings `known` up to date, with the `news` that a conflict has brought, or else from the store.
    pub async fn refresh(
        &self,
        key: Key,
        known: Option<InUse>,
        news: Option<Loaded>,
        admit: Admit,
    ) -> Result<InUse, Error> {
        let (mut known, mut room) = known.map_or((None, None), |known| (Some(known.stored), known.room));
        let mut loaded = match news {
            None | Some(Loaded::TooLarge(_)) => {
                self.store.load(key, known.as_ref().map(|known| known.version), SHORT_RECORD).await
            }
            Some(loaded) => Ok(loaded),
        };
        if let Ok(Loaded::TooLarge(len)) = loaded {
            // The cache may drop it during the wait, and nothing else counts it.
            known = None;
            loaded = self.load_long(key, len, &mut room).await;
        }
        let (salt, Reading { now, wrong_times_at, .. }) = (keys::salt(key), self.read_clock()?);
        let mended = move |mut record: Record| {
            record.date_back(now, wrong_times_at);
            record
        };
        let decoded = match (loaded, known) {
            (Ok(Loaded::Unchanged), Some(stored)) => {
                self.metrics.cache_hits.inc();
                return Ok(InUse { stored, is_current: true, room });
            }
            (Ok(Loaded::Absent), _) => Ok((Record::absent(salt), Version::default())),
            (Ok(Loaded::Entries { version, entries }), Some(known)) => {
                let is_long = is_large(known.record.stored_len() + entries.len());
                let apply = move || Ok((mended(known.record.clone().with_entries(&entries)?), version));
                self.workers.run(is_long, apply).await?
            }
            (Ok(Loaded::Whole { version, base, entries }), _) => {
                let is_long = is_large(base.len() + entries.len());
                self.workers
                    .run(is_long, move || Ok((mended(Record::decode(salt, &base, &entries)?), version)))
                    .await?
            }
            (Ok(_) | Err(StoreError::Foreign), _) => {
                Err(RecordError::Damaged("its key holds something else"))
            }
            (Err(error), _) => return Err(error.into()),
        };
        self.metrics.cache_misses.inc();
        let (record, version) = decoded.inspect_err(|error| {
            self.metrics.damaged_records.inc_by(matches!(error, RecordError::Damaged(_)).into());
            self.cache.remove(&key);
        })?;
        let stored = Arc::new(Stored { memory: weight(&record), record, version });
        self.keep(key, stored.clone(), admit);
        Ok(InUse { stored, is_current: true, room })
    }

    fn keep(&self, key: Key, stored: Arc<Stored>, admit: Admit) {
        if admit == Admit::Yes || self.cache.contains_key(&key) {
            self.cache.insert(key, stored);
        }
    }

    /// Stores `record` by `write`.
    /// It must not be cancelled: the cache has to follow the store before the key's turn is over.
    pub async fn commit(
        &self,
        key: Key,
        expected: Option<Expected>,
        (record, write): (Record, Write),
        admit: Admit,
    ) -> Result<Commitment, Error> {
        let commit = match write {
            Write::Entry(entry) => Commit::Append(entry),
            Write::Base(base) => Commit::Replace { base, takes_entries: record.takes_entries() },
            Write::Removal => Commit::Remove,
        };
        let is_wanted = admit != Admit::Discard || self.cache.contains_key(&key);
        // Weighed while the record is still in the processor's cache.
        let weighed = is_wanted.then(move || (weight(&record), record));
        let started = Instant::now();
        let result = AssertUnwindSafe(self.store.commit(key, expected, commit)).catch_unwind().await;
        self.metrics.commit_duration_seconds.observe(started.elapsed().as_secs_f64());
        match result.map_err(|_| Error::Internal).and_then(|result| Ok(result?)) {
            Ok(Committed::At(version)) => {
                let stored = weighed.map(|(memory, record)| Arc::new(Stored { record, version, memory }));
                Ok(Commitment::Stored(stored.inspect(|stored| self.keep(key, stored.clone(), admit))))
            }
            Ok(Committed::Conflict(news)) => Ok(Commitment::Conflict(news)),
            Ok(Committed::Unsure(news)) => Ok(Commitment::Unsure(news)),
            Err(error) => {
                self.cache.remove(&key);
                if let Error::Store(StoreError::Full(cause)) = &error {
                    self.metrics.store_full.inc();
                    let mut warned = self.warned_of_full.lock();
                    if warned.is_none_or(|at| at.elapsed() > WARN_EVERY) {
                        tracing::error!("writes are failing: {cause}");
                        *warned = Some(Instant::now());
                    }
                }
                Err(error)
            }
        }
    }
}
