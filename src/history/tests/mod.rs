mod accuracy;
mod format;
mod selection;
mod size;

use fastrand::Rng;

use super::*;

const HOUR: Duration = Duration::from_secs(3_600);
const DAY: Duration = Duration::from_secs(86_400);

/// On the grid of the reference namespace, in 2025.
const START: Time = Time(680 * 30 * 86_400_000_000);

fn reference() -> Namespace {
    Namespace::new("default", "30d".parse().unwrap())
}

fn post(id: &str) -> PostHash {
    PostHash::of(id.as_bytes())
}

fn random_posts(rng: &mut Rng, count: usize) -> Vec<PostHash> {
    (0..count).map(|_| PostHash(rng.u64(..))).collect()
}

/// One user, treated as the engine would: compacted when due, and swept every hour.
struct User {
    history: History,
    namespace: Namespace,
    now: Time,
    costly: Vec<CostlyPost>,
}

impl User {
    fn new(salt: u64, namespace: Namespace) -> Self {
        Self { history: History::new(Salt(salt)), namespace, now: START, costly: Vec::new() }
    }

    fn advance_to(&mut self, time: Time) {
        let hour = |time: Time| time.0 / 3_600_000_000;
        for hour in hour(self.now) + 1..=hour(time) {
            let now = Time(hour * 3_600_000_000);
            self.history.expire(now, self.namespace.window);
            self.history.seal_ended(now, HOUR, &|_| &self.costly);
        }
        self.now = time;
    }

    fn mark(&mut self, posts: &[PostHash], seen_at: Option<Time>) {
        self.history.mark(&self.namespace, posts, seen_at, self.now).unwrap();
        if self.history.is_overfull() {
            self.history.compact(&|_| &self.costly);
        }
    }

    /// Marks `posts` at an even pace over `span`, `a_call` at a time.
    fn read(&mut self, posts: &[PostHash], span: Duration, a_call: usize) {
        let step = span / posts.len().div_ceil(a_call) as u32;
        for posts in posts.chunks(a_call) {
            self.advance_to(self.now.plus(step));
            self.mark(posts, None);
        }
    }

    fn hidden(&self, posts: &[PostHash]) -> Vec<usize> {
        let hidden = self.history.view(&self.namespace, self.now).hidden(posts);
        (0..posts.len()).filter(|&index| hidden[index]).collect()
    }

    fn summary(&self) -> Summary {
        self.history.view(&self.namespace, self.now).summary()
    }

    /// With the 16 bytes of the key, and the 2 that sled's layout adds.
    fn stored_bytes(&self) -> usize {
        18 + Record::absent(self.history.salt).succeed(self.history.clone()).0.stored_len()
    }
}
