//! The one way a user's record changes: lock, read, edit, commit, and again on a conflict.
//! The writes that wait for one user share a commit.

use std::time::{Duration, Instant};

use super::job::{Answered, Job, job};
use super::locks::Claim;
use super::records::{Admit, InUse};
use super::uncancellable::uncancellable;
use super::workers::{LONG, work_on};
use super::{Engine, Error, keys};
use crate::history::{Draft, Moment, Record, Time, Write};
use crate::store::{Change, Expected, Key, StoreError};

/// With the waits between them, these take about a second.
const ATTEMPTS: u32 = 64;

/// Listing a post costs about this many lookups.
pub const WORK_A_MARK: usize = 32;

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

impl Engine {
    /// Applies `edit` to the user's history, and returns once the outcome is durable.
    /// `work` tells about how many lookups that takes.
    pub(super) async fn update<T: Send + 'static>(
        &self,
        key: Key,
        work: impl Fn(&Draft) -> usize + Send + 'static,
        edit: impl Fn(&mut Draft) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        Ok(self.update_and_measure(key, Admit::Yes, work, edit).await?.0)
    }

    pub(super) async fn update_and_measure<T: Send + 'static>(
        &self,
        key: Key,
        admit: Admit,
        work: impl Fn(&Draft) -> usize + Send + 'static,
        edit: impl Fn(&mut Draft) -> Result<T, Error> + Send + 'static,
    ) -> Answered<T> {
        let (job, mut answer) = job(work, edit);
        let claim = self.0.records.locks.queue(key, job, self.0.writes_a_user)?;
        let answered = tokio::select! {
            biased;
            answered = &mut answer => answered,
            claim = claim.lock() => {
                self.do_jobs(claim, admit).await;
                answer.await
            }
        };
        // Only a panic drops a job unanswered.
        answered.unwrap_or(Err(Error::Internal))
    }

    /// Until it has taken the jobs, this can be cancelled, and the next in line does them.
    async fn do_jobs(&self, claim: Claim, admit: Admit) {
        // A commit outlives a call that gives up on it, so the server's limit on calls
        // would not keep them from piling up behind a disk that has stalled.
        let turn = self.0.commits.clone().acquire_owned().await;
        let mut in_use = self.0.records.read_for_write(&claim, admit).await;
        if let Ok(in_use) = &mut in_use {
            self.0.records.make_room_to_copy(in_use).await;
        }
        let (engine, mut jobs) = (self.clone(), claim.take_jobs());
        let commit = uncancellable(async move {
            let stored = async { engine.commit_jobs(&claim, in_use?, &mut jobs, admit).await }.await;
            jobs.into_iter().for_each(|job| job.answer(stored.clone()));
            drop((claim, turn));
        });
        commit.await;
    }

    /// Gives the length of the record afterwards.
    async fn commit_jobs(
        &self,
        claim: &Claim,
        mut in_use: InUse,
        jobs: &mut Vec<Box<dyn Job>>,
        admit: Admit,
    ) -> Result<usize, Error> {
        let (records, started, mut attempt) = (&self.0.records, Instant::now(), 0);
        loop {
            let (stored, moment) = (in_use.stored.clone(), self.moment());
            let mut draft = stored.record.draft(moment);
            let work =
                jobs.iter().map(|job| job.work(&draft)).sum::<usize>() + work_on(stored.record.stored_len());
            let mut editing = std::mem::take(jobs);
            let edit = move || {
                editing.iter_mut().for_each(|job| job.edit(&mut draft));
                (editing, draft)
            };
            (*jobs, draft) = records.workers.run(work, edit).await?;

            let (costly, work) = (self.costly_lists(), if draft.may_seal() { LONG } else { work });
            let finish = move || stored.record.finish(draft, &|namespace| costly.of(namespace));
            let news = match records.workers.run(work, finish).await? {
                None if in_use.is_current => return Ok(in_use.stored.record.stored_len()),
                None => None,
                Some((record, write)) => {
                    let waited = if attempt > 1 { started.elapsed() } else { Duration::ZERO };
                    let (expected, len) =
                        (Expected { version: in_use.stored.version, waited }, record.stored_len());
                    let change = change(&record, write, moment.now);
                    let Some(news) = records.commit(claim, Some(expected), (record, change), admit).await?
                    else {
                        return Ok(len);
                    };
                    self.0.metrics.commit_conflicts.inc_by(in_use.is_current.into());
                    // What the conflict brought is stale after a wait, but the next one brings the rest.
                    backoff(attempt).await?;
                    Some(news)
                }
            };
            in_use = Box::pin(records.refresh(claim.key, Some(in_use), news, admit)).await?;
            attempt += 1;
        }
    }

    /// Replaces whatever is stored for the user, readable or not, with an erasure.
    pub(super) async fn erase_unreadable(&self, key: Key) -> Result<(), Error> {
        let (engine, claim) = (self.clone(), self.0.records.locks.lock(key).await);
        let (absent, moment) = (Record::absent(keys::salt(key)), self.moment());
        let mut draft = absent.draft(moment);
        draft.erase();
        let (record, write) = absent.finish(draft, &|_| &[]).ok_or(Error::Internal)?;
        let change = change(&record, write, moment.now);
        uncancellable(async move {
            engine.0.records.commit(&claim, None, (record, change), Admit::Yes).await.map(drop)
        })
        .await
    }

    fn moment(&self) -> Moment {
        Moment {
            now: self.now(),
            longest: self.0.namespaces.read().longest_window(),
            nonce: fastrand::u64(..),
        }
    }
}

fn change(record: &Record, write: Write, now: Time) -> Change {
    let needed_for = record.history.needed_until().unwrap_or(now).since(now);
    match write {
        Write::Entry(entry) => Change::Append { entry, needed_for },
        Write::Base(base) => Change::Replace { base, needed_for: Some(needed_for) },
        Write::Removal => Change::Remove,
    }
}
