//! The one way a user's record changes. `docs/internals.md` follows a write from end to end.
//!
//! Each key in use has a line. Whoever is at its head has the [`Turn`], and passes it on by
//! dropping it. When writes are next, all that wait share one commit, in a task of their own.
//! No caller can cancel that, so the cache always follows the store.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::clock::Reading;
use super::records::{Admit, Commitment, InUse, Stored};
use super::{Engine, Error, keys};
use crate::history::{Applied, Context, Op, Record, Refusal, Reply};
use crate::store::{Expected, Key, StoreError};

/// With the waits between them, these take about a second.
const ATTEMPTS: u32 = 64;

/// What a caller's ops came to, once that is durable.
pub struct Written<S = Arc<Stored>> {
    pub ops: Vec<Op>,
    /// One for each of them.
    pub replies: Vec<Result<Reply, Refusal>>,
    /// The record afterwards.
    pub stored: S,
    /// Whether the commit that they shared stored anything.
    pub has_stored: bool,
}

/// It has the record, unless its caller asked for [`Admit::Discard`].
type WrittenOrDiscarded = Written<Option<Arc<Stored>>>;

/// One caller's write, until it is answered.
struct Waiting {
    ops: Vec<Op>,
    admit: Admit,
    caller: oneshot::Sender<Result<WrittenOrDiscarded, Error>>,
    /// A write can outlive its call, so the server's limit on calls would not
    /// keep them from piling up behind a disk that has stalled.
    _permit: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
struct Line {
    writes: Vec<Waiting>,
    others: VecDeque<oneshot::Sender<Turn>>,
    /// Writes and others take turns, so that neither can keep the other out.
    writes_were_last: bool,
}

#[derive(Default)]
pub struct Lines(Mutex<HashMap<Key, Line>>);

/// The right to read and write one key in the store.
pub struct Turn {
    engine: Engine,
    key: Key,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (engine, key) = (&self.engine, self.key);
        let mut lines = engine.0.lines.0.lock();
        let Some(line) = lines.get_mut(&key) else { return };
        line.others.retain(|waiter| !waiter.is_closed());
        line.writes.retain(|write| !write.caller.is_closed());
        // The lock is free before the next turn is made, since that may be dropped at once.
        if (line.writes_were_last || line.writes.is_empty())
            && let Some(waiter) = line.others.pop_front()
        {
            line.writes_were_last = false;
            drop(lines);
            _ = waiter.send(Turn { engine: engine.clone(), key });
        } else if line.writes.is_empty() {
            lines.remove(&key);
        } else {
            line.writes_were_last = true;
            let writes = std::mem::take(&mut line.writes);
            drop(lines);
            Turn { engine: engine.clone(), key }.commit_in_a_task(writes);
        }
    }
}

impl Engine {
    /// Waits until nobody else reads or writes `key` in the store.
    pub(super) async fn turn(&self, key: Key) -> Result<Turn, Error> {
        let next = match self.0.lines.0.lock().entry(key) {
            Entry::Vacant(free) => {
                free.insert(Line::default());
                return Ok(Turn { engine: self.clone(), key });
            }
            Entry::Occupied(mut line) => {
                let (waiter, next) = oneshot::channel();
                let others = &mut line.get_mut().others;
                if others.len() == others.capacity() {
                    others.retain(|waiter| !waiter.is_closed());
                }
                others.push_back(waiter);
                next
            }
        };
        next.await.map_err(|_| Error::Internal)
    }

    /// Applies `ops` to a user's record, in order and in one commit.
    pub(super) async fn write_all(&self, key: Key, ops: Vec<Op>) -> Result<Written, Error> {
        let admit = if ops.iter().all(is_background) { Admit::No } else { Admit::Yes };
        let Written { ops, replies, stored, has_stored } = self.write_with(admit, key, ops).await?;
        Ok(Written { ops, replies, stored: stored.ok_or(Error::Internal)?, has_stored })
    }

