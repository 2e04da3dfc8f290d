//! The posts that retrieval can find, hashed once for all users.

use crate::Id;
use crate::bloom::PostHash;

/// The hashes of some posts, 8 bytes each. A post's **row** is its place, from 0.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Catalog {
    pub(crate) posts: Vec<PostHash>,
}

/// A row past the end of a [`Catalog`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("row {row} is not in a catalogue of {len} posts")]
pub struct NoSuchRow {
    row: usize,
    len: usize,
}

pub(crate) fn hash(id: impl Id) -> PostHash {
    id.with_text(|text| PostHash::of(text.as_bytes()))
}

impl Catalog {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a post, as the next row.
    pub fn push(&mut self, id: impl Id) {
        self.posts.push(hash(id));
    }

    /// How many rows it has.
    pub fn len(&self) -> usize {
        self.posts.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.posts.is_empty()
    }

    pub(crate) fn post_at(&self, row: usize) -> Result<PostHash, NoSuchRow> {
        self.posts.get(row).copied().ok_or(NoSuchRow { row, len: self.len() })
    }
}

impl<I: Id> Extend<I> for Catalog {
    fn extend<T: IntoIterator<Item = I>>(&mut self, ids: T) {
        self.posts.extend(ids.into_iter().map(hash));
    }
}

impl<I: Id> FromIterator<I> for Catalog {
    fn from_iter<T: IntoIterator<Item = I>>(ids: T) -> Self {
        Self { posts: ids.into_iter().map(hash).collect() }
    }
}

impl std::fmt::Debug for Catalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Catalog").field("len", &self.len()).finish()
    }
}
