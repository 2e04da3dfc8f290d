//! The batch probe, compiled once for each instruction set and chosen at run time.

use fearless_simd::{Level, dispatch, prelude::*, u32x8, u32x16};

use super::{Filter, LANE_MULTIPLIERS, PostHash, block_index, mask_words};

/// Probes batches with one instruction set.
#[derive(Clone, Copy, Debug)]
pub struct Prober(Level);

impl Prober {
    /// The widest instruction set this processor has.
    pub fn best() -> Self {
        Self(Level::new())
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

    /// Sets `hits[i]` if any filter has `posts[i]`, and leaves it alone otherwise.
    ///
    /// Neighbours in `filters` that share a salt share the work of masking.
    pub fn probe(self, filters: &[&Filter], posts: &[PostHash], hits: &mut [bool]) {
        for group in filters.chunk_by(|a, b| a.salt == b.salt) {
            dispatch!(self.0, simd => probe_one_salt(simd, group, posts, hits));
        }
    }
}

/// The masks of this many posts stay in the first-level cache while each filter is probed.
const TILE: usize = 128;

#[inline(always)]
fn probe_one_salt<S: Simd>(simd: S, filters: &[&Filter], posts: &[PostHash], hits: &mut [bool]) {
    let Some(salt) = filters.first().map(|filter| filter.salt) else {
        return;
    };
    let multipliers = u32x16::from_slice(simd, &LANE_MULTIPLIERS);
    let one = u32x16::splat(simd, 1);
    let mut masks = [one; TILE];
    for (posts, hits) in posts.chunks(TILE).zip(hits.chunks_mut(TILE)) {
        for (&post, mask) in posts.iter().zip(&mut masks) {
            let [low, high] = mask_words(post, salt);
            let words = simd.combine_u32x8(u32x8::splat(simd, low), u32x8::splat(simd, high));
            *mask = one << ((multipliers * words) >> 27);
        }
        // No early exit: hits are unpredictable, and a mispredicted branch
        // costs more than the filters it would skip.
        for filter in filters {
            let (blocks, multiplier) = (&filter.blocks[..], filter.multiplier);
            for ((&post, &mask), hit) in posts.iter().zip(&masks).zip(&mut *hits) {
                let block = &blocks[block_index(post, multiplier, blocks.len())];
                *hit |= is_zero(simd, mask & !u32x16::from_slice(simd, &block.0));
            }
        }
    }
}

/// One comparison, whether a register holds all 16 lanes or fewer.
#[inline(always)]
fn is_zero<S: Simd>(simd: S, lanes: u32x16<S>) -> bool {
    if S::u32s::LEN >= 16 {
        return lanes.simd_eq(0).all_true();
    }
    let (low, high) = simd.split_u32x16(lanes);
    (low | high).simd_eq(0).all_true()
}
