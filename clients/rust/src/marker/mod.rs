//! Marks that are queued, and sent in batches in the background.

mod builder;
mod entry;
mod errors;
mod queue;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit, TryAcquireError, watch};
use tokio::task::AbortHandle;

pub use builder::MarkerBuilder;
pub use errors::{MarkError, MarksLeft, Refusal};

use crate::Mark;
use entry::Entry;
use queue::{Phase, Queue};

const CLOSE_AFTER_DROP: Duration = Duration::from_secs(10);

/// Queues marks, and sends them in batches in the background. It comes from
/// [`Client::marker`](crate::Client::marker), and tasks share it by reference or in an `Arc`.
///
/// A batch is sent again under its `request_id` until it is answered, so an outage loses nothing.
/// The queue is in memory: [close](Self::close) the marker before the program ends. One that is
/// only dropped goes on sending for 10 seconds, if the runtime lasts.
pub struct Marker {
    shared: Arc<Shared>,
    worker: AbortHandle,
    runtime: Handle,
}

struct Shared {
    /// The lock, and the signal that the worker and flushes wait on.
    queue: watch::Sender<Queue>,
    /// A permit for each post id that still fits.
    room: Semaphore,
    capacity: usize,
}

impl Marker {
    /// Queues a mark, dated now unless it has `seen_at`. It never waits, and fails if the queue is full.
    pub fn mark(&self, mark: Mark) -> Result<(), MarkError> {
        let entry = Entry::new(mark, self.shared.capacity)?;
        match self.shared.room.try_acquire_many(entry.posts() as u32) {
            Ok(room) => self.push(entry, room),
            Err(TryAcquireError::NoPermits) => Err(MarkError::QueueFull(entry.into_mark())),
            Err(TryAcquireError::Closed) => Err(MarkError::Closed(entry.into_mark())),
        }
    }

    /// As [`Self::mark`], but waits while the queue is full. If it is cancelled, the mark is not queued.
    pub async fn mark_or_wait(&self, mark: Mark) -> Result<(), MarkError> {
        let entry = Entry::new(mark, self.shared.capacity)?;
        match self.shared.room.acquire_many(entry.posts() as u32).await {
            Ok(room) => self.push(entry, room),
            Err(_) => Err(MarkError::Closed(entry.into_mark())),
        }
    }

    fn push(&self, entry: Entry, room: SemaphorePermit<'_>) -> Result<(), MarkError> {
        let mut result = Ok(());
        self.shared.queue.send_if_modified(|queue| {
            if queue.phase != Phase::Open {
                result = Err(MarkError::Closed(entry.into_mark()));
                return false;
            }
            // The worker gives the room back, once the mark is answered.
            room.forget();
            queue.push(entry)
        });
        result
    }

    /// Waits until every mark that was queued before it is answered. If it fails, those left stay queued.
    pub async fn flush(&self, timeout: Duration) -> Result<(), MarksLeft> {
        self.shared.flush(timeout).await
    }

    /// Takes no more marks, flushes, and stops sending. If it fails, the error has the marks that are left.
    pub async fn close(&self, timeout: Duration) -> Result<(), MarksLeft> {
        self.shared.close(&self.worker, timeout).await
    }
}

impl Shared {
    async fn flush(&self, timeout: Duration) -> Result<(), MarksLeft> {
        let mut end = 0;
        self.queue.send_modify(|queue| end = queue.hurry());
        let mut changes = self.queue.subscribe();
        let is_over = |queue: &Queue| queue.phase == Phase::Stopped || queue.has_answered_before(end);
        // However the wait ends, the queue has the verdict.
        drop(tokio::time::timeout(timeout, changes.wait_for(is_over)).await);
        self.queue.borrow().verdict_before(end)
    }

    async fn close(&self, worker: &AbortHandle, timeout: Duration) -> Result<(), MarksLeft> {
        self.queue.send_modify(|queue| queue.phase = queue.phase.max(Phase::Closing));
        self.room.close();
        let mut verdict = self.flush(timeout).await;
        worker.abort();
        self.queue.send_modify(|queue| verdict = queue.stop());
        verdict
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if self.shared.queue.borrow().phase == Phase::Stopped {
            return;
        }
        let verdict = self.shared.queue.borrow().verdict_before(u64::MAX);
        // Said now, since a runtime that is ending never runs the task below.
        if let Err(left) = verdict {
            log::warn!("a marker was dropped without being closed, and {left}");
        }
        let shared = self.shared.clone();
        let worker = self.worker.clone();
        self.runtime.spawn(async move {
            if let Err(left) = shared.close(&worker, CLOSE_AFTER_DROP).await {
                log::error!("a dropped marker has given up: {left}");
            }
        });
    }
}

impl std::fmt::Debug for Marker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Marker").field("capacity", &self.shared.capacity).finish_non_exhaustive()
    }
}
