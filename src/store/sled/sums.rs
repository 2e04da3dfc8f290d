//! A sum for each range of keys, over the versions of its records.
//!
//! sled's recovery passes over damage in all but its newest segments, and the pages
//! concerned silently go back in time. An old record passes its own checksum, so
//! only something that covers every record can tell.

use std::ops::RangeInclusive;

use xxhash_rust::xxh3::xxh3_64;

use super::layout::Listing;
pub use crate::store::part::RANGES;
use crate::store::{Key, Losses, Version};

const RANGE_BITS: u32 = RANGES.ilog2();

/// The low bits of a sum count its records.
const COUNT_BITS: u32 = 24;

/// One record's part in its sum.
pub fn term(key: Key, version: Version) -> u64 {
    if version == Version::default() {
        return 0;
    }
    let mut name = [0; 28];
    name[..16].copy_from_slice(&key.0);
    name[16..24].copy_from_slice(&version.base.to_le_bytes());
    name[24..].copy_from_slice(&version.end.to_le_bytes());
    xxh3_64(&name) << COUNT_BITS | 1
}

pub fn of(listing: &Listing) -> u64 {
    listing.records.iter().map(|(&key, &(_, version))| term(key, version)).fold(0, u64::wrapping_add)
}

/// Holds what one range has against the sum of what was `written` to it, if that is known.
pub fn compare(listing: &Listing, written: Option<u64>) -> Losses {
    if written.map_or(listing.is_whole, |written| written == of(listing)) {
        return Losses::default();
    }
    let found = listing.records.len() as u64;
    let missing = (written.unwrap_or(0) % (1 << COUNT_BITS)).saturating_sub(found);
    Losses { missing, in_doubt: found.max(u64::from(missing == 0)) }
}

pub fn keys_in(range: usize) -> RangeInclusive<Key> {
    let first = (range as u128) << (128 - RANGE_BITS);
    Key(first.to_be_bytes())..=Key((first | u128::MAX >> RANGE_BITS).to_be_bytes())
}

/// Those of the first ranges. A directory from format 1 has none, and gains them one by one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sums(pub Vec<u64>);

impl Sums {
    pub fn add(&mut self, key: Key, change: u64) {
        if let Some(sum) = self.0.get_mut((u128::from_be_bytes(key.0) >> (128 - RANGE_BITS)) as usize) {
            *sum = sum.wrapping_add(change);
        }
    }
}
