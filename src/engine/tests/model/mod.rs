//! Random operations against an exact model.

mod pages;
mod truth;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use futures_util::future::join_all;

use super::*;
use crate::engine::limits::MAX_SKEW;
use crate::history::Op;
use crate::store::contract::servers::Node;
use truth::{Date, Truth};

const USERS: [&str; 3] = ["ann", "bo", "cy"];
const POSTS: u32 = 3_000;
const RATE: f64 = 0.02;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// A write as it was sent, for sending it again.
#[derive(Clone)]
struct Sent {
    kind: Kind,
    user: usize,
    namespace: Namespace,
    posts: BTreeSet<u32>,
    time: Option<Time>,
    request_id: String,
    sent_at: Time,
}

#[derive(Clone, Copy)]
enum Kind {
    Mark,
    Unmark,
    Clear,
}

/// For one namespace: how many answers its rate allows to be too high, and how many were.
#[derive(Clone, Copy, Debug, Default)]
struct Errors {
    allowed: f64,
    found: usize,
}

struct Model {
    rig: Rig,
    /// On a shared store, the replica whose turn is next.
    other: Option<Rig>,
    rng: Rng,
    users: [Truth; 3],
    /// Those whose request ids are still remembered.
    recent: Vec<Sent>,
    /// Some marks and unmarks with times of their own, for a queue to deliver again.
    dated: Vec<Sent>,
    has_stepped_back: bool,
    has_changed_settings: bool,
    errors: BTreeMap<Arc<str>, Errors>,
    hidden: usize,
    refills: usize,
    hidden_by_snapshots: usize,
}

fn settings(rng: &mut Rng) -> Vec<Namespace> {
    let mut vary = |name| Namespace {
        slices: [1, 4, 8][rng.usize(..3)],
        false_positive_rate: [RATE, RATE / 10.0][rng.usize(..2)],
        exact: rng.u8(..6) == 0,
        ..namespace(name, ["2d", "4d", "7d"][rng.usize(..3)])
    };
    let (read, shown, dismissed) = (vary("default"), vary("shown"), vary("dismissed"));
    let shown = Namespace {
        max_impressions: rng.u8(1..4).try_into().ok(),
        min_impression_gap: rng.bool().then_some(3 * HOUR),
        ..shown
    };
    let mut all = vec![read, shown, Namespace { exact: true, ..namespace("served", "1d") }, pages::caps()];
    // One namespace leaves the config now and then.
    all.extend((rng.u8(..4) > 0).then_some(Namespace { refill: false, ..dismissed }));
    all
}

impl Model {
    fn now(&self) -> Time {
        self.rig.clock.now()
    }

    fn any_namespace(&mut self) -> Namespace {
        self.rng.choice(self.rig.engine.namespaces().all()).unwrap().clone()
    }

    /// Whether one of the user's marks may be dated ahead of the clock.
    fn is_ahead(&self, user: usize) -> bool {
        self.has_stepped_back || self.users[user].has_marks_ahead_of(self.now())
    }

    /// When something that is undone now is dated, given that it is not before `earliest`.
    fn date(&self, user: usize, earliest: Option<Time>) -> Date {
        let (now, exact) = (Some(self.now()), earliest.max(Some(self.now())));
        if self.is_ahead(user) {
            Date { surely: now, perhaps: Some(self.now().plus(MAX_SKEW + SECOND)) }
        } else {
            Date { surely: exact, perhaps: exact }
        }
    }

    async fn send(&self, sent: &Sent) -> Result<Outcome, Error> {
        let (engine, user, namespace, id) =
            (&self.rig.engine, USERS[sent.user], &*sent.namespace.name, &sent.request_id);
        let posts = posts(sent.posts.iter().copied());
        match sent.kind {
            Kind::Mark => return engine.mark(Mark { user, namespace, posts, seen_at: sent.time }, id).await,
            Kind::Unmark => {
                engine
                    .unmark(Unmark { user, namespaces: &[namespace], posts, unmarked_at: sent.time }, id)
                    .await?
            }
            Kind::Clear => engine.clear(user, namespace, id).await?,
        }
        Ok(Outcome::Recorded)
    }

