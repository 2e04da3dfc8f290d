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
mod job;
mod keys;
pub mod limits;
mod locks;
mod mark;
mod namespaces;
mod probe;
mod records;
mod snapshot;
mod sweep;
mod take;
#[cfg(test)]
mod tests;
mod uncancellable;
mod undo;
mod update;
mod workers;

use std::sync::Arc;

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

use crate::history::{Draft, Time};
use crate::metrics::Metrics;
use crate::store::{Loaded, Shards, Store, StoreError};
use costly::CostlyLists;
use counts::CountsByNamespace;
use records::Records;

/// Of all users together.
const COMMITS_AT_ONCE: usize = 2_048;

pub struct Settings {
    pub namespaces: Namespaces,
    /// For decoded records.
    pub cache_bytes: u64,
    /// How many writes may wait for one user.
    pub writes_a_user: usize,
    pub clock: Clock,
}

/// Clones are handles to one engine.
#[derive(Clone)]
pub struct Engine(Arc<Inner>);

struct Inner {
    records: Records,
    namespaces: RwLock<Arc<Namespaces>>,
    counts: RwLock<CountsByNamespace>,
    /// As of the last probe.
    shards: Mutex<Shards>,
    clock: Clock,
    costly: RwLock<Arc<CostlyLists>>,
    metrics: Arc<Metrics>,
    writes_a_user: usize,
    commits: Arc<Semaphore>,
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
        let engine = Self(Arc::new(Inner {
            records: Records::new(store, settings.cache_bytes, metrics.clone()),
            counts: RwLock::new(CountsByNamespace::new(&metrics, &settings.namespaces)),
            shards: Mutex::default(),
            namespaces: RwLock::new(Arc::new(settings.namespaces)),
            clock: settings.clock,
            costly: RwLock::default(),
            metrics,
            writes_a_user: settings.writes_a_user,
            commits: Arc::new(Semaphore::new(COMMITS_AT_ONCE)),
            batched_users: Semaphore::new(batch::USERS_AT_ONCE),
            long_merge: Semaphore::new(1),
        }));
        // No promise rests on them, and their shard may be down. Each probe tries again.
        _ = engine.refresh_costly().await;
        Ok(engine)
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

    /// Adds the source's history to the target's.
    ///
    /// The source is read before the target is locked, so opposite merges cannot deadlock.
    pub async fn merge(&self, source: &str, target: &str) -> Result<(), Error> {
        if source == target {
            return Ok(());
        }
        let read = || self.0.records.read(keys::user(source));
        let (mut in_use, mut _turn) = (read().await?, None);
        if in_use.stored.record.stored_len() > records::SHORT_RECORD {
            // The target grows as long, which its own room does not allow for.
            // To keep the source's room while waiting for the target's could deadlock.
            drop(in_use);
            _turn = Some(self.0.long_merge.acquire().await);
            in_use = read().await?;
            in_use.room = None;
        }
        let source = in_use.stored;
        let marks = source.record.history.marks();
        if marks == 0 {
            return Ok(());
        }
        let work = move |draft: &Draft| update::WORK_A_MARK * (marks + draft.history().marks());
        self.update(keys::user(target), work, move |draft| Ok(draft.merge(&source.record.history)?)).await
    }

    /// Makes every accepted write durable. No write succeeds afterwards on sled.
    pub async fn close(&self) -> Result<(), Error> {
        Ok(self.0.records.store.close().await?)
    }
}
