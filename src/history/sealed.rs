//! Marks that have lost their own times: what a seal leaves, or format 1 left.

use super::Time;
use super::list::List;
use crate::bloom::{BloomFilter, PostHash, impression};

/// The keys of `marks`, up to `most` for each post. Each filter numbers a post's impressions
/// from 1, so a number never depends on a false positive.
pub(super) fn numbered(mut marks: Vec<PostHash>, most: u8) -> Vec<PostHash> {
    marks.sort_unstable();
    let repeats = marks.chunk_by(PartialEq::eq);
    repeats.flat_map(|same| same.iter().zip(1..=most).map(|(&post, n)| impression(post, n))).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Keys {
    Filter(BloomFilter),
    /// A list from format 1. Its times mean nothing.
    Exact(List),
}

impl Keys {
    fn contains(&self, key: PostHash) -> bool {
        match self {
            Self::Filter(filter) => filter.contains(key),
            Self::Exact(keys) => keys.contains(key),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sealed {
    /// The earliest and the latest mark.
    pub first: Time,
    pub last: Time,
    /// That of the list it was made from. Zero from format 1.
    pub generation: u32,
    pub keys: Keys,
    /// Posts that match and were unmarked. Their times mean nothing.
    pub exceptions: List,
}

impl Sealed {
    pub fn filter(&self) -> Option<&BloomFilter> {
        if let Keys::Filter(filter) = &self.keys { Some(filter) } else { None }
    }

    pub fn marks(&self) -> usize {
        match &self.keys {
            Keys::Filter(filter) => filter.marks() as usize,
            Keys::Exact(keys) => keys.len(),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let keys = match &self.keys {
            Keys::Filter(filter) => 64 + filter.byte_len(),
            Keys::Exact(keys) => keys.heap_bytes(),
        };
        size_of::<Self>() + keys + self.exceptions.heap_bytes()
    }

    pub fn has(&self, post: PostHash) -> bool {
        self.keys.contains(post) && !self.exceptions.contains(post)
    }

    pub fn spans(&self, time: Time) -> bool {
        (self.first..=self.last).contains(&time)
    }

    /// For a post that it has: the unbroken run of its impressions, up to `most`. The
    /// count is too high only if the one probe past the run's end is a false positive.
    pub fn impressions(&self, post: PostHash, most: u8) -> u8 {
        (2..=most).take_while(|&n| self.keys.contains(impression(post, n))).last().unwrap_or(1)
    }

    /// Whether this is `other`, perhaps at a later stage.
    pub fn covers(&self, other: &Self) -> bool {
        self.generation == other.generation
            && self.spans(other.first)
            && self.spans(other.last)
            && match &other.keys {
                Keys::Exact(keys) => keys.iter().all(|key| self.keys.contains(key.post)),
                filter => self.keys == *filter,
            }
    }

    pub fn is_related_to(&self, other: &Self) -> bool {
        self.covers(other) || other.covers(self)
    }

    /// Stands for `covered` too. A post stays unmarked only if that does not have it either.
    pub fn absorb(&mut self, covered: &Self) {
        self.exceptions.remove_within(Time::MIN..=Time::MAX, |exception| covered.has(exception.post));
    }
}
