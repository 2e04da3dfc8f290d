//! The engine on real sled, with a clock that the tests move.

mod backup;
mod concurrency;
mod feed;
mod fixtures;
mod model;
mod time;

use std::time::Duration;

use super::*;
use crate::bloom::PostHash;
use crate::history::{FORMAT, Namespace, Outcome, Query};
use crate::store::{Durability, SledStore};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);
const DAY: Duration = Duration::from_secs(86_400);

/// On the grid of a 30-day window, in 2025.
const START: Time = Time(680 * 30 * 86_400_000_000);

fn namespace(name: &str, window: &str) -> Namespace {
    Namespace::new(name, window.parse().unwrap())
}

fn posts(numbers: impl IntoIterator<Item = u32>) -> Vec<PostHash> {
    numbers.into_iter().map(|n| PostHash::of(format!("post-{n}").as_bytes())).collect()
}

fn open_store(directory: &std::path::Path) -> Arc<dyn Store> {
    Arc::new(SledStore::open(directory, FORMAT, Durability::Buffered, 64 << 20).unwrap())
}

struct Rig {
    engine: Engine,
    clock: Clock,
    cache_bytes: u64,
    directory: tempfile::TempDir,
}

impl Rig {
    async fn new(namespaces: Vec<Namespace>) -> Self {
        Self::open(tempfile::tempdir().unwrap(), namespaces, 16 << 20, Clock::stopped_at(START)).await
    }

    async fn open(
        directory: tempfile::TempDir,
        namespaces: Vec<Namespace>,
        cache_bytes: u64,
        clock: Clock,
    ) -> Self {
        let settings =
            Settings { namespaces: Namespaces::new(namespaces).unwrap(), cache_bytes, clock: clock.clone() };
        let engine = Engine::start(open_store(directory.path()), settings).await.unwrap();
        Self { engine, clock, cache_bytes, directory }
    }

    async fn restart_with(self, namespaces: Vec<Namespace>) -> Self {
        let Self { engine, clock, cache_bytes, directory } = self;
        engine.close().await.unwrap();
        drop(engine);
        Self::open(directory, namespaces, cache_bytes, clock).await
    }

    async fn restart(self) -> Self {
        let namespaces = self.engine.namespaces().all().to_vec();
        self.restart_with(namespaces).await
    }

    fn wait(&self, time: Duration) {
        self.clock.set(self.clock.now().plus(time));
    }

    async fn sweep(&self) -> sweep::Swept {
        self.engine.sweep(HOUR, Pace::Full).await.unwrap().unwrap()
    }

    async fn mark(&self, user: &str, namespace: &str, posts: &[PostHash], seen_at: Option<Time>) -> Outcome {
        self.engine.mark(Mark { user, namespace, posts: posts.to_vec(), seen_at }, "").await.unwrap()
    }

    /// How many of `posts` get through.
    async fn unseen(&self, user: &str, namespace: &str, posts: &[PostHash]) -> usize {
        let query = Query { candidates: posts.to_vec(), ..Query::default() };
        self.engine.filter(user, &[namespace], &query).await.unwrap().unseen.len()
    }
}