    fn plan(&mut self, kind: Kind, user: usize) -> Sent {
        let (namespace, now, rng) = (self.any_namespace(), self.now(), &mut self.rng);
        let (count, range) = ([1, 5, 60, 60, 400, 2_500][rng.usize(..6)], [100, POSTS][rng.usize(..2)]);
        let numbers: BTreeSet<_> = (0..count).map(|_| rng.u32(..range)).collect();
        let longest_ago = [8, 600, 5 * 24 * 60][rng.usize(..3)];
        let time = rng.bool().then(|| now.plus(4 * MINUTE).minus(rng.u32(..longest_ago) * MINUTE));
        Sent {
            kind,
            user,
            namespace,
            posts: numbers,
            time,
            request_id: rng.u64(..).to_string(),
            sent_at: now,
        }
    }

    async fn write(&mut self, kind: Kind, user: usize) {
        let sent = self.plan(kind, user);
        let outcome = self.send(&sent).await.unwrap();
        self.learn(sent, outcome);
    }

    /// An event comes again in another request, so it is a new write with an old time.
    async fn redeliver(&mut self) {
        let Some(sent) = self.rng.choice(&self.dated).cloned() else { return };
        let namespace = self.rig.engine.namespaces().find(&sent.namespace.name).cloned();
        if let Some(namespace) = namespace.filter(|_| sent.time <= Some(self.now().plus(MAX_SKEW))) {
            let sent =
                Sent { namespace, request_id: self.rng.u64(..).to_string(), sent_at: self.now(), ..sent };
            let outcome = self.send(&sent).await.unwrap();
            self.learn(sent, outcome);
        }
    }

    /// Several writes, a sweep among them, and then a batch: all in one commit.
    async fn write_together(&mut self, user: usize) {
        let kinds = [Kind::Mark, Kind::Mark, Kind::Mark, Kind::Unmark, Kind::Unmark, Kind::Clear];
        let mut singles = Vec::new();
        for _ in 0..self.rng.usize(1..5) {
            let kind = kinds[self.rng.usize(..kinds.len())];
            singles.push(self.plan(kind, user));
        }
        // Only single calls are retried.
        let batch: Vec<_> = (0..self.rng.usize(..4))
            .map(|_| Sent { request_id: String::new(), ..self.plan(Kind::Mark, user) })
            .collect();
        let entries = batch.iter().map(|sent| Mark {
            user: USERS[user],
            namespace: &sent.namespace.name,
            posts: posts(sent.posts.iter().copied()),
            seen_at: sent.time,
        });
        let (before, after) = singles.split_at(self.rng.usize(..=singles.len()));
        let (sweep, request_id) =
            (Op::Sweep { must_rewrite: self.rng.u8(..4) == 0 }, self.rng.u64(..).to_string());

        let (engine, key) = (&self.rig.engine, keys::user(USERS[user]));
        let turn = engine.turn(key).await.unwrap();
        let (first, swept, second, last, ()) = tokio::task::unconstrained(async {
            tokio::join!(
                biased;
                join_all(before.iter().map(|sent| self.send(sent))),
                engine.write(key, sweep),
                join_all(after.iter().map(|sent| self.send(sent))),
                engine.mark_batch(entries.collect(), &request_id),
                async { drop(turn) },
            )
        })
        .await;
        swept.unwrap().unwrap();
        for (sent, outcome) in singles.into_iter().chain(batch).zip([first, second, last].concat()) {
            self.learn(sent, outcome.unwrap());
        }
    }

    fn learn(&mut self, sent: Sent, outcome: Outcome) {
        let (&Sent { kind, user, ref namespace, time, .. }, now) = (&sent, self.now());
        let dated = time.map_or(now, |time| time.min(now));
        let barrier = self.users[user].barrier(&namespace.name);
        let is_too_old = namespace.window.after(dated) < now;
        let is_erased = time.is_some() && time <= barrier.surely;
        let may_be_erased = time.is_some() && time <= barrier.perhaps;
        let cleared_at = self.date(user, self.users[user].latest_times.get(&namespace.name).copied());
        let unmarked_at = match time {
            Some(_) => Date { surely: time.filter(|_| !may_be_erased && !is_too_old), perhaps: time },
            None => self.date(user, None),
        };
        let truth = &mut self.users[user];
        match (kind, outcome) {
            (Kind::Mark, Outcome::Erased) => assert!(may_be_erased),
            (Kind::Mark, Outcome::TooOld) => assert!(is_too_old && !is_erased),
            (Kind::Mark, Outcome::Recorded) => {
                assert!(!is_too_old && !is_erased);
                truth.mark(namespace, sent.posts.iter().map(|&post| (post, dated)), time, now);
                truth.accept_time(&namespace.name, time);
            }
            (Kind::Unmark, _) if is_erased || is_too_old && !self.has_changed_settings => {}
            (Kind::Unmark, _) => {
                truth.unmark(&namespace.name, &sent.posts, time, unmarked_at, now);
            }
            (Kind::Clear, _) => truth.clear(&namespace.name, cleared_at),
        }
        if time.is_some() && !matches!(kind, Kind::Clear) {
            self.dated.insert(0, sent.clone());
            self.dated.truncate(8);
        }
        self.recent.extend((outcome == Outcome::Recorded && !sent.request_id.is_empty()).then_some(sent));
    }