    /// The same, for a caller that decides whether the record enters the cache.
    pub(super) async fn write_with(
        &self,
        admit: Admit,
        key: Key,
        ops: Vec<Op>,
    ) -> Result<WrittenOrDiscarded, Error> {
        let (caller, written) = oneshot::channel();
        let permits = if ops.iter().all(is_background) { &self.0.background_writes } else { &self.0.writes };
        let write = Waiting { ops, admit, caller, _permit: permits.clone().acquire_owned().await.ok() };
        if let Some(write) = self.join_line(key, write)? {
            Turn { engine: self.clone(), key }.commit_in_a_task(vec![write]);
        }
        // Only a panic drops a write unanswered.
        written.await.unwrap_or(Err(Error::Internal))
    }

    pub(super) async fn write(&self, key: Key, op: Op) -> Result<Result<Reply, Refusal>, Error> {
        self.write_all(key, vec![op]).await?.replies.pop().ok_or(Error::Internal)
    }

    /// Gives `write` back if there was no line, and so it has the turn.
    fn join_line(&self, key: Key, write: Waiting) -> Result<Option<Waiting>, Error> {
        match self.0.lines.0.lock().entry(key) {
            Entry::Vacant(free) => {
                free.insert(Line { writes_were_last: true, ..Line::default() });
                Ok(Some(write))
            }
            Entry::Occupied(mut line) => {
                let (writes, most) = (&mut line.get_mut().writes, self.0.writes_a_user.max(1));
                if writes.len() >= writes.capacity().min(most) {
                    writes.retain(|write| !write.caller.is_closed());
                }
                if writes.len() >= most {
                    return Err(Error::UserBusy(writes.len()));
                }
                writes.push(write);
                Ok(None)
            }
        }
    }

    /// Replaces whatever is stored for the user, readable or not, with an erasure.
    pub(super) async fn erase_unreadable(&self, key: Key) -> Result<(), Error> {
        let turn = self.turn(key).await?;
        let erase = async move {
            let (engine, absent) = (&turn.engine, Record::absent(keys::salt(key)));
            let erase = |context: &Context<'_>| absent.apply([&Op::Erase { until: None }], context);
            let next =
                engine.in_context(engine.0.records.read_clock()?, erase).next.ok_or(Error::Internal)?;
            engine.0.records.commit(key, None, next, Admit::Yes).await.map(drop)
        };
        tokio::spawn(erase).await?
    }

