//! Admitting large calls by their size, before they are read.
//!
//! A request takes many times its bytes while it is worked on, and calls that advance together all
//! end late. So only a few large ones are at work, and the rest wait in order, as their bytes. One
//! that would not be answered in time is refused early. Small calls pass by.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tonic::Status;

use super::call::Call;
use super::refusals::Refusals;
use super::{status, wire};

/// A call's weight is about the KiB that it takes while it is worked on.
const KIB_AN_ENTRY: usize = 2;
const BYTES_A_REQUEST_BYTE: usize = 4;

/// Even a server full of calls of this weight is not short of memory.
const SMALL: usize = 128;

/// The weight that can be at work in each queue. It is enough for two batches of 10,000 entries.
const AT_WORK: usize = 48 << 10;

/// Refusals wait their turns, which come at most this many times as often as answers.
const REFUSALS_AN_ANSWER: u32 = 8;

/// Batches have a queue of their own, so that no ranker's large call waits for a job's.
#[derive(Default)]
pub struct Admission {
    batches: Queue,
    singles: Queue,
}

impl Admission {
    pub async fn single(&self, call: &Call) -> Result<Option<Admitted<'_>>, Status> {
        self.singles.admit(weight(call, 0), call.deadline).await
    }

    pub async fn batch(&self, call: &Call) -> Result<Option<Admitted<'_>>, Status> {
        self.batches.admit(weight(call, wire::count_entries(&call.message)?), call.deadline).await
    }
}

fn weight(call: &Call, entries: usize) -> usize {
    (entries * KIB_AN_ENTRY + call.message.len() * BYTES_A_REQUEST_BYTE / 1_024).min(AT_WORK)
}

struct Queue {
    at_work: Semaphore,
    load: Mutex<Load>,
    refusals: Refusals,
}

#[derive(Default)]
struct Load {
    /// Of the calls that wait or are at work.
    weight: usize,
    /// How long the queue has lately taken for a weight of 1.
    pace: Duration,
}

impl Default for Queue {
    fn default() -> Self {
        Self { at_work: Semaphore::new(AT_WORK), load: Mutex::default(), refusals: Refusals::default() }
    }
}

/// A call's place in a queue.
pub struct Admitted<'a> {
    queue: &'a Queue,
    weight: usize,
    at_work: Option<(Instant, SemaphorePermit<'a>)>,
}

impl Queue {
    async fn admit(&self, weight: usize, deadline: Instant) -> Result<Option<Admitted<'_>>, Status> {
        if weight <= SMALL {
            Ok(None)
        } else {
            Box::pin(self.wait_for_turn(weight, deadline)).await.map(Some)
        }
    }

    async fn wait_for_turn(&self, weight: usize, deadline: Instant) -> Result<Admitted<'_>, Status> {
        let time_left = deadline.saturating_duration_since(Instant::now());
        let Some(mut admitted) = self.join(weight, time_left / 2) else {
            let gap = self.load.lock().pace * weight as u32 / REFUSALS_AN_ANSWER;
            return Err(status::too_much_work(self.refusals.next_turn(gap, time_left / 2)));
        };
        // The pace is only an estimate, and at the start there is none.
        let turn = tokio::time::timeout(time_left / 2, self.at_work.acquire_many(weight as u32)).await;
        let permit = turn.ok().and_then(Result::ok).ok_or_else(|| status::too_much_work(Instant::now()))?;
        admitted.at_work = Some((Instant::now(), permit));
        Ok(admitted)
    }

    /// `None` if others are there, and the call is not expected to end within `time`.
    fn join(&self, weight: usize, time: Duration) -> Option<Admitted<'_>> {
        let mut load = self.load.lock();
        if load.weight > 0 && load.pace.mul_f64((load.weight + weight) as f64) > time {
            return None;
        }
        load.weight += weight;
        Some(Admitted { queue: self, weight, at_work: None })
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        let mut load = self.queue.load.lock();
        if let Some((since, _)) = &self.at_work {
            // It shared its time with the others that are at work.
            let pace = since.elapsed() / load.weight.min(AT_WORK) as u32;
            load.pace = if load.pace.is_zero() { pace } else { (3 * load.pace + pace) / 4 };
        }
        load.weight -= self.weight;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    /// Calls at once that each fill the queue for a second. Gives for each whether it was answered, and when.
    async fn flood(queue: &Queue, count: usize) -> Vec<(bool, u128)> {
        let started = Instant::now();
        let call = async |_| {
            let admitted = queue.admit(AT_WORK, started + Duration::from_millis(9_000)).await;
            match &admitted {
                Ok(_) => tokio::time::sleep(Duration::from_secs(1)).await,
                Err(refusal) => tokio::time::sleep_until(status::send_at(refusal).unwrap()).await,
            }
            (admitted.is_ok(), started.elapsed().as_millis())
        };
        join_all((0..count).map(call)).await
    }

    #[tokio::test(start_paused = true)]
    async fn large_calls_end_one_after_another_and_those_that_would_be_late_are_refused() {
        let (queue, answered) = (Queue::default(), |count| (1..=count).map(|n| (true, 1_000 * n)));
        assert_eq!(flood(&queue, 7).await, Vec::from_iter(answered(5).chain([(false, 4_500); 2])));
        // Now it knows its pace.
        let refused = (0..36).map(|turn| (false, 125 * turn)).chain([(false, 4_500); 10]);
        assert_eq!(flood(&queue, 50).await, Vec::from_iter(answered(4).chain(refused)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_small_call_passes_a_full_queue_and_a_lone_one_is_always_admitted() {
        let queue = Queue::default();
        flood(&queue, 1).await;
        let _full = queue.admit(AT_WORK, Instant::now()).await.unwrap();
        assert!(queue.admit(SMALL, Instant::now()).await.is_ok());
        assert!(queue.admit(SMALL + 1, Instant::now()).await.is_err());
    }
}
