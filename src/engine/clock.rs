//! Where the engine gets the time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::history::Time;

/// Clones tell the same time.
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<AtomicI64>>);

impl Clock {
    pub fn system() -> Self {
        Self(None)
    }

    /// A clock that moves only by [`Self::set`], for replaying a log.
    pub fn stopped_at(time: Time) -> Self {
        Self(Some(Arc::new(AtomicI64::new(time.0))))
    }

    pub fn now(&self) -> Time {
        Time(match &self.0 {
            Some(time) => time.load(Ordering::Relaxed),
            None => jiff::Timestamp::now().as_microsecond(),
        })
    }

    /// Has no effect on the system's clock.
    pub fn set(&self, to: Time) {
        if let Some(time) = &self.0 {
            time.store(to.0, Ordering::Relaxed);
        }
    }
}
