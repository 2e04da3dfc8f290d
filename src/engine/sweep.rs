//! The sweep: it seals and expires the slices of users who are not writing, and
//! removes records with nothing left in them.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use super::records::Admit;
use super::update::{Edit, Work};
use super::{Engine, Error, keys};
use crate::history::{History, Outline};
use crate::store::{Cursor, Key};

/// A paced sweep rests this many times as long as it has worked.
const REST_PER_WORK: u32 = 9;

/// Enough rewrites at once to share a sync, few enough not to delay callers' writes.
const REWRITES_AT_ONCE: usize = 64;

/// The right to sweep must outlast one page of a scan, however short the interval.
const SHORTEST_CLAIM: Duration = Duration::from_secs(10);

/// A process that restarts more often than the interval still has to sweep.
const FIRST_SWEEP_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Leaves most of the time to callers.
    Gentle,
    Full,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Swept {
    /// The users left with a record, and the bytes of those records.
    pub users: u64,
    pub bytes: u64,
    pub damaged: u64,
}

impl Engine {
    /// Sweeps once every `interval`, for as long as it is polled.
    pub async fn keep_sweeping(&self, interval: Duration) {
        tokio::time::sleep(interval.min(FIRST_SWEEP_WITHIN)).await;
        loop {
            let started = Instant::now();
            match self.sweep(interval, Pace::Gentle).await {
                Ok(Some(Swept { users, bytes, damaged })) => {
                    tracing::debug!(users, bytes, seconds = started.elapsed().as_secs(), "swept");
                    if damaged > 0 {
                        tracing::warn!(
                            damaged,
                            "the sweep passed over unreadable records; ForgetUser clears one"
                        );
                    }
                }
                Ok(None) => {}
                Err(error) => {
                    self.0.metrics.sweep_failures.inc();
                    tracing::warn!("the sweep ended early: {error}");
                }
            }
            tokio::time::sleep(interval.saturating_sub(started.elapsed())).await;
        }
    }

    /// Visits every user once. A slice is sealed if it has ended and has had no
    /// mark for `interval`. `None` if another replica has the right to sweep.
    pub async fn sweep(&self, interval: Duration, pace: Pace) -> Result<Option<Swept>, Error> {
        let (store, metrics) = (&self.0.records.store, &self.0.metrics);
        let (mut swept, mut visited) = (Swept::default(), 0);
        let mut cursor = Some(Cursor::default());
        while let Some(from) = cursor {
            let started = Instant::now();
            if !store.claim_sweep(interval.max(SHORTEST_CLAIM)).await? {
                return Ok(None);
            }
            let page = store.scan(from).await?;
            cursor = page.next;
            let users = page.records.into_iter().filter(|(key, _)| keys::is_user(*key));
            let visits: Vec<_> = users.map(|(key, hot)| self.visit(key, hot, interval)).collect();
            visited += visits.len() as i64;
            let mut visits = stream::iter(visits).buffer_unordered(REWRITES_AT_ONCE);
            while let Some(visit) = visits.next().await {
                match visit {
                    Ok(record_len) => {
                        swept.users += u64::from(record_len > 0);
                        swept.bytes += keys::stored_bytes(record_len) as u64;
                    }
                    Err(Error::Record(_)) => swept.damaged += 1,
                    Err(error) => return Err(error),
                }
            }
            metrics.sweep_visited_users.set(visited);
            if pace == Pace::Gentle {
                tokio::time::sleep((started.elapsed() * REST_PER_WORK).min(SHORTEST_CLAIM / 2)).await;
            }
        }
        metrics.stored_users.set(swept.users as i64);
        metrics.stored_bytes.set(swept.bytes as i64);
        metrics.sweep_completed_timestamp_seconds.set(self.now().0 / 1_000_000);
        Ok(Some(swept))
    }

    /// Returns the length of the record afterwards. Most need nothing, which
    /// the hot part from the scan shows without a lock or a further read.
    async fn visit(&self, key: Key, hot: Vec<u8>, quiet: Duration) -> Result<usize, Error> {
        let (longest, records) = (self.0.namespaces.longest_window(), &self.0.records);
        let outline = match Outline::decode(keys::salt(key), &hot) {
            Ok(outline) => outline,
            // The scan may have given only part of it.
            Err(_) => records.read_locked(&records.locks.lock(key).await, Admit::No).await?.record.outline(),
        };
        if !outline.needs_sweep(self.now(), longest, quiet) {
            return Ok(outline.stored_len());
        }
        let costly = self.costly_lists();
        let seal = move |history: &mut History, now| {
            history.seal_ended(now, quiet, &|namespace| costly.of(namespace));
            Ok(Edit::Store(()))
        };
        let ((), record_len) = self.update_and_measure(key, Work::Background, seal).await?;
        self.0.metrics.sweep_rewrites.inc();
        Ok(record_len)
    }
}
