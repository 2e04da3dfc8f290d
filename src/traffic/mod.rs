//! Who and what has kept this process busy in the last hour. It takes a fixed
//! amount of memory, and nothing of it is stored.

mod running;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use running::Running;
pub use tally::{Incompatible, MAX_TOP, Tally};

/// With the running minute, the short period is 4 to 5 minutes and the long one 55 to 60.
const PAST_MINUTES: usize = 4;
const PAST_BLOCKS: usize = 11;
const BLOCK_SECONDS: u32 = 300;

const MAX_STRIPES: usize = 16;

/// The traffic of some length of time.
#[derive(Clone, Default)]
pub struct Period {
    pub seconds: u32,
    /// Calls by user.
    pub users: Tally,
    /// Marks by post.
    pub posts: Tally,
}

impl Period {
    /// Adds a period that came before or after this one.
    fn extend(&mut self, other: &Self) {
        self.seconds += other.seconds;
        // All of one process's sketches have one shape.
        _ = self.users.merge(&other.users);
        _ = self.posts.merge(&other.posts);
    }
}

struct Past {
    /// When the running minute began.
    until: Instant,
    minutes: VecDeque<Period>,
    /// The minutes since the last full block.
    filling: Period,
    blocks: VecDeque<Period>,
}

/// One stripe's part of the running minute.
#[derive(Default)]
struct Minute {
    users: Running,
    posts: Running,
}

impl Minute {
    fn so_far(&mut self) -> Period {
        Period { seconds: 0, users: self.users.tally().clone(), posts: self.posts.tally().clone() }
    }
}

/// On cache lines of its own, so that threads do not slow each other.
#[derive(Default)]
#[repr(align(128))]
struct Stripe(Mutex<Minute>);

pub struct Traffic {
    /// The running minute. Each thread keeps to one stripe.
    stripes: Vec<Stripe>,
    past: Mutex<Past>,
}

impl Default for Traffic {
    fn default() -> Self {
        let stripes = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_STRIPES);
        let past = Past {
            until: Instant::now(),
            minutes: VecDeque::new(),
            filling: Period::default(),
            blocks: VecDeque::new(),
        };
        Self { stripes: (0..stripes).map(|_| Stripe::default()).collect(), past: Mutex::new(past) }
    }
}

impl Traffic {
    pub fn record_call(&self, user: &str) {
        self.record_marks(user, 1, []);
    }

    /// `calls` of one user, which together marked `posts`, each so many times.
    pub fn record_marks<'a>(&self, user: &str, calls: u32, posts: impl IntoIterator<Item = (&'a [u8], u32)>) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let mut minute = self.stripes[THREAD.with(|&thread| thread) % self.stripes.len()].0.lock();
        minute.users.record(user.as_bytes(), calls);
        posts.into_iter().for_each(|(post, times)| minute.posts.record(post, times));
    }

    /// Takes the ids of erased users out of the top lists. Their calls stay in the totals.
    pub fn forget(&self, is_erased: impl Fn(&str) -> bool) {
        let mut past = self.past.lock();
        self.stripes.iter().for_each(|stripe| stripe.0.lock().users.tally().forget(&is_erased));
        let Past { minutes, filling, blocks, .. } = &mut *past;
        minutes.iter_mut().chain(blocks).chain([filling]).for_each(|period| period.users.forget(&is_erased));
    }

    /// Ends each minute on time, with calls or without, for as long as it is polled.
    pub async fn keep_time(&self) {
        let minute = Duration::from_secs(60);
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + minute, minute);
        loop {
            ticks.tick().await;
            self.end_minute();
        }
    }

    fn end_minute(&self) {
        let mut past = self.past.lock();
        let mut minute = Period { seconds: 60, ..Period::default() };
        for stripe in &self.stripes {
            let fresh = Minute::default();
            let mut ended = std::mem::replace(&mut *stripe.0.lock(), fresh);
            minute.extend(&ended.so_far());
        }
        past.until = Instant::now();
        past.filling.extend(&minute);
        past.minutes.push_front(minute);
        past.minutes.truncate(PAST_MINUTES);
        if past.filling.seconds >= BLOCK_SECONDS {
            let block = std::mem::take(&mut past.filling);
            past.blocks.push_front(block);
            past.blocks.truncate(PAST_BLOCKS);
        }
    }

    /// The last minutes, and the last hour.
    pub fn periods(&self) -> [Period; 2] {
        let past = self.past.lock();
        let mut recent = Period { seconds: past.until.elapsed().as_secs() as u32, ..Period::default() };
        for stripe in &self.stripes {
            let running = stripe.0.lock().so_far();
            recent.extend(&running);
        }
        let mut hour = recent.clone();
        past.minutes.iter().for_each(|minute| recent.extend(minute));
        past.blocks.iter().chain([&past.filling]).for_each(|block| hour.extend(block));
        [recent, hour]
    }

    /// Of the last hour.
    pub fn distinct_users(&self) -> u64 {
        let past = self.past.lock();
        let running: Vec<_> = self
            .stripes
            .iter()
            .map(|stripe| stripe.0.lock().users.tally().distinct_sketch().clone())
            .collect();
        let earlier = past.blocks.iter().chain([&past.filling]).map(|block| block.users.distinct_sketch());
        tally::union(earlier.chain(&running)).estimate().round() as u64
    }
}