    /// The truth leaves a retry out, whatever has happened since its first try.
    async fn retry(&mut self) {
        if let Some(sent) = self.rng.choice(&self.recent) {
            let result = self.send(sent).await;
            assert!(
                matches!(
                    result,
                    Ok(Outcome::Recorded | Outcome::Erased) | Err(Error::UnknownNamespace { .. })
                ),
                "{result:?}"
            );
        }
    }

    fn move_clock(&mut self, to: Time) {
        self.has_stepped_back |= to < self.now();
        let now = self.now();
        self.recent.retain(|sent| now <= to && to <= sent.sent_at.plus(10 * MINUTE));
        self.rig.clock.set(to);
        self.users.iter_mut().for_each(|user| user.pass_time(to));
    }

    async fn check(&mut self, user: usize) {
        let (namespace, now) = (self.any_namespace(), self.now());
        let is_ahead = self.is_ahead(user);
        let hits = self.rig.check(USERS[user], &[&namespace.name], &posts(0..POSTS)).await;
        let threshold = namespace.max_impressions.map_or(1, |max| max.get().into());
        let most_counted = if namespace.max_impressions.is_some() { u8::MAX.into() } else { 1 };
        // Each user's filters come out of that user's own budget.
        let owners = if self.users[user].has_merged { USERS.len() as f64 } else { 1.0 };
        let rate = if namespace.exact { 0.0 } else { owners * namespace.false_positive_rate };
        let (mut hits, errors) =
            (hits.iter().peekable(), self.errors.entry(namespace.name.clone()).or_default());
        for (index, bounds) in self.users[user].bounds(&namespace, now).into_iter().enumerate() {
            let sighting = hits.next_if(|hit| hit.index == index).map(|hit| hit.sighting);
            let (count, name) =
                (sighting.map_or(0, |sighting| usize::from(sighting.impressions)), &namespace.name);
            assert!(
                count >= bounds.fewest.min(most_counted),
                "post {index} in {name}: {count} < {}",
                bounds.fewest
            );
            errors.allowed += rate * if bounds.most > 0 && most_counted == 1 { 0.0 } else { 1.0 };
            errors.found += usize::from(count > bounds.most);
            let Some(Sighting { hidden, certain, last_seen_after: after, last_seen_before: before, .. }) =
                sighting
            else {
                continue;
            };
            assert_eq!(hidden, count >= threshold);
            assert!(
                !certain || bounds.most > 0,
                "a certain hit on post {index} in {name}, which was not seen"
            );
            assert!(
                after <= before
                    && before <= now
                    && Some(before) >= bounds.surely_seen.map(|time| time.min(now))
            );
            if namespace.exact
                && !bounds.may_be_sealed
                && certain
                && !is_ahead
                && !bounds.is_roughly_dated
                && !self.has_changed_settings
            {
                assert!(
                    Some(after) <= bounds.perhaps_seen && before == after.next(),
                    "post {index} in {name}"
                );
            }
            self.hidden += usize::from(hidden);
        }
    }
}

