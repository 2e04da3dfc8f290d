//! A fixed-size summary of a stream of ids: how often each came (Count-Min),
//! which came most (a top list), and how many were distinct (HyperLogLog).

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use datasketches::countmin::CountMinSketch;
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use xxhash_rust::xxh3::xxh3_64;

const ROWS: u8 = 4;
const COLUMNS: u32 = 8_192;
const LOG_REGISTERS: u8 = 16;

/// The longest top list that can be asked for.
pub const MAX_TOP: usize = 100;

/// The list of candidates is cut back to this many whenever it has doubled.
const KEPT: usize = 256;

const ROUGH_COUNTS: usize = 1 << 15;

/// Sketches of another shape, or damaged ones.
#[derive(Debug, thiserror::Error)]
#[error("its sketches cannot be merged with ours; it may run another version")]
pub struct Incompatible;

/// The keys are hashes already, and too few for crowding to matter.
#[derive(Default)]
struct Unhashed(u64);

impl Hasher for Unhashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.try_into().map_or(0, u64::from_ne_bytes);
    }
}

#[derive(Clone)]
pub struct Tally {
    counts: CountMinSketch<u64>,
    distinct: HllSketch,
    /// By hash. Has every id that was counted more than `floor` times.
    candidates: HashMap<u64, Box<[u8]>, BuildHasherDefault<Unhashed>>,
    floor: u64,
    /// Counts by part of the hash, so never too low. They spare most ids the sketch's dearer estimate.
    rough: Vec<u32>,
}

fn no_counts() -> CountMinSketch<u64> {
    CountMinSketch::new(ROWS, COLUMNS).expect("the constants are in range")
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            counts: no_counts(),
            distinct: HllSketch::new(LOG_REGISTERS, HllType::Hll8).expect("the constant is in range"),
            candidates: HashMap::default(),
            floor: 0,
            rough: Vec::new(),
        }
    }
}

/// The sketch of the union of what `sketches` have seen.
pub fn union<'a>(sketches: impl IntoIterator<Item = &'a HllSketch>) -> HllSketch {
    let mut union = HllUnion::new(LOG_REGISTERS).expect("the constant is in range");
    sketches.into_iter().for_each(|sketch| union.update(sketch));
    union.to_sketch(HllType::Hll8)
}

impl Tally {
    /// Takes in many ids, each with how many times it came.
    pub fn record<'a>(&mut self, ids: impl Iterator<Item = (&'a [u8], u32)>) {
        // The sketches hash their input five times, so they get a short one. Raw
        // bytes, because what `Hash` feeds a hasher can change with Rust's version.
        let ids: Vec<_> = ids.map(|(id, times)| (xxh3_64(id), id, times)).collect();
        // A new sketch is in the processor's cache, and a merge goes through the old one in order.
        // Counting straight into that would wait for memory four times for each id.
        let mut counts = no_counts();
        self.rough.resize(ROUGH_COUNTS, 0);
        for &(hash, _, times) in &ids {
            counts.update_with_weight(raw_bytes::from_slice(&hash.to_le_bytes()), times.into());
        }
        _ = self.counts.merge(&counts);
        // Each of these loops is short enough for its waits to overlap.
        for (hash, ..) in &ids {
            self.distinct.update(raw_bytes::from_slice(&hash.to_le_bytes()));
        }
        for &(hash, _, times) in &ids {
            let rough = &mut self.rough[hash as usize % ROUGH_COUNTS];
            *rough = rough.saturating_add(times);
        }
        for (hash, id, _) in ids {
            if u64::from(self.rough[hash as usize % ROUGH_COUNTS]) > self.floor
                && !self.candidates.contains_key(&hash)
                && self.count(hash) > self.floor
            {
                self.candidates.insert(hash, id.into());
                self.trim();
            }
        }
    }

    pub fn merge(&mut self, other: &Self) -> Result<(), Incompatible> {
        self.counts.merge(&other.counts).map_err(|_| Incompatible)?;
        self.distinct = union([&self.distinct, &other.distinct]);
        self.candidates.extend(other.candidates.iter().map(|(&hash, id)| (hash, id.clone())));
        self.trim();
        Ok(())
    }

    pub fn forget(&mut self, is_erased: impl Fn(&str) -> bool) {
        self.candidates.retain(|_, id| !str::from_utf8(id).is_ok_and(&is_erased));
    }

    fn count(&self, hash: u64) -> u64 {
        self.counts.estimate(raw_bytes::from_slice(&hash.to_le_bytes()))
    }

    fn trim(&mut self) {
        if self.candidates.len() >= 2 * KEPT {
            let mut counts: Vec<_> = self.candidates.keys().map(|&hash| (self.count(hash), hash)).collect();
            let dropped = counts.len() - KEPT;
            let (smaller, &mut (floor, _), _) = counts.select_nth_unstable(dropped);
            smaller.iter().for_each(|(_, hash)| _ = self.candidates.remove(hash));
            self.floor = floor;
        }
    }

    pub fn total(&self) -> u64 {
        self.counts.total_weight()
    }

    /// The busiest ids with their counts, which are never too low.
    pub fn top(&self, limit: usize) -> Vec<(String, u64)> {
        let mut top: Vec<_> = (self.candidates.iter())
            .map(|(&hash, id)| (String::from_utf8_lossy(id).into_owned(), self.count(hash)))
            .collect();
        top.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        top.truncate(limit);
        top
    }

    pub fn count_error(&self) -> String {
        let excess = (self.counts.relative_error() * self.total() as f64).floor();
        let confidence = (100.0 * (1.0 - (-f64::from(ROWS)).exp())).floor();
        format!("a count is never too low, and {confidence} times in 100 it is at most {excess} too high")
    }

    pub fn distinct_sketch(&self) -> &HllSketch {
        &self.distinct
    }

    pub fn distinct(&self) -> u64 {
        self.distinct.estimate().round() as u64
    }

    pub fn distinct_error(&self) -> String {
        // Three standard errors of a merged sketch.
        let percent = 300.0 * 1.04 / f64::from(1u32 << LOG_REGISTERS).sqrt();
        format!("within {percent:.1}% of the true number, 99 times in 100")
    }

    /// The serialized Count-Min and HyperLogLog sketches, and the candidates.
    pub fn to_parts(&self) -> (Vec<u8>, Vec<u8>, Vec<String>) {
        let candidates = self.top(usize::MAX).into_iter().map(|(id, _)| id).collect();
        (self.counts.serialize(), self.distinct.serialize(), candidates)
    }

    pub fn from_parts(counts: &[u8], distinct: &[u8], candidates: &[String]) -> Result<Self, Incompatible> {
        Ok(Self {
            counts: CountMinSketch::deserialize(counts).map_err(|_| Incompatible)?,
            distinct: HllSketch::deserialize(distinct).map_err(|_| Incompatible)?,
            candidates: candidates.iter().map(|id| (xxh3_64(id.as_bytes()), id.as_bytes().into())).collect(),
            floor: 0,
            rough: Vec::new(),
        })
    }
}
