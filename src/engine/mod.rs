//! The service without its transport: per-user ordering, the cache, the clock and the sweep.

pub mod backup;
mod batch;
mod check;
mod clock;
mod costly;
mod counts;
mod digest;
mod error;
mod filter;
mod inspect;
mod keys;
pub mod limits;
mod mark;
mod merge;
mod namespaces;
mod probe;
mod records;
mod snapshot;
mod sweep;
mod take;
#[cfg(test)]
mod tests;
mod undo;
mod workers;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;

pub use clock::Clock;
pub use error::Error;
pub use filter::Filter;
pub use inspect::Hit;
pub use keys::user as user_key;
pub use mark::Mark;
pub use namespaces::Namespaces;
pub use sweep::Pace;
pub use take::Take;
pub use undo::Unmark;

use crate::history::Time;
use crate::metrics::Metrics;
use crate::store::{Loaded, Shards, Store, StoreError};
use costly::CostlyLists;
use counts::CountsByNamespace;
use records::Records;
use sweep::Progresses;
use writer::Lines;

/// Room for the writes of batches and of the sweep, beside those of single calls.
const OTHER_WRITES: usize = 2_048;

pub struct Settings {
    pub namespaces: Namespaces,
    /// For decoded records.
    pub cache_bytes: u64,
    /// How many writes may wait for one user.
    pub writes_a_user: usize,
    /// Also how long a slice must have had no mark before it is sealed.
    pub sweep_interval: Duration,
    pub clock: Clock,
}

/// Clones are handles to one engine.
#[derive(Clone)]
pub struct Engine(Arc<Inner>);

struct Inner {
    records: Records,
    lines: Lines,
    namespaces: RwLock<Arc<Namespaces>>,
    counts: RwLock<CountsByNamespace>,
    /// As of the last probe.
    shards: Mutex<Shards>,
    clock: Clock,
    costly: RwLock<Arc<CostlyLists>>,
    metrics: Arc<Metrics>,
    writes_a_user: usize,
    writes: Arc<Semaphore>,
    sweep_interval: Duration,
    sweep_progress: Progresses,
    batched_users: Semaphore,
    /// For the one merge at a time whose source is a long record.
    long_merge: Semaphore,
}

impl Engine {
    pub async fn start(
        store: Arc<dyn Store>,
        settings: Settings,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Error> {
        if store.load(keys::UNFINISHED_RESTORE, None, usize::MAX).await? != Loaded::Absent {
            return Err(StoreError::Failed(
                "a restore into this store did not finish, so it holds only part of the data. \
                 Run `unseen restore` again"
                    .to_owned(),
            )
            .into());
        }
        let engine = Self::new(store, settings, metrics);
        // No promise rests on them, and their shard may be down. Each probe tries again.
        _ = engine.refresh_costly().await;
        Ok(engine)
    }

    fn new(store: Arc<dyn Store>, settings: Settings, metrics: Arc<Metrics>) -> Self {
        Self(Arc::new(Inner {
            records: Records::new(store, settings.cache_bytes, metrics.clone()),
            lines: Lines::default(),
            counts: RwLock::new(CountsByNamespace::new(&metrics, &settings.namespaces)),
            shards: Mutex::default(),
            namespaces: RwLock::new(Arc::new(settings.namespaces)),
            clock: settings.clock,
            costly: RwLock::default(),
            metrics,
            writes_a_user: settings.writes_a_user,
            writes: Arc::new(Semaphore::new(2 * settings.writes_a_user + OTHER_WRITES)),
            sweep_interval: settings.sweep_interval,
            sweep_progress: Progresses::default(),
            batched_users: Semaphore::new(batch::USERS_AT_ONCE),
            long_merge: Semaphore::new(1),
        }))
    }

    pub fn namespaces(&self) -> Arc<Namespaces> {
        self.0.namespaces.read().clone()
    }

    /// Calls that have begun go on with the old ones.
    pub fn set_namespaces(&self, namespaces: Namespaces) {
        *self.0.counts.write() = CountsByNamespace::new(&self.0.metrics, &namespaces);
        *self.0.namespaces.write() = Arc::new(namespaces);
    }

    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    /// Makes every accepted write durable. No write succeeds afterwards on sled.
    pub async fn close(&self) -> Result<(), Error> {
        Ok(self.0.records.store.close().await?)
    }
}
