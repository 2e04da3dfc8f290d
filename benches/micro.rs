//! Microbenchmarks: the batch probe beside `fastbloom`, a snapshot's mask, and the recording of traffic.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use prost::Message;
use unseen::internals::{BloomFilter, Plan, PostHash, Prober, Salt, Traffic};
use unseen::proto::{Snapshot, SnapshotNamespace, SnapshotPart};

/// The reference user's 8 filters of 375 marks, and 1,000 candidates of which a tenth are seen.
fn probe(criterion: &mut Criterion) {
    const RATE: f64 = 0.001 / 9.0;
    let mut rng = Rng::with_seed(1);
    let mut marks: Vec<_> = (0..3_000).map(|_| PostHash(rng.u64(..))).collect();
    marks.chunks_mut(375).for_each(<[_]>::sort_unstable);
    // Many batches, so that the branch predictor cannot learn one by heart.
    let candidate =
        |_| if rng.u8(..10) == 0 { marks[rng.usize(..marks.len())] } else { PostHash(rng.u64(..)) };
    let candidates: Vec<_> = (0..64_000).map(candidate).collect();
    let mut batches = candidates.chunks(1_000).cycle();
    let mut hits = vec![0; 1_000];

    let mut group = criterion.benchmark_group("probe");
    group.throughput(Throughput::Elements(1_000));
    let plan = Plan { salt: Salt(1), rate: RATE, max_bytes: usize::MAX, costly: &[] };
    let ours: Vec<_> = marks.chunks(375).filter_map(|marks| BloomFilter::build(marks, &plan)).collect();
    let ours: Vec<_> = ours.iter().collect();
    assert_eq!(ours.len(), 8);
    for (name, prober) in Prober::all() {
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                hits.fill(0);
                prober.probe(black_box(&ours), batches.next().unwrap_or_default(), black_box(&mut hits));
            });
        });
    }

    let build = |marks: &[PostHash]| {
        let mut filter = fastbloom::BloomFilter::with_false_pos(RATE).expected_items(marks.len());
        marks.iter().for_each(|mark| _ = filter.insert_hash(mark.0));
        filter
    };
    let theirs: Vec<_> = marks.chunks(375).map(build).collect();
    group.bench_function("fastbloom", |bencher| {
        bencher.iter(|| {
            for (post, hit) in batches.next().unwrap_or_default().iter().zip(black_box(&mut hits)) {
                *hit = theirs.iter().any(|filter| filter.contains_hash(post.0)).into();
            }
        });
    });
}

/// A catalogue of 200,000 posts, for a user with 8 filters and a list, of which a ninth are the list.
fn mask(criterion: &mut Criterion) {
    let catalog: unseen_client::Catalog = (0..200_000).collect();
    let mut group = criterion.benchmark_group("mask");
    group.throughput(Throughput::Elements(200_000));
    for marks in [3_000, 100_000] {
        let seen = Rng::with_seed(3).choose_multiple(0..200_000, marks);
        let part = |(slice, posts): (usize, &[u32])| {
            let mut keys: Vec<_> =
                posts.iter().map(|post| PostHash::of(post.to_string().as_bytes())).collect();
            keys.sort_unstable();
            let plan = Plan { salt: Salt(1), rate: 0.001 / 9.0, max_bytes: usize::MAX, costly: &[] };
            let mut part = SnapshotPart::default();
            match BloomFilter::build(&keys, &plan) {
                Some(filter) if slice > 0 => {
                    filter.write_bits(&mut part.blocks);
                    (part.salt, part.seed) = (1, filter.seed().into());
                }
                _ => part.keys = keys.iter().flat_map(|key| key.0.to_le_bytes()).collect(),
            }
            part
        };
        let parts = seen.chunks(marks.div_ceil(9)).enumerate().map(part).collect();
        let namespaces = vec![SnapshotNamespace { threshold: 1, parts, ..Default::default() }];
        let message = Snapshot { scheme: 1, taken_at: Some(Default::default()), namespaces };
        let snapshot =
            unseen_client::Snapshot::from_bytes(&message.encode_to_vec()).expect("it is well formed");
        assert!(snapshot.hidden(&catalog).iter().filter(|&&hidden| hidden).count() >= marks);
        group.bench_function(format!("{marks} marks"), |bencher| bencher.iter(|| snapshot.hidden(&catalog)));
    }
}

/// A million users, most of whom call rarely, while another thread records as fast as it can.
fn traffic(criterion: &mut Criterion) {
    let mut rng = Rng::with_seed(2);
    let ids: Vec<_> = (0..1 << 18).map(|_| format!("user-{:07}", 1e6f64.powf(rng.f64()) as u32)).collect();
    let posts: Vec<_> = ids.iter().map(String::as_bytes).collect();
    let (traffic, is_done) = (Traffic::default(), AtomicBool::new(false));
    // Each thread's first call picks its shard, as with the server's threads.
    traffic.record_call("first");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            ids.iter()
                .rev()
                .cycle()
                .take_while(|_| !is_done.load(Relaxed))
                .for_each(|id| traffic.record_call(id))
        });
        let (mut users, mut posts) = (ids.iter().cycle(), posts.chunks(10).cycle());
        let mut user = || users.next().map_or("", String::as_str);
        criterion.bench_function("traffic/call", |bencher| bencher.iter(|| traffic.record_call(user())));
        criterion.bench_function("traffic/call with 10 marks", |bencher| {
            bencher.iter(|| {
                traffic.record_marks(
                    user(),
                    1,
                    posts.next().unwrap_or_default().iter().map(|&post| (post, 1)),
                )
            });
        });
        is_done.store(true, Relaxed);
    });
}

criterion_group!(benches, probe, mask, traffic);
criterion_main!(benches);
