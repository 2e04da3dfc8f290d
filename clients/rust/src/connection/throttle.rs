//! Stops retries while most calls fail, so that they do not add to an overload. This is gRPC's
//! `retryThrottling`, with 100 tokens and a ratio of 0.1, counted in tenths.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const FULL: u32 = 1_000;
const FAILURE_COST: u32 = 10;

pub struct Throttle(AtomicU32);

impl Throttle {
    pub fn new() -> Self {
        Self(AtomicU32::new(FULL))
    }

    pub fn note_success(&self) {
        self.0.update(Relaxed, Relaxed, |credit| (credit + 1).min(FULL));
    }

    pub fn note_failure(&self) {
        self.0.update(Relaxed, Relaxed, |credit| credit.saturating_sub(FAILURE_COST));
    }

    pub fn allows_retry(&self) -> bool {
        self.0.load(Relaxed) > FULL / 2
    }
}

#[cfg(test)]
mod tests {
    use super::Throttle;

    #[test]
    fn retries_stop_after_fifty_failures_and_return_with_successes() {
        let throttle = Throttle::new();
        (0..1_000).for_each(|_| throttle.note_success());
        (0..49).for_each(|_| throttle.note_failure());
        assert!(throttle.allows_retry());
        (0..2).for_each(|_| throttle.note_failure());
        (0..10).for_each(|_| throttle.note_success());
        assert!(!throttle.allows_retry());
        throttle.note_success();
        assert!(throttle.allows_retry());
    }
}
