//! A set of post hashes that lives for one call.

use std::sync::LazyLock;

use crate::bloom::PostHash;

/// Spreads posts over a table. Secret, so that nobody can choose ids that crowd into one place.
pub(super) static MULTIPLIER: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..) | 1);

/// A collision is a mispredicted branch, so the table stays sparse.
const SLOTS_A_POST: usize = 4;

/// Open addressing. The keys are hashes already, and every candidate that is
/// looked at passes through here.
pub(super) struct PostSet {
    /// Zero is an empty slot.
    slots: Vec<u64>,
    has_zero: bool,
    len: usize,
    multiplier: u64,
    shift: u32,
}

impl PostSet {
    /// A set that takes `posts` posts before it has to grow.
    pub fn with_capacity(posts: usize) -> Self {
        let size = (posts * SLOTS_A_POST).next_power_of_two().max(SLOTS_A_POST);
        let (slots, shift) = (vec![0; size], 64 - size.ilog2());
        Self { slots, has_zero: false, len: 0, multiplier: *MULTIPLIER, shift }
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
        if self.len * SLOTS_A_POST >= self.slots.len() {
            self.grow();
        }
        let slot = self.slot(post);
        let is_new = std::mem::replace(&mut self.slots[slot], post.0) == 0;
        self.len += usize::from(is_new);
        is_new
    }

    #[cold]
    fn grow(&mut self) {
        let mut larger = Self { has_zero: self.has_zero, ..Self::with_capacity(4 * self.len) };
        for &post in self.slots.iter().filter(|&&post| post != 0) {
            larger.insert(PostHash(post));
        }
        *self = larger;
    }
}

/// Each post once, in the order of its first place.
pub(super) fn distinct(posts: &[PostHash]) -> impl Iterator<Item = PostHash> {
    let mut met = PostSet::with_capacity(posts.len());
    posts.iter().copied().filter(move |&post| met.insert(post))
}
