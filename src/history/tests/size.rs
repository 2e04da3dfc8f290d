//! Stored sizes, with every header. `--nocapture` prints them.

use super::*;

/// Counted against the 3,000 marks of the window, though up to a slice more are stored.
/// Gives them for a record that has just been compacted, and for one that waits for that as it would.
fn reference_bits_a_mark() -> [f64; 2] {
    [true, false].map(|is_compacted| {
        let mut rng = Rng::with_seed(1);
        let mut user = User::new(1, reference());
        user.read(&random_posts(&mut rng, 6_000), 60 * DAY, 1);
        let sizes = (0..375).map(|_| {
            user.read(&random_posts(&mut rng, 1), 30 * DAY / 3_000, 1);
            user.apply(Op::Sweep { must_rewrite: is_compacted }).unwrap();
            user.stored_bytes()
        });
        8.0 * sizes.sum::<usize>() as f64 / 375.0 / 3_000.0
    })
}

#[test]
fn the_reference_user_takes_at_most_29_bits_a_mark_and_a_tenth_more_between_folds() {
    let [compacted, stored] = reference_bits_a_mark();
    println!("reference user: {compacted:.1} bits a mark, and {stored:.1} between folds");
    assert!(compacted <= 29.0 && stored <= 1.1 * 29.0, "{compacted}, {stored}");
}

#[test]
fn a_shuffled_backfill_ends_within_15_percent_of_that() {
    let mut rng = Rng::with_seed(2);
    let mut user = User::new(2, reference());
    // Halfway through a slice, where the open list has its average length.
    user.advance_to(START.plus(30 * DAY / 16));
    let mut ages: Vec<_> = (0..3_000).map(|n| (30 * DAY - 3 * HOUR) * n / 3_000).collect();
    rng.shuffle(&mut ages);
    for age in ages {
        user.mark(&random_posts(&mut rng, 1), Some(user.now.minus(age)));
    }
    user.advance_to(user.now.plus(2 * HOUR));
    let bits = 8.0 * user.stored_bytes() as f64 / 3_000.0;
    println!("shuffled backfill: {bits:.1} bits a mark");
    assert_eq!(user.summary().marks(), 3_000);
    assert!(bits <= 1.15 * reference_bits_a_mark()[0], "{bits}");
}

#[test]
fn a_burst_of_100_000_in_one_slice_takes_at_most_48_bits_a_mark() {
    for a_call in [10, 1_000, 50_000] {
        let mut user = User::new(3, reference());
        user.read(&random_posts(&mut Rng::with_seed(3), 100_000), DAY, a_call);
        let bits = 8.0 * user.stored_bytes() as f64 / 100_000.0;
        println!("100,000 marks in one slice, {a_call} a call: {bits:.1} bits a mark");
        assert_eq!(user.summary().slices.len(), 1);
        assert!(bits <= 48.0, "{bits}");
    }
}

#[test]
fn five_marks_take_at_most_128_bytes() {
    let mut user = User::new(4, reference());
    user.read(&random_posts(&mut Rng::with_seed(4), 5), HOUR, 1);
    println!("5 marks: {} bytes", user.stored_bytes());
    assert!(user.stored_bytes() <= 128);
}

#[test]
fn an_exact_namespace_never_seals() {
    let mut user = User::new(5, Namespace { exact: true, ..reference() });
    user.read(&random_posts(&mut Rng::with_seed(5), 20_000), 20 * DAY, 100);
    assert_eq!((user.summary().marks(), user.summary().sealed_marks()), (20_000, 0));
}

#[test]
fn a_mark_writes_about_as_much_for_a_user_of_any_size() {
    let costs = [3_000, 100_000].map(|marks| {
        let (mut user, mut rng) = (User::new(6, reference()), Rng::with_seed(6));
        user.read(&random_posts(&mut rng, marks), 29 * DAY, 1_000);
        user.written = 0;
        random_posts(&mut rng, 10_000).iter().for_each(|&post| user.mark(&[post], None));
        user.written / 10_000
    });
    println!("bytes written for one mark, with 3,000 and with 100,000 stored: {costs:?}");
    assert!(costs.iter().all(|&bytes| bytes < 250), "{costs:?}");
}
