//! Probing many posts at once. Nearly all are in no part, which a screen, vector instructions
//! and a sieve show quickly. Only the rest go through the whole rule.

use std::cmp::Reverse;

use fearless_simd::{Level, dispatch};

use super::namespace::{Keys, Part, SnapshotNamespace};
use super::screen::Screen;
use crate::bloom::{BloomFilter, FILTERS_A_PROBE, PostHash, Prober};

/// Long enough to repay fetching the filters, and short enough to stay in the second-level cache.
const POSTS_A_ROUND: usize = 4_096;

/// So many posts are passed over with one test, if none of them is in doubt.
const RUN: usize = 32;

/// Lets about one post in 500 through by mistake.
const KEYS_A_SIEVE_WORD: usize = 2;

pub struct Masker {
    /// By salt, since neighbours with one salt share work.
    filters: Vec<BloomFilter>,
    /// For each probe's filters: those that hide a post by themselves.
    decisive: Vec<u32>,
    sieve: Sieve,
}

/// Has every exact key of a snapshot, and few others. Keys that are chosen to collide only make
/// it useless, and the rule's binary searches then do the work.
struct Sieve(Box<[u64]>);

impl Sieve {
    fn new<'a>(keys: impl Iterator<Item = &'a PostHash> + Clone) -> Self {
        let count = keys.clone().count();
        let mut sieve = Self(vec![0; count.div_ceil(KEYS_A_SIEVE_WORD).next_power_of_two()].into());
        for &key in keys {
            let (word, bits) = sieve.locate(key);
            sieve.0[word] |= bits;
        }
        sieve
    }

    #[inline(always)]
    fn locate(&self, PostHash(key): PostHash) -> (usize, u64) {
        let bits = 1 << (key % 64) | 1 << (key / 64 % 64) | 1 << (key / 4_096 % 64);
        ((key >> 32) as usize & (self.0.len() - 1), bits)
    }

    #[inline(always)]
    fn may_have(&self, post: PostHash) -> bool {
        let (word, bits) = self.locate(post);
        self.0[word] & bits == bits
    }
}

impl Masker {
    pub fn new(namespaces: &[SnapshotNamespace]) -> Self {
        let (mut filters, mut lists) = (Vec::new(), Vec::new());
        for namespace in namespaces {
            for Part { exceptions, keys, .. } in &namespace.parts {
                match keys {
                    Keys::Exact(keys) => lists.push(&keys[..]),
                    Keys::Filter(filter) => {
                        filters.push((filter.clone(), namespace.threshold == 1 && exceptions.is_empty()))
                    }
                }
            }
        }
        filters.sort_by_key(|(filter, _)| Reverse(filter.salt()));
        let bits = |probe: &[(_, bool)]| probe.iter().rfold(0, |bits, one| bits << 1 | u32::from(one.1));
        Self {
            decisive: filters.chunks(FILTERS_A_PROBE).map(bits).collect(),
            filters: filters.into_iter().map(|(filter, _)| filter).collect(),
            sieve: Sieve::new(lists.into_iter().flatten()),
        }
    }

    /// `namespaces` are those that it was made from.
    pub fn mask(&self, namespaces: &[SnapshotNamespace], posts: &[PostHash]) -> Vec<bool> {
        // The plain loops gain from the processor's widest instructions too.
        dispatch!(Level::new(), _simd => self.mask_in_rounds(namespaces, posts))
    }

    #[inline(always)]
    fn mask_in_rounds(&self, namespaces: &[SnapshotNamespace], posts: &[PostHash]) -> Vec<bool> {
        let filters: Vec<_> = self.filters.iter().collect();
        let mut screen = Screen::new(&self.filters, posts.len());
        let mut mask = vec![false; posts.len()];
        let mut hits = vec![0; posts.len().min(POSTS_A_ROUND)];
        let mut in_doubt = vec![false; hits.len()];
        for (posts, mask) in posts.chunks(POSTS_A_ROUND).zip(mask.chunks_mut(POSTS_A_ROUND)) {
            for (&post, in_doubt) in posts.iter().zip(&mut in_doubt) {
                *in_doubt = self.sieve.may_have(post);
            }
            let passing = screen.as_ref().map(|screen| screen.passing(posts));
            // With a high rate, or a catalogue that is mostly seen, it costs more than it saves.
            if passing.as_ref().is_some_and(|rows| rows.len() > posts.len() / 4) {
                screen = None;
            }
            for (filters, decisive) in filters.chunks(FILTERS_A_PROBE).zip(&self.decisive) {
                hits.fill(0);
                match &passing {
                    Some(rows) => probe_rows(filters, posts, rows, &mut hits),
                    None => Prober::best().probe(filters, posts, &mut hits),
                }
                for ((hit, hidden), in_doubt) in hits.iter().zip(&mut *mask).zip(&mut in_doubt) {
                    *hidden |= hit & decisive != 0;
                    *in_doubt |= hit & !decisive != 0;
                }
            }
            for (first, run) in (0..).step_by(RUN).zip(in_doubt[..posts.len()].chunks(RUN)) {
                if !run.iter().fold(false, |any, &in_doubt| any | in_doubt) {
                    continue;
                }
                for row in (first..).zip(run).filter(|(_, in_doubt)| **in_doubt).map(|(row, _)| row) {
                    mask[row] = mask[row] || namespaces.iter().any(|namespace| namespace.hides(posts[row]));
                }
            }
        }
        mask
    }
}

fn probe_rows(filters: &[&BloomFilter], posts: &[PostHash], rows: &[usize], hits: &mut [u32]) {
    let posts: Vec<_> = rows.iter().map(|&row| posts[row]).collect();
    let mut found = vec![0; rows.len()];
    Prober::best().probe(filters, &posts, &mut found);
    for (&row, found) in rows.iter().zip(found) {
        hits[row] = found;
    }
}
