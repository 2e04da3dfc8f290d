//! The rule by which a snapshot hides a post.

use crate::bloom::{BloomFilter, PostHash, impression};

/// One namespace of a [`Snapshot`](super::Snapshot).
#[derive(Default)]
pub struct SnapshotNamespace {
    pub(super) name: String,
    pub(super) threshold: u8,
    pub(super) parts: Vec<Part>,
    pub(super) mark_count: u32,
    pub(super) estimated_false_positive_rate: f64,
}

pub(super) struct Part {
    pub counts: bool,
    /// Ascending.
    pub exceptions: Box<[PostHash]>,
    pub keys: Keys,
}

pub(super) enum Keys {
    /// Ascending.
    Exact(Box<[PostHash]>),
    Filter(BloomFilter),
}

impl Part {
    fn has(&self, key: PostHash) -> bool {
        match &self.keys {
            Keys::Exact(keys) => keys.binary_search(&key).is_ok(),
            Keys::Filter(filter) => filter.contains(key),
        }
    }

    /// How many impressions of `post` it has, up to `most`, which is at least 1.
    fn run(&self, post: PostHash, most: u8) -> u8 {
        if !self.has(post) || self.exceptions.binary_search(&post).is_ok() {
            return 0;
        }
        let most = if self.counts { most } else { 1 };
        (2..=most).take_while(|&n| self.has(impression(post, n))).last().unwrap_or(1)
    }
}

impl SnapshotNamespace {
    /// As in the server's config.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many impressions hide a post.
    pub fn threshold(&self) -> u32 {
        self.threshold.into()
    }

    /// How many marks it has.
    pub fn mark_count(&self) -> u32 {
        self.mark_count
    }

    /// The chance that it has a post that was never marked.
    pub fn estimated_false_positive_rate(&self) -> f64 {
        self.estimated_false_positive_rate
    }

    pub(super) fn hides(&self, post: PostHash) -> bool {
        let mut missing = self.threshold;
        self.parts.iter().any(|part| {
            missing -= part.run(post, missing);
            missing == 0
        })
    }
}

impl std::fmt::Debug for SnapshotNamespace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SnapshotNamespace")
            .field("name", &self.name)
            .field("threshold", &self.threshold)
            .field("mark_count", &self.mark_count)
            .finish_non_exhaustive()
    }
}
