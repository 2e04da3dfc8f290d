//! Random operations against an exact model.

mod pages;
mod truth;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;

use super::*;
use crate::engine::limits::MAX_SKEW;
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
    recent: Vec<Sent>,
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

    /// When something that is undone now is dated, given that it is not before `ahead`.
    fn date(&self, ahead: Option<Time>) -> Date {
        let (now, exact) = (Some(self.now()), ahead.max(Some(self.now())));
        if self.has_stepped_back {
            Date { surely: now, perhaps: Some(self.now().plus(MAX_SKEW)) }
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

    async fn write(&mut self, kind: Kind, user: usize) {
        let (namespace, now, rng) = (self.any_namespace(), self.now(), &mut self.rng);
        let (count, range) = ([1, 5, 60, 60, 400, 2_500][rng.usize(..6)], [100, POSTS][rng.usize(..2)]);
        let numbers: BTreeSet<_> = (0..count).map(|_| rng.u32(..range)).collect();
        let longest_ago = [8, 600, 5 * 24 * 60][rng.usize(..3)];
        let time = rng.bool().then(|| now.plus(4 * MINUTE).minus(rng.u32(..longest_ago) * MINUTE));
        let sent = Sent {
            kind,
            user,
            namespace: namespace.clone(),
            posts: numbers,
            time,
            request_id: rng.u64(..).to_string(),
            sent_at: now,
        };
        let outcome = self.send(&sent).await.unwrap();

        let (dated, barrier) =
            (time.map_or(now, |time| time.min(now)), self.users[user].barrier(&namespace.name));
        let (is_too_old, undone_at) =
            (namespace.window.after(dated) < now, self.date(self.users[user].ahead));
        let (is_erased, may_be_erased) =
            (time.is_some() && time <= barrier.surely, time.is_some() && time <= barrier.perhaps);
        let date = if time.is_some() {
            Date { surely: Some(dated).filter(|_| !may_be_erased), perhaps: Some(dated) }
        } else {
            self.date(None)
        };
        let truth = &mut self.users[user];
        match (kind, outcome) {
            (Kind::Mark, Outcome::Erased) => assert!(may_be_erased),
            (Kind::Mark, Outcome::TooOld) => assert!(is_too_old && !is_erased),
            (Kind::Mark, Outcome::Recorded) => {
                assert!(!is_too_old && !is_erased);
                truth.mark(&namespace, sent.posts.iter().map(|&post| (post, dated)), time, now);
                truth.ahead = truth.ahead.max(time);
            }
            (Kind::Unmark, _) if is_too_old || is_erased => {}
            (Kind::Unmark, _) => {
                truth.unmark(&namespace.name, &sent.posts, time.map(|_| dated), date);
                truth.ahead = truth.ahead.max(time);
            }
            (Kind::Clear, _) => truth.clear(&namespace.name, undone_at),
        }
        self.recent.extend((outcome == Outcome::Recorded).then_some(sent));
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
                && !self.has_stepped_back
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
async fn run(seed: u64, is_calm: bool) -> Model {
    println!("seed {seed}");
    let (mut rng, clock) = (Rng::with_seed(seed), Clock::stopped_at(START));
    // The smallest cache admits no heavy user, so every call reads the store.
    let (namespaces, cache_bytes) = (settings(&mut rng), [20_000, 16 << 20, 16 << 20][seed as usize % 3]);
    let is_shared = seed % 3 == 2;
    let place = if is_shared { Place::Memory(MemoryStore::new(false)) } else { Place::new_sled() };
    let open = || Rig::open(place.clone(), namespaces.clone(), cache_bytes, clock.clone());
    let (rig, other) = (open().await, if is_shared { Some(open().await) } else { None });
    let (users, recent, errors) = Default::default();
    let mut model = Model {
        rig,
        other,
        rng,
        users,
        recent,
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
            0..30 => model.write(Kind::Mark, user).await,
            30..36 => model.write(Kind::Unmark, user).await,
            36 => model.write(Kind::Clear, user).await,
            37..42 => model.retry().await,
            42..52 => {
                let most = [5, 600, 2_000][model.rng.usize(..3)];
                let step = model.rng.u32(..most) * MINUTE;
                model.move_clock(now.plus(step));
            }
            52..58 => {
                model.rig.sweep().await;
                model.users.iter_mut().for_each(Truth::may_have_sealed);
            }
            58..70 => model.page(user).await,
            70 => {
                model.rig.engine.forget(USERS[user]).await.unwrap();
                let date = model.date(model.users[user].ahead);
                model.users[user].erase(date);
            }
            71 => model.rig = model.rig.restart().await,
            72..76 if seed.is_multiple_of(2) => {
                let target = (user + model.rng.usize(1..3)) % USERS.len();
                model.rig.engine.merge(USERS[user], USERS[target]).await.unwrap();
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
        run(seed, false).await;
    }
}

#[tokio::test]
async fn no_namespace_hides_or_overcounts_beyond_its_own_rate() {
    let mut found = 0;
    for seed in seeds(100_002) {
        for (name, errors) in run(seed, true).await.errors {
            assert!(errors.found as f64 <= errors.allowed, "{name}: {errors:?}");
            found += errors.found;
        }
    }
    assert!(found > 0, "no filter was ever wrong, so none was tested");
}
