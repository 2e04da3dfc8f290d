//! One immutable split-block Bloom filter.
//!
//! A filter is an array of 512-bit blocks, each 16 lanes of 32 bits. A post
//! sets one bit in every lane of one block:
//!
//! ```text
//!            ┌─ seed ─▶ block  ┌────────┬────────┬─────┬────────┐
//! post hash ─┤                 │ lane 0 │ lane 1 │ ... │lane 15 │
//!            └─ salt ─▶ mask   └──1 bit─┴──1 bit─┴─────┴──1 bit─┘
//! ```
//!
//! The salt belongs to a user, so a batch probe computes one mask for all of
//! that user's filters, and two users with the same posts set different bits.
//! The seed belongs to a filter and is chosen when it is built.
//!
//! A post that was not inserted passes with probability
//! `mean over blocks of (product over lanes of set bits / 32)`. That is computed
//! from the actual bits, because the textbook formula is far off for tiny and
//! for blocked filters.
//!
//! The Rust client compiles this module too, through a link, so it uses nothing else of the server's.

mod build;
mod probe;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use build::{CostlyPost, Plan};
pub use probe::{FILTERS_A_PROBE, Prober};

pub const LANES: usize = 16;

/// The size of one block, which is the smallest filter there is.
pub const BLOCK_BYTES: usize = LANES * 4;

/// Odd multipliers, one a lane. Stored filters depend on them.
const LANE_MULTIPLIERS: [u32; LANES] = [
    0x6a09_e667,
    0xbb67_ae85,
    0x3c6e_f373,
    0xa54f_f53b,
    0x510e_527f,
    0x9b05_688d,
    0x1f83_d9ab,
    0x5be0_cd19,
    0xcbbb_9d5d,
    0x629a_292b,
    0x9159_015b,
    0x152f_ecd9,
    0x6733_2667,
    0x8eb4_4a87,
    0xdb0c_2e0d,
    0x47b5_481d,
];

/// The 64-bit hash that stands for a post in lists and filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PostHash(pub u64);

impl PostHash {
    /// Hashes a post id. Stored records depend on this function.
    #[inline]
    pub fn of(id: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(id))
    }
}

/// The key of a post's `n`-th impression. The first is the post itself, so
/// finding whether a post was seen at all costs one probe.
pub fn impression(post: PostHash, n: u8) -> PostHash {
    PostHash(post.0 ^ mix(u64::from(n.saturating_sub(1))))
}

/// What makes one user's bit masks differ from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Salt(pub u64);

/// Aligned, so that a probe reads exactly one cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(align(64))]
struct Block([u32; LANES]);

impl Block {
    fn mask(post: PostHash, salt: Salt) -> Self {
        Self(lane_bits(post, salt).map(|bit| 1 << bit))
    }

    fn covers(&self, mask: &Self) -> bool {
        self.0.iter().zip(mask.0).fold(0, |missing, (have, want)| missing | (want & !have)) == 0
    }

    fn pass_rate(&self) -> f64 {
        // Eight counts of at most 32 multiply to at most 2^40.
        let product = |lanes: &[u32]| lanes.iter().map(|l| u64::from(l.count_ones())).product::<u64>() as f64;
        product(&self.0[..8]) * product(&self.0[8..]) / (1u128 << 80) as f64
    }
}

/// The splitmix64 finalizer: a bijection in which every input bit reaches every output bit.
#[inline(always)]
pub fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

#[inline(always)]
fn salted(post: PostHash, salt: Salt) -> u64 {
    mix(post.0 ^ salt.0)
}

/// One word for each half of the lanes. With a single 32-bit word, equal words
/// alone would cause more false positives than the lowest rates allow.
#[inline(always)]
fn halves(mixed: u64) -> [u32; 2] {
    [mixed as u32, (mixed >> 32) as u32]
}

/// The number of the post's bit in each lane.
#[inline(always)]
pub fn lane_bits(post: PostHash, salt: Salt) -> [u32; LANES] {
    let words = halves(salted(post, salt));
    std::array::from_fn(|lane| words[lane / 8].wrapping_mul(LANE_MULTIPLIERS[lane]) >> 27)
}

fn seed_multiplier(seed: u16) -> u64 {
    mix(u64::from(seed) + 1) | 1
}

#[inline(always)]
fn block_index(post: PostHash, multiplier: u64, blocks: usize) -> usize {
    (((post.0.wrapping_mul(multiplier) >> 32) * u64::from(blocks as u32)) >> 32) as usize
}

/// A sealed set of posts. Clones share their blocks.
#[derive(Clone, Debug, PartialEq)]
pub struct BloomFilter {
    salt: Salt,
    seed: u16,
    /// Derived from `seed`.
    multiplier: u64,
    marks: u32,
    rate: f32,
    /// Never empty.
    blocks: Arc<[Block]>,
}

impl BloomFilter {
    /// Rebuilds a filter from what its accessors gave. `None` if they cannot have.
    pub fn from_parts(salt: Salt, seed: u16, marks: u32, rate: f32, bits: &[u8]) -> Option<Self> {
        let (blocks, rest) = bits.as_chunks::<BLOCK_BYTES>();
        if blocks.is_empty() || !rest.is_empty() || !(0.0..=1.0).contains(&rate) {
            return None;
        }
        let blocks = blocks
            .iter()
            .map(|bytes| {
                let (lanes, _) = bytes.as_chunks();
                Block(std::array::from_fn(|lane| u32::from_le_bytes(lanes[lane])))
            })
            .collect();
        Some(Self { salt, seed, multiplier: seed_multiplier(seed), marks, rate, blocks })
    }

    pub fn salt(&self) -> Salt {
        self.salt
    }

    pub fn seed(&self) -> u16 {
        self.seed
    }

    /// How many posts were inserted.
    pub fn marks(&self) -> u32 {
        self.marks
    }

    /// The probability that a post that was not inserted passes.
    pub fn rate(&self) -> f32 {
        self.rate
    }

    pub fn byte_len(&self) -> usize {
        self.blocks.len() * BLOCK_BYTES
    }

    /// Appends the blocks as little-endian lanes.
    pub fn write_bits(&self, out: &mut Vec<u8>) {
        for block in self.blocks.iter() {
            out.extend_from_slice(block.0.map(u32::to_le_bytes).as_flattened());
        }
    }

    /// Probes one post. Batches go through [`Prober`], which gives the same answers.
    pub fn contains(&self, post: PostHash) -> bool {
        self.blocks[block_index(post, self.multiplier, self.blocks.len())]
            .covers(&Block::mask(post, self.salt))
    }
}
