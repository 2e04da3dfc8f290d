//! Ruling a post out of all of a user's filters at once.
//!
//! A filter has a post only if one of its blocks has all 16 of the post's bits, and those bits depend on
//! the salt alone. So a table gives, for each bit, the set of all blocks that have it, in whichever filter.
//! For nearly every post the 16 sets have no block in common, and no filter need be probed.

use fearless_simd::{Level, dispatch, prelude::*, u32x8};

use crate::bloom::{BLOCK_BYTES, BloomFilter, LANES, PostHash, Salt, lane_bits};

/// A set of blocks is one vector. This many hold about 6,000 marks at the default rate.
const MOST_BLOCKS: usize = 256;

/// Fewer filters are probed as quickly as they are screened.
const FEWEST_FILTERS: usize = 5;

/// Fewer posts do not repay building the table.
const FEWEST_POSTS: usize = 16_384;

/// The bits of this many posts stay in the first-level cache, beside the table.
const TILE: usize = 64;

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Blocks([u32; MOST_BLOCKS / 32]);

pub struct Screen {
    salt: Salt,
    /// By bit and lane.
    blocks_with: Box<[[Blocks; LANES]; 32]>,
}

impl Screen {
    /// `None` if the filters do not fit one, or if it would not speed up a mask of so many posts.
    pub fn new(filters: &[BloomFilter], posts: usize) -> Option<Self> {
        let salt = filters.first()?.salt();
        let fits = filters.iter().all(|filter| filter.salt() == salt)
            && filters.iter().map(BloomFilter::byte_len).sum::<usize>() <= MOST_BLOCKS * BLOCK_BYTES;
        if !fits || filters.len() < FEWEST_FILTERS || posts < FEWEST_POSTS {
            return None;
        }
        let mut bytes = Vec::new();
        filters.iter().for_each(|filter| filter.write_bits(&mut bytes));
        let mut blocks_with = Box::new([[Blocks::default(); LANES]; 32]);
        for (number, block) in bytes.chunks(BLOCK_BYTES).enumerate() {
            for (bit, sets) in blocks_with.iter_mut().enumerate() {
                for (&lane, Blocks(set)) in block.as_chunks().0.iter().zip(sets) {
                    set[number / 32] |= (u32::from_le_bytes(lane) >> bit & 1) << (number % 32);
                }
            }
        }
        Some(Self { salt, blocks_with })
    }

    /// The rows of the posts that a filter may have. No filter has any other.
    pub fn passing(&self, posts: &[PostHash]) -> Vec<usize> {
        dispatch!(Level::new(), simd => self.passing_with(simd, posts))
    }

    #[inline(always)]
    fn passing_with(&self, simd: impl Simd, posts: &[PostHash]) -> Vec<usize> {
        let (mut rows, mut bits) = (Vec::new(), [[0; LANES]; TILE]);
        for (first, posts) in (0..).step_by(TILE).zip(posts.chunks(TILE)) {
            for (&post, bits) in posts.iter().zip(&mut bits) {
                *bits = lane_bits(post, self.salt);
            }
            for (row, bits) in (first..).zip(&bits[..posts.len()]) {
                let mut common = u32x8::splat(simd, u32::MAX);
                for (lane, &bit) in bits.iter().enumerate() {
                    common &= u32x8::from_slice(simd, &self.blocks_with[bit as usize % 32][lane].0);
                }
                if !common.simd_eq(0).all_true() {
                    rows.push(row);
                }
            }
        }
        rows
    }
}
