//! A set of post hashes that lives for one call.

use std::sync::LazyLock;

use crate::bloom::PostHash;

/// Secret, so that nobody can choose ids that crowd into one run of slots.
static MULTIPLIER: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..) | 1);

/// Open addressing in a table that never grows. The keys are hashes already,
/// and every candidate of every call passes through here.
pub(super) struct PostSet {
    /// Zero is an empty slot.
    slots: Vec<u64>,
    has_zero: bool,
    multiplier: u64,
    shift: u32,
}

impl PostSet {
    /// A set for at most `most` posts.
    pub fn with_room(most: usize) -> Self {
        // A collision is a mispredicted branch, so the table stays sparse.
        let size = (most * 4).next_power_of_two().max(2);
        Self { slots: vec![0; size], has_zero: false, multiplier: *MULTIPLIER, shift: 64 - size.ilog2() }
    }

    /// The slot that holds `post`, or else the empty one where it belongs.
    #[inline]
    fn slot(&self, post: PostHash) -> usize {
        let mut slot = (post.0.wrapping_mul(self.multiplier) >> self.shift) as usize;
        while self.slots[slot] != 0 && self.slots[slot] != post.0 {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    #[inline]
    pub fn contains(&self, post: PostHash) -> bool {
        if post.0 == 0 { self.has_zero } else { self.slots[self.slot(post)] != 0 }
    }

    /// Returns whether `post` is new.
    #[inline]
    pub fn insert(&mut self, post: PostHash) -> bool {
        if post.0 == 0 {
            return !std::mem::replace(&mut self.has_zero, true);
        }
        let slot = self.slot(post);
        std::mem::replace(&mut self.slots[slot], post.0) == 0
    }
}
