//! What a marker could not do.

use std::fmt;

use crate::{Error, Mark};

/// Why a mark was not queued.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum MarkError {
    /// It could never be sent, for this reason.
    #[error("the mark is not valid: {0}")]
    Invalid(String),
    /// There is no room for it now. The mark comes back dated, to be tried again or kept elsewhere.
    #[error("the marker's queue is full")]
    QueueFull(Mark),
    /// The marker is closed, or closing.
    #[error("the marker is closed")]
    Closed(Mark),
}

/// A mark that the server will not take, as in a namespace that it does not have.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Refusal {
    /// As it was sent.
    pub mark: Mark,
    /// The server's status and message.
    pub error: Error,
}

/// A flush or a close ended with marks unanswered.
#[derive(Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub struct MarksLeft {
    /// How many.
    pub count: usize,
    /// What last kept a mark from being answered. `None` if nothing has failed.
    pub last_error: Option<Error>,
    /// From the close that stopped the marker: those marks, in order. Some may have been recorded.
    pub marks: Vec<Mark>,
}

impl fmt::Display for MarksLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            1 => write!(f, "1 mark is left")?,
            count => write!(f, "{count} marks are left")?,
        }
        match &self.last_error {
            Some(error) => write!(f, "; the last error was {error}"),
            None => Ok(()),
        }
    }
}

/// Without the marks: `main` prints an error this way, and they are many and private.
impl fmt::Debug for MarksLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, last_error, .. } = self;
        f.debug_struct("MarksLeft")
            .field("count", count)
            .field("last_error", last_error)
            .finish_non_exhaustive()
    }
}
