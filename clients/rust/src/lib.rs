//! The client of `unseen`, a service that drops the posts a user has already seen.

// A link to the server's own module, so that the two cannot disagree on a bit.
#[allow(dead_code, unused_imports, reason = "only the server builds filters")]
mod bloom;
mod catalog;
mod id;
mod snapshot;

pub use catalog::{Catalog, NoSuchRow};
pub use id::Id;
pub use snapshot::{Snapshot, SnapshotError, SnapshotNamespace};
