use fastrand::Rng;

use super::mask::Masker;
use super::namespace::{Keys, Part, SnapshotNamespace};
use super::screen::Screen;
use crate::bloom::{BloomFilter, LANES, PostHash, Salt, lane_bits};

const POSTS: usize = 20_000;

/// Has about one post in a hundred.
fn filter(rng: &mut Rng, salt: u64, blocks: usize) -> BloomFilter {
    let bits: Vec<_> = (0..blocks * LANES).flat_map(|_| (rng.u32(..) | rng.u32(..)).to_le_bytes()).collect();
    BloomFilter::from_parts(Salt(salt), rng.u16(..), 0, 0.0, &bits).expect("whole blocks")
}

#[test]
fn a_screen_passes_the_posts_of_every_block_and_no_other() {
    let mut rng = Rng::with_seed(2);
    let posts: Vec<_> = (0..POSTS).map(|_| PostHash(rng.u64(..))).collect();
    let only = |&post| {
        let bits = lane_bits(post, Salt(7)).map(|bit| (1u32 << bit).to_le_bytes());
        BloomFilter::from_parts(Salt(7), 0, 0, 0.0, bits.as_flattened()).expect("one block")
    };
    let rows: Vec<_> = (0..256).map(|block| block * 77).collect();
    let filters: Vec<_> = rows.iter().map(|&row| &posts[row]).map(only).collect();
    assert_eq!(Screen::new(&filters, POSTS).expect("256 blocks fit").passing(&posts), rows);
}

#[test]
fn a_mask_follows_the_rule_with_and_without_a_screen() {
    let mut rng = Rng::with_seed(1);
    let posts: Vec<_> = (0..POSTS).map(|_| PostHash(rng.u64(..))).collect();
    // For each filter, its salt and its blocks.
    for (shapes, is_screened) in [
        (vec![(7, 1); 5], true),
        (vec![(7, 2); 40], true),
        (vec![(7, 32); 8], true),
        (vec![(7, 253), (7, 1), (7, 1), (7, 1), (7, 1)], false),
        (vec![(7, 5), (7, 5), (7, 5), (7, 5), (8, 5)], false),
    ] {
        let filters: Vec<_> = shapes.iter().map(|&(salt, blocks)| filter(&mut rng, salt, blocks)).collect();
        assert_eq!(Screen::new(&filters, POSTS).is_some(), is_screened, "{shapes:?}");
        for (threshold, excepted) in [(1, 0), (1, POSTS / 2), (2, 0)] {
            let mut exceptions: Box<[_]> = posts[..excepted].into();
            exceptions.sort_unstable();
            let part =
                |filter| Part { counts: true, exceptions: exceptions.clone(), keys: Keys::Filter(filter) };
            let parts = filters.iter().cloned().map(part).collect();
            let namespaces = [SnapshotNamespace { threshold, parts, ..Default::default() }];

            let by_rule: Vec<_> = posts.iter().map(|&post| namespaces[0].hides(post)).collect();
            assert!(by_rule.contains(&true) && by_rule.contains(&false));
            let mask = Masker::new(&namespaces).mask(&namespaces, &posts);
            assert!(mask == by_rule, "{shapes:?}, threshold {threshold}, {excepted} exceptions");
        }
    }
}
