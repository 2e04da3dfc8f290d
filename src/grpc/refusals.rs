//! Spacing refusals out in time.
//!
//! A refused request has been received all the same, and its caller may send it again at once.
//! So a flood of refusals would leave little time for answers.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub struct Refusals {
    /// The turns of this long a time can be saved up, so that a short burst is refused at once.
    saved: Duration,
    last_turn: Mutex<Option<Instant>>,
}

impl Refusals {
    pub fn saving(saved: Duration) -> Self {
        Self { saved, ..Self::default() }
    }

    /// When to send one: `gap` after the one before, or else at the end of `patience`.
    pub fn next_turn(&self, gap: Duration, patience: Duration) -> Instant {
        let (now, mut last_turn) = (Instant::now(), self.last_turn.lock());
        let earliest = now.checked_sub(self.saved).unwrap_or(now);
        let turn = last_turn.map_or(earliest, |last| earliest.max(last + gap));
        if turn <= now + patience {
            *last_turn = Some(turn);
        }
        turn.min(now + patience)
    }
}
