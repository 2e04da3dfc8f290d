//! Group commit: one thread journals every waiting write, syncs once, and wakes the writers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Durability;
use super::backlog::Backlog;
use super::checkpointer::Checkpointer;
use super::directory::{Directory, Syncer};
use super::faults::Failure;
use super::patch::Patch;
use crate::store::{Key, StoreError};

/// How long a buffered write waits for its sync to start.
const BUFFERED_FOR: Duration = Duration::from_millis(100);

/// Keeps a steady stream of writes from putting off the sync of the first.
const GROUP_BYTES: usize = 1 << 20;

/// So many writes share a sync well enough, and the disk can work while more are prepared.
const MOST_IN_INBOX: usize = 32;

/// A round ends at this age, if sled has the one before. The longer it is, the more of a
/// user's writes reach sled as one.
const ROUND_TIME: Duration = Duration::from_secs(5);

/// At either of these, writes wait until sled has the round before. That bounds the
/// backlog's memory, the length of the wait, and the work after a crash.
const ROUND_BYTES: u64 = 16 << 20;
const ROUND_RECORDS: usize = 16_384;

/// Dropping the sender tells the writer that the store has stopped.
type Done = oneshot::Sender<()>;

struct Submission {
    /// `None` closes the store.
    patch: Option<(Key, Patch)>,
    done: Done,
}

struct Inbox {
    submissions: Vec<Submission>,
    /// Unbounded here: the engine bounds the commits under way.
    worker: Sender<Vec<Submission>>,
}

impl Inbox {
    fn hand_over(&mut self) {
        if !self.submissions.is_empty() {
            _ = self.worker.send(std::mem::take(&mut self.submissions));
        }
    }
}

pub struct Committer {
    inbox: Arc<Mutex<Inbox>>,
    failure: Failure,
}

impl Committer {
    pub fn start(
        directory: &Directory,
        syncer: Syncer,
        backlog: &Arc<Backlog>,
        durability: Durability,
    ) -> Result<Self, StoreError> {
        let (to_worker, queue) = mpsc::channel();
        let failure = Failure::new(directory.path());
        let worker = Worker {
            checkpointer: Checkpointer::start(directory.clone(), backlog.clone(), &failure)?,
            backlog: backlog.clone(),
            syncer,
            delay: if durability == Durability::Sync { Duration::ZERO } else { BUFFERED_FOR },
            queue,
            arrived: VecDeque::new(),
            waiting: Vec::new(),
            runtime: Handle::try_current().ok(),
            sync_due: None,
            round_due: None,
            is_closing: false,
        };
        failure.watch("committer", worker, Worker::run)?;
        Ok(Self {
            inbox: Arc::new(Mutex::new(Inbox { submissions: Vec::new(), worker: to_worker })),
            failure,
        })
    }

    pub fn check(&self) -> Result<(), StoreError> {
        self.failure.check()
    }

    pub async fn commit(&self, key: Key, patch: Patch) -> Result<(), StoreError> {
        self.submit(Some((key, patch))).await
    }

    pub async fn close(&self) -> Result<(), StoreError> {
        self.submit(None).await
    }

    async fn submit(&self, patch: Option<(Key, Patch)>) -> Result<(), StoreError> {
        let (done, finished) = oneshot::channel();
        self.post(Submission { patch, done });
        if finished.await.is_ok() {
            return Ok(());
        }
        self.check()?;
        Err(StoreError::Unavailable("the store is closed".to_owned()))
    }

    /// Writes go to the worker once this thread runs out of tasks. Woken by the first, it would
    /// sync that one alone, and a sync takes as much CPU as a write does.
    fn post(&self, submission: Submission) {
        let mut inbox = self.inbox.lock();
        inbox.submissions.push(submission);
        if inbox.submissions.len() >= MOST_IN_INBOX {
            inbox.hand_over();
        } else if inbox.submissions.len() == 1 {
            drop(inbox);
            let inbox = self.inbox.clone();
            tokio::spawn(async move {
                tokio::task::yield_now().await;
                inbox.lock().hand_over();
            });
        }
    }
}

struct Worker {
    checkpointer: Checkpointer,
    backlog: Arc<Backlog>,
    syncer: Syncer,
    delay: Duration,
    queue: Receiver<Vec<Submission>>,
    arrived: VecDeque<Submission>,
    waiting: Vec<Done>,
    runtime: Option<Handle>,
    /// Set while there are writes that have not been synced.
    sync_due: Option<Instant>,
    /// Set while the running round has writes.
    round_due: Option<Instant>,
    is_closing: bool,
}

impl Worker {
    fn run(&mut self) -> sled::Result<()> {
        loop {
            let is_full = self.gather();
            if self.is_closing {
                break;
            }
            let now = Instant::now();
            if self.sync_due.is_some_and(|due| due <= now) || self.group_is_full() {
                self.sync()?;
            }
            self.wake();
            let is_old = self.round_due.take_if(|due| *due <= now).is_some();
            if is_full || (is_old && !self.backlog.has_ended_round()) {
                self.end_round()?;
            } else if is_old {
                self.round_due = Some(now + ROUND_TIME);
            }
        }
        self.end_round()?;
        self.checkpointer.finish()?;
        self.syncer.close()?;
        self.wake();
        Ok(())
    }

    /// Waits until something is due, and takes the writes that are there. Gives
    /// whether they have filled the round.
    fn gather(&mut self) -> bool {
        if self.arrived.is_empty() {
            let first = match self.sync_due.into_iter().chain(self.round_due).min() {
                None => self.queue.recv().map_err(RecvTimeoutError::from),
                Some(due) => self.queue.recv_timeout(due.saturating_duration_since(Instant::now())),
            };
            self.is_closing = matches!(first, Err(RecvTimeoutError::Disconnected));
            self.arrived.extend(first.into_iter().flatten());
        }
        self.arrived.extend(self.queue.try_iter().flatten());
        let (now, mut records) = (Instant::now(), 0);
        while !self.group_is_full()
            && let Some(Submission { patch, done }) = self.arrived.pop_front()
        {
            self.waiting.push(done);
            let Some((key, patch)) = patch else {
                self.is_closing = true;
                break;
            };
            self.syncer.journal.add(key, &patch);
            records = self.backlog.add(key, patch);
            self.sync_due.get_or_insert(now + self.delay);
            self.round_due.get_or_insert(now + ROUND_TIME);
        }
        records >= ROUND_RECORDS || self.syncer.journal.round_bytes() >= ROUND_BYTES
    }

    fn group_is_full(&self) -> bool {
        self.syncer.journal.unsynced_bytes() >= GROUP_BYTES
    }

    fn sync(&mut self) -> sled::Result<()> {
        self.sync_due.take().map_or(Ok(()), |_| Ok(self.syncer.sync()?))
    }

    fn end_round(&mut self) -> sled::Result<()> {
        self.sync()?;
        self.round_due = None;
        self.checkpointer.hand_over(self.syncer.commits())?;
        self.syncer.journal.start_round();
        Ok(())
    }

    fn wake(&mut self) {
        let (waiting, wake) = (std::mem::take(&mut self.waiting), |all: Vec<Done>| {
            all.into_iter().for_each(|done| _ = done.send(()))
        });
        match &self.runtime {
            // From there it takes one call into the kernel, and from here nearly one for each writer.
            Some(runtime) if waiting.len() > 2 => _ = runtime.spawn(async move { wake(waiting) }),
            _ => wake(waiting),
        }
    }
}
