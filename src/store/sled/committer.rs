//! Group commit: one thread applies every waiting write, syncs once, and wakes the writers.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::directory::{Directory, Syncer, unwinding};
use super::{Durability, layout};
use crate::store::{Change, Key, StoreError};

/// How long a buffered write waits for its sync to start.
const BUFFERED_FOR: Duration = Duration::from_millis(100);

/// Keeps a steady stream of writes from putting off the sync of the first.
const LARGEST_GROUP: usize = 1_024;

/// Dropping the sender tells the writer that the store has stopped.
type Done = oneshot::Sender<()>;

struct Job {
    /// `None` closes the store.
    change: Option<(Key, Change)>,
    done: Done,
}

pub struct Committer {
    /// Unbounded here: the engine bounds the commits under way.
    jobs: Sender<Job>,
    failure: Arc<OnceLock<String>>,
}

impl Committer {
    pub fn start(directory: Directory, syncer: Syncer, durability: Durability) -> Result<Self, StoreError> {
        let (jobs, queue) = mpsc::channel();
        let failure = Arc::new(OnceLock::new());
        let mut worker = Worker { directory, syncer, durability, queue, waiting: Vec::new() };
        let report = failure.clone();
        let run = move || {
            // After an error sled refuses all writes until it is reopened. The
            // cause is set before `worker` drops and wakes the writers.
            if let Err(error) = unwinding(|| worker.run()) {
                report.get_or_init(|| worker.directory.explain(&error));
            }
        };
        match std::thread::Builder::new().name("committer".to_owned()).spawn(run) {
            Ok(_) => Ok(Self { jobs, failure }),
            Err(error) => Err(StoreError::Failed(format!("cannot start a thread: {error}"))),
        }
    }

    pub fn check(&self) -> Result<(), StoreError> {
        self.failure.get().map_or(Ok(()), |cause| Err(StoreError::Failed(cause.clone())))
    }

    pub async fn commit(&self, key: Key, change: Change) -> Result<(), StoreError> {
        self.submit(Some((key, change))).await
    }

    pub async fn close(&self) -> Result<(), StoreError> {
        self.submit(None).await
    }

    async fn submit(&self, change: Option<(Key, Change)>) -> Result<(), StoreError> {
        let (done, finished) = oneshot::channel();
        if self.jobs.send(Job { change, done }).is_ok() && finished.await.is_ok() {
            return Ok(());
        }
        self.check()?;
        Err(StoreError::Unavailable("the store is closed".to_owned()))
    }
}

struct Worker {
    directory: Directory,
    syncer: Syncer,
    durability: Durability,
    queue: Receiver<Job>,
    waiting: Vec<Done>,
}

impl Worker {
    fn run(&mut self) -> sled::Result<()> {
        // Set while there are writes that have not been synced.
        let mut sync_due: Option<Instant> = None;
        let mut is_closing = false;
        while !is_closing {
            let first = match sync_due {
                None => self.queue.recv().map_err(RecvTimeoutError::from),
                Some(due) => self.queue.recv_timeout(due.saturating_duration_since(Instant::now())),
            };
            is_closing = matches!(first, Err(RecvTimeoutError::Disconnected));
            // Lazy, so that a write that arrives while others are applied still joins them.
            let group = first.into_iter().chain(self.queue.try_iter()).take(LARGEST_GROUP);
            let changes = group.filter_map(|Job { change, done }| {
                self.waiting.push(done);
                is_closing |= change.is_none();
                change
            });
            layout::write(&self.directory.db, changes)?;

            let delay = if self.durability == Durability::Sync { Duration::ZERO } else { BUFFERED_FOR };
            if *sync_due.get_or_insert_with(|| Instant::now() + delay) <= Instant::now() {
                self.syncer.sync(&self.directory.db)?;
                sync_due = None;
            }
            if !is_closing {
                self.wake();
            }
        }
        self.syncer.close(&self.directory.db)?;
        self.wake();
        Ok(())
    }

    fn wake(&mut self) {
        self.waiting.drain(..).for_each(|done| _ = done.send(()));
    }
}
