//! The marks that are not yet answered, and when they make a batch.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::MarksLeft;
use super::entry::{BATCH_BYTES, BATCH_POSTS, Entry};
use crate::Error;

/// How long a mark waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Open,
    Closing,
    Stopped,
}

#[derive(Clone)]
pub struct Queued {
    /// Marks are numbered from 0, in the order they came.
    number: u64,
    since: Instant,
    pub entry: Arc<Entry>,
}

#[derive(Default)]
pub struct Queue {
    pub phase: Phase,
    pub last_error: Option<Error>,
    /// By number. Those in the worker's batches are here too.
    unanswered: BTreeMap<u64, Arc<Entry>>,
    /// Those that are in no batch yet, and their size.
    waiting: VecDeque<Queued>,
    waiting_posts: usize,
    waiting_bytes: usize,
    next_number: u64,
    /// A flush has asked for the marks below this number.
    hurried_before: u64,
}

impl Queue {
    /// Whether the next batch is now due sooner, so that the worker has to hear of it.
    pub fn push(&mut self, entry: Entry) -> bool {
        if entry.posts() == 0 {
            return false;
        }
        let was_due = self.batch_due();
        let entry = Arc::new(entry);
        self.waiting_posts += entry.posts();
        self.waiting_bytes += entry.bytes;
        self.unanswered.insert(self.next_number, entry.clone());
        self.waiting.push_back(Queued { number: self.next_number, since: Instant::now(), entry });
        self.next_number += 1;
        self.batch_due() != was_due
    }

    /// Makes all marks so far due at once, and gives the number after theirs.
    pub fn hurry(&mut self) -> u64 {
        self.hurried_before = self.next_number;
        self.next_number
    }

    pub fn batch_due(&self) -> Option<Instant> {
        let first = self.waiting.front()?;
        let is_full = self.waiting_posts >= BATCH_POSTS || self.waiting_bytes >= BATCH_BYTES;
        if is_full || first.number < self.hurried_before {
            Some(first.since)
        } else {
            Some(first.since + LINGER)
        }
    }

    pub fn cut_batch(&mut self) -> Vec<Queued> {
        let mut batch = Vec::new();
        let (mut posts, mut bytes) = (0, 0);
        while let Some(next) = self.waiting.pop_front_if(|next| {
            let fits = posts + next.entry.posts() <= BATCH_POSTS && bytes + next.entry.bytes <= BATCH_BYTES;
            fits || batch.is_empty()
        }) {
            posts += next.entry.posts();
            bytes += next.entry.bytes;
            batch.push(next);
        }
        self.waiting_posts -= posts;
        self.waiting_bytes -= bytes;
        batch
    }

    pub fn remove_answered(&mut self, answered: &[Queued]) {
        for queued in answered {
            self.unanswered.remove(&queued.number);
        }
    }

    pub fn has_answered_before(&self, end: u64) -> bool {
        self.unanswered.range(..end).next().is_none()
    }

    pub fn verdict_before(&self, end: u64) -> Result<(), MarksLeft> {
        match self.unanswered.range(..end).count() {
            0 => Ok(()),
            count => Err(MarksLeft { count, last_error: self.last_error.clone(), marks: Vec::new() }),
        }
    }

    /// The marks are handed over once. They stay unanswered here, so that no flush can succeed without them.
    pub fn stop(&mut self) -> Result<(), MarksLeft> {
        let is_first_stop = std::mem::replace(&mut self.phase, Phase::Stopped) != Phase::Stopped;
        self.verdict_before(u64::MAX).map_err(|mut left| {
            if is_first_stop {
                left.marks = self.unanswered.values().map(|entry| Entry::clone(entry).into_mark()).collect();
            }
            left
        })
    }
}
