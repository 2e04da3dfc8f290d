//! Why the engine refused or failed a call.

use crate::history::{MAX_MARKS, RecordError, ReusedRequestId, UserFull};
use crate::store::StoreError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("namespace {name:?} is not configured; the known ones are {known}")]
    UnknownNamespace { name: String, known: String },
    #[error("{field}: {problem}")]
    Invalid { field: &'static str, problem: &'static str },
    #[error("the user has reached the limit of {MAX_MARKS} stored marks; room returns as they expire")]
    UserFull,
    #[error("this user's record {0}; {way_out}", way_out = way_out(.0))]
    Record(#[from] RecordError),
    #[error(transparent)]
    Store(StoreError),
}

fn way_out(error: &RecordError) -> &'static str {
    match error {
        RecordError::Damaged(_) => "ForgetUser clears it",
        RecordError::Newer(_) => "upgrade this server",
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Foreign => Self::Record(RecordError::Damaged("its key holds something else")),
            other => Self::Store(other),
        }
    }
}

impl From<UserFull> for Error {
    fn from(_: UserFull) -> Self {
        Self::UserFull
    }
}

impl From<ReusedRequestId> for Error {
    fn from(_: ReusedRequestId) -> Self {
        Self::Invalid { field: "request_id", problem: "was already used for this user with other content" }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Store(StoreError::Unavailable(format!("the work was cut short: {error}")))
    }
}
