//! A gRPC service that drops the posts a user has already seen.
//!
//! The service is the `unseen` binary, which [`run`] is. For a Rust ranker, this
//! library has the messages and clients, in [`proto`].

mod bloom;
mod cli;
mod engine;
mod events;
mod grpc;
mod history;
mod metrics;
mod outbox;
mod panics;
mod store;
mod tls;
mod traffic;

pub use cli::run;

/// The messages and clients of package `unseen.v1`.
///
/// Messages gain fields over time, so build them with `..Default::default()`.
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/unseen.v1.rs"));

    // Released with `Eq` and `Hash`, which prost leaves off a message that has a `double`.
    // The server refuses a factor that is NaN, and sends no such rate.
    impl Eq for MergeUsersRequest {}
    impl Eq for MergeUsersResponse {}

    impl std::hash::Hash for MergeUsersRequest {
        fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
            (&self.source_user_id, &self.target_user_id).hash(state);
        }
    }

    impl std::hash::Hash for MergeUsersResponse {
        fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
            self.namespaces.iter().for_each(|namespace| namespace.name.hash(state));
        }
    }
}

/// For this project's own benchmarks and fuzzers. Not API: any of it can change.
#[doc(hidden)]
pub mod internals {
    pub use crate::bloom::{BloomFilter, Plan, PostHash, Prober, Salt};
    pub use crate::engine::backup::Reader as BackupReader;
    pub use crate::grpc::agree_with_prost;
    pub use crate::history::fuzzing::exercise_record;
    pub use crate::traffic::Traffic;
}
