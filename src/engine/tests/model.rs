//! Random operations against an exact model.

use std::collections::HashSet;

use fastrand::Rng;

use super::*;
use crate::history::{Page, Related};

const USERS: [&str; 3] = ["ann", "bo", "cy"];
const POSTS: u32 = 3_000;
const RATE: f64 = 0.02;

/// One impression, as it really happened.
#[derive(Clone)]
struct Seen {
    /// The same in every copy that a merge makes.
    id: u64,
    namespace: Arc<str>,
    post: u32,
    time: Time,
    window: Duration,
    slice: Duration,
    /// The clock has been past its window, so it may be gone even if the clock steps back.
    has_lapsed: bool,
    /// A merge may have left it out, or counted it twice.
    is_doubtful: bool,
}

/// When a mark was sent, its request id, namespace, posts and `seen_at`.
type Sent = (Time, String, String, Vec<u32>, Option<Time>);

#[derive(Clone, Default)]
struct User {
    seen: Vec<Seen>,
    erased_at: Option<Time>,
    /// The tombstone may be gone.
    erasure_has_lapsed: bool,
    /// The bound may be exceeded until then.
    unbounded_until: Option<Time>,
    requests: Vec<Sent>,
}

struct Model {
    rig: Rig,
    rng: Rng,
    users: [User; 3],
    next_id: u64,
    /// Answers that had to be exact but for false positives, and those that were too high.
    bounded: usize,
    too_high: usize,
    hidden: usize,
}

fn settings(rng: &mut Rng) -> Vec<Namespace> {
    let mut vary = |name| Namespace {
        slices: [1, 4, 8][rng.usize(..3)],
        false_positive_rate: [RATE, RATE / 10.0][rng.usize(..2)],
        exact: rng.u8(..6) == 0,
        ..namespace(name, ["2d", "4d", "7d"][rng.usize(..3)])
    };
    let (read, shown, dismissed) = (vary("default"), vary("shown"), vary("dismissed"));
    let shown = Namespace { max_impressions: rng.u8(1..4).try_into().ok(), ..shown };
    let mut all = vec![read, shown, Namespace { exact: true, ..namespace("served", "1d") }];
    // One namespace leaves the config now and then.
    if rng.u8(..4) > 0 {
        all.push(Namespace { refill: false, ..dismissed });
    }
    all
}

impl Model {
    fn now(&self) -> Time {
        self.rig.clock.now()
    }

    fn any_namespace(&mut self) -> Namespace {
        let all = self.rig.engine.namespaces().all();
        all[self.rng.usize(..all.len())].clone()
    }

    /// The fewest and the most impressions that each post may have.
    fn counts(&self, user: usize, namespace: &Namespace) -> Vec<(u32, u32)> {
        let mut counts = vec![(0, 0); POSTS as usize];
        for seen in self.users[user].seen.iter().filter(|seen| seen.namespace == namespace.name) {
            let end = seen.time.plus(seen.window.min(namespace.window.duration()));
            counts[seen.post as usize].0 +=
                u32::from(self.now() <= end && !seen.has_lapsed && !seen.is_doubtful);
            counts[seen.post as usize].1 += u32::from(self.now() < end.plus(seen.slice));
        }
        counts
    }

    fn record(&mut self, user: usize, namespace: &Namespace, posts: &[u32], time: Time) {
        let window = namespace.window.duration();
        for &post in posts.iter().collect::<std::collections::BTreeSet<_>>() {
            self.next_id += 1;
            self.users[user].seen.push(Seen {
                id: self.next_id,
                namespace: namespace.name.clone(),
                post,
                time,
                window,
                slice: window / namespace.slices.into(),
                has_lapsed: false,
                is_doubtful: false,
            });
        }
    }

    fn unbound(&mut self, user: usize, from: Time) {
        let until = Some(from.plus(14 * DAY));
        self.users[user].unbounded_until = self.users[user].unbounded_until.max(until);
    }

    async fn mark(&mut self, user: usize) {
        let (namespace, now) = (self.any_namespace(), self.now());
        let count = [1, 5, 60, 60, 400, 2_500][self.rng.usize(..6)];
        let range = [100, POSTS][self.rng.usize(..2)];
        let numbers: Vec<_> = (0..count).map(|_| self.rng.u32(..range)).collect();
        let seen_at =
            self.rng.bool().then(|| now.plus(4 * MINUTE).minus(self.rng.u32(..5 * 24 * 60) * MINUTE));
        let request_id = format!("mark-{}", self.rng.u64(..));
        let mark =
            Mark { user: USERS[user], namespace: &namespace.name, posts: posts(numbers.clone()), seen_at };
        let outcome = self.rig.engine.mark(mark, &request_id).await.unwrap();

        let time = seen_at.map_or(now, |time| time.min(now));
        let is_erased = seen_at.is_some() && seen_at <= self.users[user].erased_at;
        let unless_erased =
            if namespace.window.after(time) < now { Outcome::TooOld } else { Outcome::Recorded };
        match outcome {
            Outcome::Erased => assert!(is_erased),
            _ => assert!(outcome == unless_erased && (!is_erased || self.users[user].erasure_has_lapsed)),
        }
        if outcome == Outcome::Recorded {
            self.record(user, &namespace, &numbers, time);
            self.users[user].requests.push((now, request_id, namespace.name.to_string(), numbers, seen_at));
        }
    }

