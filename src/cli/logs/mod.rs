//! Event logs as the commands use them: their flags, and their events in batches by user.

mod batches;
mod contents;
mod flags;
mod source;

pub use batches::Batch;
pub use contents::{Contents, window};
pub use flags::{LogArgs, find_namespace, notes, passed_over};
pub use source::{Source, SourceArgs};
