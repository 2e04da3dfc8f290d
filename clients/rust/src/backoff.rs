//! Pauses that double.

use std::time::Duration;

pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    /// Within a fifth of its step, so that callers who failed together do not return together.
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next.mul_f64(0.8 + 0.4 * fastrand::f64());
        self.next = (self.next * 2).min(self.longest);
        pause
    }
}
