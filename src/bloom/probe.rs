//! The batch probe, compiled once for each instruction set and chosen at run time.

use std::hint::black_box;
use std::sync::LazyLock;

use fearless_simd::{Level, dispatch, prelude::*, u32x8, u32x16};

use super::{BloomFilter, LANE_MULTIPLIERS, PostHash, Salt, block_index, halves, salted};

/// Probes batches with one instruction set.
#[derive(Clone, Copy, Debug)]
pub struct Prober(Level);

impl Prober {
    /// The widest instruction set this processor has.
    pub fn best() -> Self {
        static BEST: LazyLock<Level> = LazyLock::new(Level::new);
        Self(*BEST)
    }

    /// Every instruction set this processor has, by name.
    pub fn all() -> Vec<(&'static str, Self)> {
        let mut levels = vec![("baseline", Some(Level::baseline()))];
        #[cfg(target_arch = "x86_64")]
        levels.extend([
            ("sse4.2", Level::new().as_sse4_2().map(Level::Sse4_2)),
            ("avx2", Level::new().as_avx2().map(Level::Avx2)),
            ("avx512", Level::new().as_avx512().map(Level::Avx512)),
        ]);
        levels.drain(..).filter_map(|(name, level)| Some((name, Self(level?)))).collect()
    }

    /// Sets bit `n` of `hits[i]` if `filters[n]` has `posts[i]`, and leaves it alone otherwise.
    /// There are at most [`FILTERS_A_PROBE`] filters.
    ///
    /// Neighbours in `filters` that share a salt share the work of masking.
    pub fn probe(self, mut filters: &[&BloomFilter], posts: &[PostHash], hits: &mut [u32]) {
        let (mut first, hits) = (0, &mut hits[..posts.len()]);
        while let Some((salt, group)) = next_group(&mut filters) {
            dispatch!(self.0, simd => probe_group(simd, salt, (group, first), posts, hits));
            first += group.len();
        }
    }
}

pub const FILTERS_A_PROBE: usize = u32::BITS as usize;

/// The masks of this many posts stay in the first-level cache while each filter is probed.
const TILE: usize = 128;

/// This much stays in the second-level cache from one tile to the next.
const GROUP_BYTES: usize = 256 << 10;

/// Takes the first filter, and as many after it as share its salt and fit beside it.
fn next_group<'a, 'f>(filters: &mut &'a [&'f BloomFilter]) -> Option<(Salt, &'a [&'f BloomFilter])> {
    let (salt, mut bytes) = (filters.first()?.salt, 0);
    let fitting = filters.iter().take_while(|filter| {
        bytes += filter.byte_len();
        filter.salt == salt && bytes <= GROUP_BYTES
    });
    Some((salt, filters.split_off(..fitting.count().max(1))?))
}

/// Reads the filters that a batch will touch most of from end to end. The processor
/// fetches ahead of such a read, which makes it several times faster than the same
/// cache misses in the probe's random order.
fn bring_into_cache(filters: &[&BloomFilter], posts: usize) {
    for filter in filters.iter().filter(|filter| filter.blocks.len() <= 2 * posts) {
        black_box(filter.blocks.iter().fold(0, |any, block| any | block.0[0]));
    }
}

#[inline(always)]
fn probe_group<S: Simd>(
    simd: S,
    salt: Salt,
    (filters, first): (&[&BloomFilter], usize),
    posts: &[PostHash],
    hits: &mut [u32],
) {
    bring_into_cache(filters, posts.len());
    let multipliers = u32x16::from_slice(simd, &LANE_MULTIPLIERS);
    let one = u32x16::splat(simd, 1);
    let (mut mixed, mut masks) = ([0; TILE], [one; TILE]);
    let (mut places, mut missing) = ([0; TILE], [0; TILE]);
    // Each step is a loop of its own, so that the compiler vectorises those that it can.
    for (posts, hits) in posts.chunks(TILE).zip(hits.chunks_mut(TILE)) {
        for (&post, mixed) in posts.iter().zip(&mut mixed) {
            *mixed = salted(post, salt);
        }
        for (&mixed, mask) in mixed[..posts.len()].iter().zip(&mut masks) {
            let [low, high] = halves(mixed);
            let words = simd.combine_u32x8(u32x8::splat(simd, low), u32x8::splat(simd, high));
            *mask = one << ((multipliers * words) >> 27);
        }
        // No early exit: hits are unpredictable, and a mispredicted branch
        // costs more than the filters it would skip.
        for (filter, number) in filters.iter().zip(first..) {
            let (blocks, multiplier) = (&filter.blocks[..], filter.multiplier);
            for (&post, place) in posts.iter().zip(&mut places) {
                *place = block_index(post, multiplier, blocks.len()) as u32;
            }
            for ((&place, &mask), missing) in places[..posts.len()].iter().zip(&masks).zip(&mut missing) {
                *missing = any_missing(simd, mask, u32x16::from_slice(simd, &blocks[place as usize].0));
            }
            for (&missing, hit) in missing.iter().zip(&mut *hits) {
                *hit |= u32::from(missing == 0) << number;
            }
        }
    }
}

/// Zero if `block` has all of `mask`. One test, whether a register holds all 16 lanes or fewer.
#[inline(always)]
fn any_missing<S: Simd>(simd: S, mask: u32x16<S>, block: u32x16<S>) -> u16 {
    if S::u32s::LEN >= 16 {
        return (mask & block).simd_eq(0).to_bitmask() as u16;
    }
    let (low, high) = simd.split_u32x16(mask & !block);
    (!(low | high).simd_eq(0).all_true()).into()
}
