//! Copying every record out of a store, and into an empty one.

mod export;
mod file;
mod restore;

pub use file::{BackupError, Reader, Totals};
pub use restore::{RestoreError, restore};
