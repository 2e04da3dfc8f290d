//! One user's filter, in the caller's hands. `docs/snapshots.md` is its specification.

mod mask;
mod namespace;
mod read;
mod screen;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::SystemTime;

pub use namespace::SnapshotNamespace;
pub use read::SnapshotError;

use crate::catalog::hash;
use crate::{Catalog, Id, NoSuchRow};
use mask::Masker;

/// One user's filter. It hides exactly what `Filter` would have when it was taken.
///
/// It knows nothing of later marks, so retrieve with it, then `take` the result. Clones are cheap.
#[derive(Clone)]
pub struct Snapshot(Arc<Content>);

struct Content {
    saved: Vec<u8>,
    taken_at: SystemTime,
    namespaces: Vec<SnapshotNamespace>,
    masker: Masker,
}

impl Snapshot {
    /// Reads what [`Self::to_bytes`] gave, in any language, or the protobuf message `Snapshot`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let read::Read { saved, taken_at, namespaces } = read::snapshot(bytes)?;
        Ok(Self(Arc::new(Content { masker: Masker::new(&namespaces), saved, taken_at, namespaces })))
    }

    /// For a cache, or for another process. Whoever has these bytes can test every post.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.saved.clone()
    }

    /// By the server's clock.
    pub fn taken_at(&self) -> SystemTime {
        self.0.taken_at
    }

    /// Those that were asked for.
    pub fn namespaces(&self) -> &[SnapshotNamespace] {
        &self.0.namespaces
    }

    /// Whether one post is hidden. For many, [`Self::hidden`] is much faster.
    pub fn hides(&self, id: impl Id) -> bool {
        let post = hash(id);
        self.0.namespaces.iter().any(|namespace| namespace.hides(post))
    }

    /// For each row of `catalog`, whether its post is hidden.
    pub fn hidden(&self, catalog: &Catalog) -> Vec<bool> {
        self.0.masker.mask(&self.0.namespaces, &catalog.posts)
    }

    /// For each of `rows`, whether its post is hidden.
    pub fn hidden_rows(&self, catalog: &Catalog, rows: &[usize]) -> Result<Vec<bool>, NoSuchRow> {
        let posts = rows.iter().map(|&row| catalog.post_at(row)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.0.masker.mask(&self.0.namespaces, &posts))
    }
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Content { taken_at, namespaces, .. } = &*self.0;
        f.debug_struct("Snapshot").field("taken_at", taken_at).field("namespaces", namespaces).finish()
    }
}