    /// A retry of the last mark, which the model leaves out.
    async fn retry(&mut self, user: usize) {
        let Some((_, request_id, namespace, numbers, seen_at)) = self.users[user].requests.last() else {
            return;
        };
        let mark = Mark { user: USERS[user], namespace, posts: posts(numbers.clone()), seen_at: *seen_at };
        let result = self.rig.engine.mark(mark, request_id).await;
        assert!(matches!(result, Ok(Outcome::Recorded) | Err(Error::UnknownNamespace { .. })), "{result:?}");
    }

    fn move_clock(&mut self, to: Time) {
        if to < self.now() {
            (0..USERS.len()).for_each(|user| self.unbound(user, self.now()));
            self.users.iter_mut().for_each(|user| user.requests.clear());
        }
        self.rig.clock.set(to);
        for user in &mut self.users {
            user.seen.iter_mut().for_each(|seen| seen.has_lapsed |= seen.time.plus(seen.window) < to);
            user.seen.retain(|seen| to < seen.time.plus(seen.window + seen.slice + 2 * DAY));
            user.erasure_has_lapsed |= user.erased_at.is_some_and(|at| at.plus(2 * DAY) < to);
            user.requests.retain(|(at, ..)| to <= at.plus(10 * MINUTE));
        }
    }

    async fn merge(&mut self, source: usize, target: usize) {
        self.rig.engine.merge(USERS[source], USERS[target]).await.unwrap();
        let have: HashSet<_> = self.users[target].seen.iter().map(|seen| seen.id).collect();
        let erased_at = self.users[target].erased_at;
        for seen in self.users[source].seen.clone().into_iter().filter(|seen| !have.contains(&seen.id)) {
            // Its slice may have begun before the erasure.
            let is_doubtful = seen.is_doubtful || Some(seen.time.minus(seen.slice)) <= erased_at;
            self.users[target].seen.push(Seen { is_doubtful, ..seen });
        }
        self.unbound(target, self.now());
    }

    async fn forget(&mut self, user: usize) {
        self.rig.engine.forget(USERS[user]).await.unwrap();
        let old = std::mem::take(&mut self.users[user]);
        self.users[user].erased_at = old.erased_at.max(Some(self.now()));
    }

    async fn check(&mut self, user: usize) {
        let namespace = self.any_namespace();
        let hits = self.rig.engine.check(USERS[user], &[&namespace.name], &posts(0..POSTS)).await.unwrap();
        let threshold = namespace.max_impressions.map_or(1, |max| max.get().into());
        let most_counted = if namespace.max_impressions.is_some() { u32::MAX } else { 1 };
        let is_bounded = self.users[user].unbounded_until < Some(self.now());
        let mut hits = hits.iter().peekable();
        for (index, (fewest, most)) in self.counts(user, &namespace).into_iter().enumerate() {
            let sighting = hits.next_if(|hit| hit.index == index).map(|hit| hit.sighting);
            let count = sighting.map_or(0, |sighting| sighting.impressions);
            assert!(
                count >= fewest.min(most_counted),
                "post {index} in {}: {count} < {fewest}",
                namespace.name
            );
            if let Some(sighting) = sighting {
                assert_eq!(sighting.hidden, count >= threshold);
                assert!(
                    sighting.last_seen_after <= sighting.last_seen_before
                        && sighting.last_seen_before <= self.now()
                );
                assert!(!sighting.certain || most > 0, "a certain hit on post {index}, which was not seen");
                self.hidden += usize::from(sighting.hidden);
            }
            self.bounded += usize::from(is_bounded);
            self.too_high += usize::from(is_bounded && count > most);
        }
        let described = self.rig.engine.describe(USERS[user]).await.unwrap().namespaces;
        assert!(!is_bounded || described.iter().all(|(_, summary)| summary.false_positive_rate <= RATE));
    }

