use futures_util::FutureExt;
use futures_util::future::join_all;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn sixty_four_writers_on_one_user_lose_nothing_though_calls_are_cancelled() {
    let rig = Rig::new(vec![namespace("default", "30d")]).await;
    let writers = (0..64).map(|writer| {
        let engine = rig.engine.clone();
        tokio::spawn(async move {
            let (mut rng, mut answered, mut cancelled) =
                (fastrand::Rng::with_seed(writer.into()), Vec::new(), 0);
            for call in 0..40 {
                let first = (writer * 40 + call) * 10;
                let mark =
                    Mark { user: "ann", namespace: "", posts: posts(first..first + 10), seen_at: None };
                let mut call = std::pin::pin!(engine.mark(mark, ""));
                // Half of the calls are dropped after some number of polls, wherever that finds them.
                let polls = if rng.bool() { usize::MAX } else { rng.usize(1..4) };
                let mut polled = 0;
                let cut_short = std::future::poll_fn(|context| {
                    polled += 1;
                    match call.poll_unpin(context) {
                        std::task::Poll::Pending if polled >= polls => std::task::Poll::Ready(None),
                        poll => poll.map(Some),
                    }
                });
                match cut_short.await {
                    Some(result) => answered.extend(result.map(|_| first..first + 10).unwrap()),
                    None => cancelled += 1,
                }
            }
            (answered, cancelled)
        })
    });
    let results: Vec<_> = join_all(writers).await.into_iter().map(Result::unwrap).collect();
    assert!(results.iter().map(|(_, cancelled)| cancelled).sum::<usize>() > 200);
    let answered = posts(results.into_iter().flat_map(|(answered, _)| answered));

    // Queues behind any commit that a cancelled call left running.
    rig.mark("ann", "", &answered[..1], None).await;
    assert_eq!(rig.unseen("ann", "", &answered).await, 0);
    let cached = rig.engine.describe("ann").await.unwrap();
    let rig = rig.restart().await;
    assert_eq!(rig.unseen("ann", "", &answered).await, 0);
    assert_eq!(rig.engine.describe("ann").await.unwrap(), cached, "the cache and the store disagreed");
}

/// By what has to be read again, since the cache's own count is only an estimate.
#[tokio::test]
async fn the_cache_stays_within_its_bytes() {
    const BYTES: usize = 200_000;
    let store = FaultyStore::new(true);
    let rig = Rig::open(Place::Memory(store.clone()), month(), BYTES as u64, Clock::stopped_at(START)).await;
    for user in 0..200 {
        rig.mark(&user.to_string(), "", &posts(0..500), None).await;
    }
    // A read that fails brings nothing in.
    store.plan(Operation::Load, vec![Some(Fault::Fail); 200]);
    let mut cached = 0;
    for user in 0..200 {
        cached += usize::from(rig.engine.describe(&user.to_string()).await.is_ok());
    }
    // A listed mark is a hash and a time, and has at least 4 bytes in an index.
    assert!((BYTES / 2..=BYTES).contains(&(cached * 500 * 20)), "{cached} users are cached");
}

/// A page of one post for each of `users`.
async fn push_to(rig: &Rig, users: &[String], request_id: &str) -> Vec<Vec<u32>> {
    let query = Query { candidates: posts(0..1_000), limit: 1, ..Query::default() };
    let takes = users.iter().map(|user| take(user, &[], query.clone(), request_id)).collect();
    rig.engine.take_batch(takes).await.into_iter().map(|taken| taken.unwrap().page.unseen).collect()
}

/// Its cache is full, of users 0 to 199 who have each seen posts 0 to 299.
async fn with_a_full_cache(store: &Arc<FaultyStore>) -> (Rig, Vec<String>) {
    let rig = Rig::open(Place::Memory(store.clone()), example(), 200_000, Clock::stopped_at(START)).await;
    let users = Vec::from_iter((0..200).map(|user| user.to_string()));
    for user in &users {
        rig.mark(user, "served", &posts(0..300), None).await;
    }
    (rig, users)
}

#[tokio::test]
async fn a_job_brings_no_user_into_a_full_cache_and_keeps_those_in_it_current() {
    let store = FaultyStore::new(true);
    let (rig, users) = with_a_full_cache(&store).await;
    let cached = async || {
        // A read that fails brings nothing in.
        store.plan(Operation::Load, vec![Some(Fault::Fail); users.len()]);
        let found = join_all(users.iter().map(|user| rig.engine.describe(user))).await;
        store.plan(Operation::Load, []);
        Vec::from_iter((0..users.len()).filter(|&user| found[user].is_ok()))
    };
    let before = cached().await;
    assert_eq!(push_to(&rig, &users, "first").await, [[300]; 200]);
    let after = cached().await;
    // Their records have grown, so a few may have had to go.
    assert!(
        after.len() > 10 && after.iter().all(|user| before.contains(user)),
        "{before:?} became {after:?}"
    );
    assert_eq!(push_to(&rig, &users, "first").await, [[300]; 200]);
    assert_eq!(push_to(&rig, &users, "second").await, [[301]; 200]);
}

#[tokio::test]
async fn a_job_that_has_discarded_a_record_reads_it_again_after_a_conflict() {
    let store = FaultyStore::new(false);
    let ((rig, mut users), other) = (with_a_full_cache(&store).await, Rig::on(&store, example()).await);
    users.iter_mut().for_each(|user| user.insert_str(0, "idle-"));
    for user in &users {
        other.mark(user, "served", &posts(0..300), None).await;
    }
    let release = Arc::new(tokio::sync::Notify::new());
    store.plan(Operation::Commit, vec![Some(Fault::Stall(release.clone())); users.len()]);
    let all_stalled = store.count(Operation::Commit) + users.len();
    let come_first = async {
        while store.count(Operation::Commit) < all_stalled {
            tokio::task::yield_now().await;
        }
        assert_eq!(push_to(&other, &users, "other").await, [[300]; 200]);
        release.notify_waiters();
    };
    assert_eq!(tokio::join!(push_to(&rig, &users, "ours"), come_first).0, [[301]; 200]);
}
