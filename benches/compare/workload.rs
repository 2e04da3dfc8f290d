//! The reference workload, with the same ids for every system.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use fastrand::Rng;

pub const USERS: usize = 1_000;
pub const MARKS: usize = 3_000;
pub const CANDIDATES: usize = 1_000;
pub const WINDOW: Duration = Duration::from_secs(30 * 86_400);

pub fn post_id(rng: &mut Rng) -> String {
    format!("{:012x}", rng.u64(..1 << 48))
}

/// An even share of the window, less an hour so that nothing expires during a run.
pub fn seen_at(index: usize, of: usize) -> SystemTime {
    SystemTime::now() - (WINDOW - Duration::from_secs(3_600)).mul_f64(1.0 - index as f64 / of as f64)
}

pub struct User {
    pub id: String,
    /// Oldest first.
    pub marks: Vec<String>,
    pub candidates: Vec<String>,
    pub is_seen: Vec<bool>,
}

/// `count` users, each with one batch of which a tenth is seen.
pub fn users(name: &str, count: usize, marks: usize, candidates: usize) -> Vec<User> {
    let user = |number| {
        let mut rng = Rng::with_seed(number as u64);
        let marks: Vec<_> = (0..marks).map(|_| post_id(&mut rng)).collect();
        let seen = rng.choose_multiple(marks.iter().cloned(), candidates / 10);
        let mut batch: Vec<_> = seen.into_iter().map(|id| (id, true)).collect();
        batch.resize_with(candidates, || (post_id(&mut rng), false));
        rng.shuffle(&mut batch);
        let (candidates, is_seen) = batch.into_iter().unzip();
        User { id: format!("{name}-{number}"), marks, candidates, is_seen }
    };
    (0..count).map(user).collect()
}

pub fn reference() -> Vec<User> {
    users("user", USERS, MARKS, CANDIDATES)
}

impl User {
    /// Fails on a repeat. Gives the number of unseen candidates that were hidden.
    pub fn judge(&self, is_hidden: &[bool]) -> Result<usize> {
        ensure!(is_hidden.len() == self.is_seen.len(), "an answer has the wrong length");
        let verdicts = || self.is_seen.iter().zip(is_hidden);
        ensure!(verdicts().all(|(&seen, &hidden)| hidden || !seen), "a seen post was let through");
        Ok(verdicts().filter(|&(&seen, &hidden)| hidden && !seen).count())
    }
}
