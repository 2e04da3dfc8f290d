//! Sends the batches, one call at a time, until each mark is answered.

use std::collections::{HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::time::{Instant, sleep, timeout_at};

use super::entry::Entry;
use super::queue::Queued;
use super::{Refusal, Shared};
use crate::backoff::Backoff;
use crate::connection::Connection;
use crate::{BatchMarkSeenResponse, Code, Error, MarkFailure, proto};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

pub type OnRefusal = Box<dyn FnMut(Refusal) + Send>;

struct Batch {
    request_id: String,
    marks: Vec<Queued>,
}

impl Batch {
    fn encode(&self) -> Bytes {
        let request_id = self.request_id.clone();
        let mut request =
            proto::BatchMarkSeenRequest { marks: Vec::new(), request_id, partial: true }.encode_to_vec();
        request.reserve(self.marks.iter().map(|mark| mark.entry.bytes).sum());
        for mark in &self.marks {
            mark.entry.append_to(&mut request);
        }
        request.into()
    }
}

pub struct Worker {
    connection: Arc<Connection>,
    shared: Arc<Shared>,
    on_refusal: OnRefusal,
    /// Of each batch, all the entries of the users who were busy or on a dead shard. The server
    /// remembers a request id for each user with that user's entries, so these are faithful retries.
    remainders: VecDeque<Batch>,
    remainder_due: Instant,
    remainder_backoff: Backoff,
}

impl Worker {
    pub(super) fn new(connection: Arc<Connection>, shared: Arc<Shared>, on_refusal: OnRefusal) -> Self {
        let remainders = VecDeque::new();
        Self {
            connection,
            shared,
            on_refusal,
            remainders,
            remainder_due: Instant::now(),
            remainder_backoff: BACKOFF,
        }
    }

    pub async fn run(mut self) {
        let mut changes = self.shared.queue.subscribe();
        loop {
            let now = Instant::now();
            let batch_due = changes.borrow_and_update().batch_due();
            if let Some(remainder) = self.remainders.pop_front_if(|_| self.remainder_due <= now) {
                self.send_remainder(remainder).await;
            } else if batch_due.is_some_and(|due| due <= now) {
                self.send_new_batch().await;
            } else {
                let remainder_due = self.remainders.front().map(|_| self.remainder_due);
                // Neither result matters: the queue's sender lives as long as this worker.
                match batch_due.into_iter().chain(remainder_due).min() {
                    Some(due) => drop(timeout_at(due, changes.changed()).await),
                    None => drop(changes.changed().await),
                }
            }
        }
    }

    async fn send_new_batch(&mut self) {
        let mut marks = Vec::new();
        self.shared.queue.send_modify(|queue| marks = queue.cut_batch());
        let Some(remainder) = self.deliver(Batch { request_id: proto::new_request_id(), marks }).await else {
            return;
        };
        if self.remainders.is_empty() {
            self.remainder_due = Instant::now() + self.remainder_backoff.next_pause();
        }
        self.remainders.push_back(remainder);
    }

    async fn send_remainder(&mut self, remainder: Batch) {
        match self.deliver(remainder).await {
            Some(remainder) => {
                self.remainders.push_back(remainder);
                self.remainder_due = Instant::now() + self.remainder_backoff.next_pause();
            }
            None => self.remainder_backoff = BACKOFF,
        }
    }

    /// Settles what the server answers, and gives the remainder.
    async fn deliver(&mut self, batch: Batch) -> Option<Batch> {
        let failures = self.send_until_answered(&batch).await;
        let (unavailable, refusals): (Vec<_>, Vec<_>) =
            failures.into_iter().partition(|failure| failure.error.code() == Code::Unavailable);
        let entry_of = |failure: &MarkFailure| &*batch.marks[failure.index].entry;
        let stuck_users: HashSet<_> = unavailable.iter().map(|failure| entry_of(failure).user_id()).collect();

        // A stuck user's refused entry is sent again with the rest, and is reported after its last time.
        for refusal in refusals {
            let entry = entry_of(&refusal);
            if !stuck_users.contains(entry.user_id()) {
                self.report(entry, refusal.error);
            }
        }
        let (stuck, answered): (Vec<_>, Vec<_>) =
            batch.marks.iter().cloned().partition(|mark| stuck_users.contains(mark.entry.user_id()));

        // Before a flush can hear of the answers, since its caller may count on the room.
        self.shared.room.add_permits(answered.iter().map(|mark| mark.entry.posts()).sum());
        self.shared.queue.send_modify(|queue| {
            queue.remove_answered(&answered);
            if let Some(failure) = unavailable.first() {
                queue.last_error = Some(failure.error.clone());
            } else if self.remainders.is_empty() {
                queue.last_error = None;
            }
        });
        if stuck.is_empty() { None } else { Some(Batch { request_id: batch.request_id, marks: stuck }) }
    }

    async fn send_until_answered(&mut self, batch: &Batch) -> Vec<MarkFailure> {
        let request = batch.encode();
        let entries = batch.marks.len();
        let mut backoff = BACKOFF;
        loop {
            let reply = self.connection.call_once("BatchMarkSeen", request.clone(), CALL_TIMEOUT).await;
            match reply.and_then(|reply| BatchMarkSeenResponse::read(reply, entries)) {
                Ok(response) => return response.failures,
                Err(error) if can_never_succeed(&error) => {
                    return (0..entries).map(|index| MarkFailure { index, error: error.clone() }).collect();
                }
                Err(error) => self.shared.queue.send_modify(|queue| queue.last_error = Some(error)),
            }
            sleep(backoff.next_pause()).await;
        }
    }

    fn report(&mut self, entry: &Entry, error: Error) {
        let refusal = Refusal { mark: entry.clone().into_mark(), error };
        if catch_unwind(AssertUnwindSafe(|| (self.on_refusal)(refusal))).is_err() {
            log::error!("the marker's on_refusal panicked");
        }
    }
}

/// Any other failure of a whole call, even a bad token, can be mended while the marks wait.
fn can_never_succeed(error: &Error) -> bool {
    matches!(error.code(), Code::InvalidArgument | Code::OutOfRange | Code::ResourceExhausted)
}