/// With `is_calm`, the clock never steps back and the settings never change, so that the rates hold.
async fn run(seed: u64, is_calm: bool, server: Option<&Node>) -> Model {
    println!("seed {seed}");
    let (mut rng, clock) = (Rng::with_seed(seed), Clock::stopped_at(START));
    // The smallest cache admits no heavy user, so every call reads the store.
    let (namespaces, cache_bytes) = (settings(&mut rng), [20_000, 16 << 20, 16 << 20][seed as usize % 3]);
    let is_shared = seed % 3 == 2 || server.is_some();
    let place = match server {
        Some(node) => Place::Server(node.url()),
        None if is_shared => Place::Memory(MemoryStore::new(false)),
        None => Place::new_sled(),
    };
    let open = || Rig::open(place.clone(), namespaces.clone(), cache_bytes, clock.clone());
    let (rig, other) = (open().await, if is_shared { Some(open().await) } else { None });
    let (users, recent, dated, errors) = Default::default();
    let mut model = Model {
        rig,
        other,
        rng,
        users,
        recent,
        dated,
        has_stepped_back: false,
        has_changed_settings: false,
        errors,
        hidden: 0,
        refills: 0,
        hidden_by_snapshots: 0,
    };
    let has_shown_enough =
        |model: &Model| model.hidden > 10_000 && model.refills > 20 && model.hidden_by_snapshots > 5_000;
    for step in 0..4_000 {
        if step >= 800 && has_shown_enough(&model) {
            break;
        }
        // Past the microseconds by which a page's posts are dated.
        model.rig.wait(Duration::from_millis(1));
        let (user, now) = (model.rng.usize(..USERS.len()), model.now());
        if let Some(other) = model.other.as_mut().filter(|_| model.rng.bool()) {
            std::mem::swap(&mut model.rig, other);
        }
        match model.rng.u8(..100) {
            0..8 => model.write_together(user).await,
            8..12 => model.redeliver().await,
            12..30 => model.write(Kind::Mark, user).await,
            30..36 => model.write(Kind::Unmark, user).await,
            36 => model.write(Kind::Clear, user).await,
            37..42 => model.retry().await,
            42..52 => {
                let most = [5, 600, 2_000][model.rng.usize(..3)];
                let step = model.rng.u32(..most) * MINUTE;
                model.move_clock(now.plus(step));
            }
            52..58 => _ = model.rig.sweep().await,
            58..70 => model.page(user).await,
            70 => {
                model.rig.engine.forget(USERS[user]).await.unwrap();
                let date = model.date(user, model.users[user].latest_times.values().copied().max());
                model.users[user].erase(date);
            }
            71 => model.rig = model.rig.restart().await,
            72..76 if seed.is_multiple_of(2) => {
                let target = (user + model.rng.usize(1..3)) % USERS.len();
                model.rig.merge(USERS[user], USERS[target]).await;
                let source = model.users[user].clone();
                model.users[target].merge(&source);
            }
            76..78 if !is_calm => {
                let step = model.rng.u32(1..600) * MINUTE;
                model.move_clock(now.minus(step));
            }
            78 if !is_calm => {
                model.rig = model.rig.restart_with(settings(&mut model.rng)).await;
                (model.other, model.has_changed_settings) = (None, true);
            }
            79..86 => model.snapshot(user).await,
            _ => model.check(user).await,
        }
        let now = model.now();
        model.users.iter_mut().for_each(|truth| truth.may_have_sealed_by(now));
        for user in USERS {
            model.rig.cache_agrees_with_the_store(user).await;
        }
    }
    // Whatever happened, everything is forgotten in the end.
    model.move_clock(model.now().plus(15 * DAY));
    assert_eq!(model.rig.sweep().await.users, 0);
    assert!(has_shown_enough(&model), "the run did too little to show anything");
    model
}

/// `SEEDS` asks for a longer search.
fn seeds(first: u64) -> std::ops::Range<u64> {
    first..first + std::env::var("SEEDS").map_or(6, |count| count.parse().unwrap())
}

#[tokio::test]
async fn nothing_repeats_through_merges_clock_steps_and_changes_of_settings() {
    for seed in seeds(0) {
        run(seed, false, None).await;
    }
}

#[tokio::test]
async fn no_namespace_hides_or_overcounts_beyond_its_own_rate() {
    let mut found = 0;
    for seed in seeds(100_002) {
        for (name, errors) in run(seed, true, None).await.errors {
            assert!(errors.found as f64 <= errors.allowed, "{name}: {errors:?}");
            found += errors.found;
        }
    }
    assert!(found > 0, "no filter was ever wrong, so none was tested");
}

#[tokio::test]
#[ignore = "needs valkey-server and kvrocks"]
async fn nothing_repeats_on_the_real_scripts() {
    for (seed, is_calm) in seeds(200_000).step_by(2).zip([true, false].into_iter().cycle()) {
        for node in [Node::valkey(&[]).await, Node::kvrocks(&[]).await] {
            run(seed, is_calm, Some(&node)).await;
        }
    }
}