    /// A Filter or a Take with every option. `Check`, held against the model above, says what is hidden.
    async fn page(&mut self, user: usize, is_take: bool) {
        let range = [100, POSTS][self.rng.usize(..2)];
        let mut some = |count: usize| (0..count).map(|_| self.rng.u32(..range)).collect::<Vec<_>>();
        let (candidates, excluded) = (some(40), some(5));
        let related: Vec<_> = candidates[..10].iter().map(|&post| (post, some(2))).collect();
        let limit = self.rng.usize(1..30);
        let query = Query {
            candidates: posts(candidates.clone()),
            limit,
            excluded: posts(excluded.clone()),
            related: (related.iter())
                .map(|(post, ids)| Related { post: posts([*post])[0], related: posts(ids.clone()) })
                .collect(),
            min_results: self.rng.usize(..=limit),
        };
        let engine = self.rig.engine.clone();
        let names: Vec<_> = engine.namespaces().all().iter().map(|namespace| &*namespace.name).collect();
        let (mut hidden, mut banned) = (HashSet::new(), HashSet::new());
        for hit in engine.check(USERS[user], &names, &posts(0..range)).await.unwrap() {
            if hit.sighting.hidden {
                hidden.insert(hit.index as u32);
                banned.extend((&*hit.namespace == "dismissed").then_some(hit.index as u32));
            }
        }
        let Page { unseen, refills, .. } = match is_take {
            true => engine.take(USERS[user], &names, query.clone(), "served", "").await.unwrap(),
            false => engine.filter(USERS[user], &names, &query).await.unwrap(),
        };

        let family = |index: u32| {
            let post = candidates[index as usize];
            related.iter().filter(move |(of, _)| *of == post).flat_map(|(_, ids)| ids.clone()).chain([post])
        };
        let mut taken: HashSet<_> = excluded.iter().copied().collect();
        let mut expected = Vec::new();
        for index in 0..candidates.len() as u32 {
            if expected.len() < limit && !family(index).any(|id| hidden.contains(&id) || taken.contains(&id))
            {
                taken.extend(family(index));
                expected.push(index);
            }
        }
        assert_eq!(unseen, expected);
        let may_refill =
            |index, taken: &HashSet<_>| !family(index).any(|id| banned.contains(&id) || taken.contains(&id));
        for &index in &refills {
            assert!(may_refill(index, &taken));
            taken.extend(family(index));
        }
        let missing = query.min_results.saturating_sub(unseen.len());
        let is_exhausted = !(0..candidates.len() as u32).any(|index| may_refill(index, &taken));
        assert!(refills.len() == missing || (refills.len() < missing && is_exhausted));

        if is_take {
            let held: Vec<_> = unseen.iter().chain(&refills).flat_map(|&index| family(index)).collect();
            self.record(user, &engine.namespaces().get("served").unwrap().clone(), &held, self.now());
        }
    }
}

/// With `is_calm`, nothing happens after which the bound may be exceeded.
async fn run(seed: u64, is_calm: bool) -> Model {
    let mut rng = Rng::with_seed(seed);
    // The smallest cache admits no heavy user, so every call reads the store.
    let cache_bytes = [20_000, 16 << 20][seed as usize % 2];
    let rig =
        Rig::open(tempfile::tempdir().unwrap(), settings(&mut rng), cache_bytes, Clock::stopped_at(START))
            .await;
    let mut model =
        Model { rig, rng, users: Default::default(), next_id: 0, bounded: 0, too_high: 0, hidden: 0 };
    for _ in 0..700 {
        let (user, now) = (model.rng.usize(..USERS.len()), model.now());
        match model.rng.u8(..100) {
            0..35 => model.mark(user).await,
            35..40 => model.retry(user).await,
            40..52 => {
                let most = [5, 600, 2_000][model.rng.usize(..3)];
                let step = model.rng.u32(..most) * MINUTE;
                model.move_clock(now.plus(step));
            }
            52..60 => _ = model.rig.sweep().await,
            60..70 => model.page(user, now.0 % 120_000_000 == 0).await,
            70 => model.forget(user).await,
            71 => model.rig = model.rig.restart().await,
            72..74 if !is_calm => model.merge(user, (user + 1) % USERS.len()).await,
            74 if !is_calm => model.merge(user, (user + 2) % USERS.len()).await,
            75..77 if !is_calm => {
                let step = model.rng.u32(..600) * MINUTE;
                model.move_clock(now.minus(step));
            }
            77 if !is_calm => {
                model.rig = model.rig.restart_with(settings(&mut model.rng)).await;
                (0..USERS.len()).for_each(|user| model.unbound(user, now));
            }
            _ => model.check(user).await,
        }
    }
    // Whatever happened, everything is forgotten in the end.
    model.move_clock(model.now().plus(15 * DAY));
    assert_eq!(model.rig.sweep().await, sweep::Swept::default());
    assert!(model.hidden > 10_000, "the run hid too little to show anything");
    model
}

#[tokio::test]
async fn nothing_repeats_through_merges_clock_steps_and_changes_of_settings() {
    for seed in 0..6 {
        run(seed, false).await;
    }
}

#[tokio::test]
async fn nothing_is_hidden_or_overcounted_beyond_the_rate() {
    let mut too_high = 0;
    for seed in 100..106 {
        let model = run(seed, true).await;
        assert!(
            model.too_high as f64 <= RATE * model.bounded as f64,
            "seed {seed}: {} of {}",
            model.too_high,
            model.bounded
        );
        too_high += model.too_high;
    }
    assert!(too_high > 0, "no filter was ever wrong, so none was tested");
}
