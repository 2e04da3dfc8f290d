//! Writers that keep a list of every mark that was answered.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tokio::task::JoinSet;

use super::*;

const WRITERS: usize = 16;
const CALLS_A_WRITER: usize = 100_000;

#[derive(Default)]
struct Shared {
    next_post: AtomicU64,
    answers: AtomicU64,
    is_stopping: AtomicBool,
    answered: Mutex<HashMap<String, Vec<u64>>>,
}

#[derive(Default)]
pub struct Load {
    shared: Arc<Shared>,
    writers: JoinSet<()>,
}

impl Load {
    /// Marks new posts through each of `clients`, until [`Self::stop`].
    pub fn start(&mut self, clients: &[Client]) {
        self.shared.is_stopping.store(false, Relaxed);
        for client in clients.iter().cycle().take(WRITERS) {
            let (client, shared) = (client.clone(), self.shared.clone());
            self.writers.spawn(async move {
                for _ in (0..CALLS_A_WRITER).take_while(|_| !shared.is_stopping.load(Relaxed)) {
                    let first = shared.next_post.fetch_add(100, Relaxed);
                    // Now and then a large call, so that users seal and both parts change.
                    let posts = first..first + if first.is_multiple_of(1_100) { 100 } else { 3 };
                    let user = format!("writer-{}", first / 100 % 40);
                    if client.send(mark(&user, "", &numbered(posts.clone()))).await.is_ok() {
                        shared.answered.lock().unwrap().entry(user).or_default().extend(posts);
                        shared.answers.fetch_add(1, Relaxed);
                    } else {
                        pause(5).await;
                    }
                }
            });
        }
    }

    /// Waits until `calls` more have been answered.
    pub async fn progress(&self, calls: u64) {
        let goal = self.shared.answers.load(Relaxed) + calls;
        eventually("the load is answered", async || self.shared.answers.load(Relaxed) >= goal).await;
    }

    pub async fn stop(&mut self) {
        self.shared.is_stopping.store(true, Relaxed);
        std::mem::take(&mut self.writers).join_all().await;
    }

    /// What has been answered so far.
    pub fn answered(&self) -> Answered {
        Answered(self.shared.answered.lock().unwrap().clone())
    }
}

pub struct Answered(HashMap<String, Vec<u64>>);

impl Answered {
    /// Checks that `client` has every mark, and gives their number.
    pub async fn all_in(&self, client: &Client) -> usize {
        assert!(!self.0.is_empty());
        for (user, posts) in &self.0 {
            let lost = client.unseen(user, "", &numbered(posts.iter().copied())).await;
            assert!(lost.is_empty(), "{user} lost {} answered marks", lost.len());
        }
        self.0.values().map(Vec::len).sum()
    }
}
