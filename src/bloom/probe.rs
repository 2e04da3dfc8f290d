//! The batch probe, compiled once for each instruction set and chosen at run time.

use fearless_simd::{Level, dispatch, prelude::*, u32x8};

use super::{Filter, LANE_MULTIPLIERS, PostHash, mask_words};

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

#[inline(always)]
fn probe_one_salt<S: Simd>(simd: S, filters: &[&Filter], posts: &[PostHash], hits: &mut [bool]) {
    let Some(salt) = filters.first().map(|filter| filter.salt) else {
        return;
    };
    let low_multipliers = u32x8::from_slice(simd, &LANE_MULTIPLIERS[..8]);
    let high_multipliers = u32x8::from_slice(simd, &LANE_MULTIPLIERS[8..]);
    let one = u32x8::splat(simd, 1);
    let zero = u32x8::splat(simd, 0);
    for (&post, hit) in posts.iter().zip(hits) {
        let [low, high] = mask_words(post, salt);
        let low = one << ((low_multipliers * low) >> 27);
        let high = one << ((high_multipliers * high) >> 27);
        // No early exit: hits are unpredictable, and a mispredicted branch
        // costs more than the filters it would skip.
        let mut found = false;
        for filter in filters {
            let lanes = &filter.block(post).0;
            let missing = (low & !u32x8::from_slice(simd, &lanes[..8]))
                | (high & !u32x8::from_slice(simd, &lanes[8..]));
            found |= missing.simd_eq(zero).all_true();
        }
        *hit |= found;
    }
}