    fn in_context<T>(
        &self,
        Reading { now, proven_now, .. }: Reading,
        work: impl FnOnce(&Context<'_>) -> T,
    ) -> T {
        let (costly, namespaces, store) = (self.costly_lists(), self.namespaces(), &self.0.records.store);
        work(&Context {
            now,
            proven_now,
            namespaces: namespaces.kept(),
            quiet: self.0.sweep_interval,
            costly: &|namespace| costly.of(namespace),
            stores_repeats: store.shows_undurable_commits(),
            most_entries: store.most_entries(),
        })
    }
}

/// Whether `op` is upkeep of a user who may well be idle.
fn is_background(op: &Op) -> bool {
    matches!(op, Op::Sweep { .. } | Op::Restore(_))
}

fn ops(writes: &[Waiting]) -> impl Iterator<Item = &Op> {
    writes.iter().flat_map(|write| &write.ops)
}

impl Turn {
    fn commit_in_a_task(self, mut writes: Vec<Waiting>) {
        // Without a runtime the process is ending, and nobody waits for an answer.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn(async move {
            match self.commit(&mut writes).await {
                Ok(written) => self.answer(writes, written),
                Err(error) => writes.into_iter().for_each(|write| _ = write.caller.send(Err(error.clone()))),
            }
        });
    }

    /// Reads, applies and stores, and does so again if another replica came first.
    /// The result has the replies to all `writes`, and no ops.
    async fn commit(&self, writes: &mut Vec<Waiting>) -> Result<WrittenOrDiscarded, Error> {
        let (records, started) = (&self.engine.0.records, Instant::now());
        let admit = writes.iter().map(|write| write.admit).max().unwrap_or(Admit::No);
        let mut in_use = records.last_known(self.key, admit).await?;
        if in_use.lacks_room() {
            in_use = match Box::pin(records.make_room(self.key, in_use, admit)).await {
                Some(in_use) => in_use,
                None => Box::pin(records.refresh(self.key, None, None, admit)).await?,
            };
        }
        writes.retain(|write| !write.caller.is_closed());
        let mut attempt = 0;
        loop {
            let Applied { replies, next } = self.apply(&in_use, writes, records.read_clock()?).await?;
            let written = |stored, has_stored| Ok(Written { ops: Vec::new(), replies, stored, has_stored });
            let (version, was_current) = (in_use.stored.version, in_use.is_current);
            let (known, news) = match next {
                None if was_current => return written(Some(in_use.stored), false),
                None => (Some(in_use), None),
                Some(next) => {
                    // A record that was just read seldom meets a conflict, so that can be discarded too.
                    let lets_go = admit == Admit::Discard && was_current && in_use.room.is_none();
                    let known = (!lets_go).then_some(in_use);
                    let waited = if attempt > 1 { started.elapsed() } else { Duration::ZERO };
                    let expected = Some(Expected { version, waited });
                    let news = match records.commit(self.key, expected, next, admit).await? {
                        Commitment::Stored(stored) => return written(stored, true),
                        Commitment::Conflict(news) => news,
                        Commitment::Unsure(news) if ops(writes).all(Op::is_safe_to_repeat) => news,
                        Commitment::Unsure(_) => {
                            let problem = "the store's reply was lost, so the write may have happened";
                            return Err(StoreError::Unavailable(problem.to_owned()).into());
                        }
                    };
                    self.engine.0.metrics.commit_conflicts.inc_by(was_current.into());
                    // What the conflict brought is stale after a wait, but the next one brings the rest.
                    backoff(attempt).await?;
                    (known, (!lets_go).then_some(news))
                }
            };
            in_use = Box::pin(records.refresh(self.key, known, news, admit)).await?;
            attempt += 1;
        }
    }

    async fn apply(&self, in_use: &InUse, writes: &mut Vec<Waiting>, now: Reading) -> Result<Applied, Error> {
        let (engine, record) = (&self.engine, &in_use.stored.record);
        let at_once = |context: &Context<'_>| {
            (!record.is_long_to_apply(ops(writes), context)).then(|| record.apply(ops(writes), context))
        };
        if let Some(applied) = engine.in_context(now, at_once) {
            return Ok(applied);
        }
        let (moved, stored, lent) = (engine.clone(), in_use.stored.clone(), std::mem::take(writes));
        let apply = move || (moved.in_context(now, |context| stored.record.apply(ops(&lent), context)), lent);
        let applied;
        (applied, *writes) = engine.0.records.workers.run(true, apply).await?;
        Ok(applied)
    }

    fn answer(&self, writes: Vec<Waiting>, all: WrittenOrDiscarded) {
        let mut replies = all.replies.into_iter();
        for Waiting { ops, caller, .. } in writes {
            let replies: Vec<_> = replies.by_ref().take(ops.len()).collect();
            ops.iter().zip(&replies).for_each(|(op, reply)| self.engine.count_write(op, reply));
            _ = caller.send(Ok(Written {
                ops,
                replies,
                stored: all.stored.clone(),
                has_stored: all.has_stored,
            }));
        }
    }
}

pub async fn backoff(attempt: u32) -> Result<(), Error> {
    if attempt + 1 >= ATTEMPTS {
        return Err(
            StoreError::Unavailable("other replicas keep writing the same record first".into()).into()
        );
    }
    // The first conflicts are retried at once: the timer's 1 ms is several round trips.
    if attempt > 2 {
        tokio::time::sleep(Duration::from_micros(fastrand::u64(..1_000 << (attempt - 2).min(5)))).await;
    }
    Ok(())
}
