//! The one way a user's record changes: lock, read, edit, commit, and again on a conflict.

use std::sync::Arc;
use std::time::Duration;

use super::records::{Admit, Stored};
use super::{Engine, Error, keys};
use crate::history::{Encoded, History, Record, Time};
use crate::store::{Change, Key, StoreError};

/// With the waits between them, these take about a second.
const ATTEMPTS: u32 = 48;

/// What an edit answers, and whether the history has to be stored first.
pub enum Edit<T> {
    Store(T),
    Skip(T),
}

/// How much work an edit is, and for whom.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// Microseconds: it runs where it is.
    Light,
    /// It leaves the async threads.
    Heavy,
    /// Heavy, and on a user who may be idle.
    Background,
}

impl Work {
    /// For an edit that looks up or inserts about `posts` posts.
    pub fn of(posts: usize) -> Self {
        if posts <= 2_048 { Self::Light } else { Self::Heavy }
    }
}

pub async fn backoff(attempt: u32) -> Result<(), Error> {
    if attempt + 1 >= ATTEMPTS {
        return Err(
            StoreError::Unavailable("other replicas keep writing the same record first".into()).into()
        );
    }
    // The first conflict is retried at once: the timer's 1 ms is several round trips.
    if attempt > 0 {
        tokio::time::sleep(Duration::from_micros(fastrand::u64(..1_000 << attempt.min(5)))).await;
    }
    Ok(())
}

impl Engine {
    /// Applies `edit` to a copy of the user's history, from which everything
    /// expired has been dropped. An edit that fails changes nothing.
    pub(super) async fn update<T: Send + 'static>(
        &self,
        key: Key,
        work: Work,
        edit: impl Fn(&mut History, Time) -> Result<Edit<T>, Error> + Send + Sync + 'static,
    ) -> Result<T, Error> {
        Ok(self.update_and_measure(key, work, edit).await?.0)
    }

    /// [`Self::update`], which also gives the length of the record afterwards.
    pub(super) async fn update_and_measure<T: Send + 'static>(
        &self,
        key: Key,
        work: Work,
        edit: impl Fn(&mut History, Time) -> Result<Edit<T>, Error> + Send + Sync + 'static,
    ) -> Result<(T, usize), Error> {
        let admit = if work == Work::Background { Admit::No } else { Admit::Yes };
        let edit = Arc::new(edit);
        let mut guard = self.0.records.locks.lock(key).await;
        let mut attempt = 0;
        loop {
            let stored = self.0.records.read_locked(&guard, admit).await?;
            let now = self.now();
            let mut history = stored.record.history.clone();
            history.expire(now, self.0.namespaces.longest_window());

            let edit = edit.clone();
            let edited =
                run(work != Work::Light, move || edit(&mut history, now).map(|edit| (edit, history)));
            let (answer, history) = match edited.await?? {
                (Edit::Store(answer), history) => (answer, history),
                (Edit::Skip(answer), _) => return Ok((answer, stored.record.stored_len())),
            };
            let expected = Some(stored.version);
            let next = self.successor(stored, history, now).await?;
            let record_len = next.0.stored_len();
            let first;
            (guard, first) = self.0.records.commit(guard, expected, next, admit).await?;
            if first {
                return Ok((answer, record_len));
            }
            backoff(attempt).await?;
            attempt += 1;
        }
    }

    /// Replaces whatever is stored for the user, readable or not.
    pub(super) async fn replace_unreadable(&self, key: Key, history: History) -> Result<(), Error> {
        let (record, encoded) = Record::absent(keys::salt(key)).succeed(history);
        let whole = Encoded { cold: Some(encoded.cold.unwrap_or_default()), ..encoded };
        let change = change(&record.history, whole, self.now());
        let guard = self.0.records.locks.lock(key).await;
        self.0.records.commit(guard, None, (record, change), Admit::Yes).await.map(drop)
    }

    /// Seals what is due and encodes. Anything that touches the cold part leaves the async threads.
    async fn successor(
        &self,
        stored: Arc<Stored>,
        mut history: History,
        now: Time,
    ) -> Result<(Record, Change), Error> {
        let costly = history.is_overfull().then(|| self.costly_lists());
        let heavy = costly.is_some() || !stored.record.shares_cold_with(&history);
        run(heavy, move || {
            if let Some(costly) = costly {
                history.compact(&|namespace| costly.of(namespace));
            }
            let (record, encoded) = stored.record.succeed(history);
            match change(&record.history, encoded, now) {
                Change::Delete => (record.removed(), Change::Delete),
                put => (record, put),
            }
        })
        .await
    }
}

/// A history with nothing in it is not stored.
pub fn change(history: &History, Encoded { hot, cold }: Encoded, now: Time) -> Change {
    match history.needed_until() {
        Some(until) => Change::Put { hot, cold, needed_for: Some(until.since(now)) },
        None => Change::Delete,
    }
}

async fn run<T: Send + 'static>(heavy: bool, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    if heavy { Ok(tokio::task::spawn_blocking(work).await?) } else { Ok(work()) }
}
