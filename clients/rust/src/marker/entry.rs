//! A mark that is checked and dated, and the limits of a batch.

use std::time::SystemTime;

use prost::encoding::message;

use super::MarkError;
use crate::{Mark, proto};

const MAX_ID_BYTES: usize = 256;
const MAX_POSTS_A_CALL: usize = 50_000;

/// A mark with more is a batch by itself.
pub const BATCH_POSTS: usize = 10_000;

/// Under 3 MiB, with room for the request's other fields.
pub const BATCH_BYTES: usize = (3 << 20) - 64;

/// The number of the field `BatchMarkSeenRequest.marks`.
const MARKS_FIELD: u32 = 1;

#[derive(Clone)]
pub struct Entry {
    mark: proto::Mark,
    /// What it adds to a request.
    pub bytes: usize,
}

impl Entry {
    /// Refuses what would fail a whole batch, or wait for room for ever.
    pub fn new(mut mark: Mark, capacity: usize) -> Result<Self, MarkError> {
        let seen_at = proto::timestamp(*mark.seen_at.get_or_insert_with(SystemTime::now));
        if !proto::TIMESTAMP_SECONDS.contains(&seen_at.seconds) {
            return Err(MarkError::Invalid("seen_at is not in the years 1 to 9999".into()));
        }
        let mark = mark.into_proto();
        let entry = Self { bytes: message::encoded_len(MARKS_FIELD, &mark), mark };
        entry.check(capacity).map_err(MarkError::Invalid)?;
        Ok(entry)
    }

    fn check(&self, capacity: usize) -> Result<(), String> {
        let is_bad = |id: &String| id.is_empty() || id.len() > MAX_ID_BYTES;
        if is_bad(&self.mark.user_id) {
            return Err(format!("user_id must have 1 to {MAX_ID_BYTES} bytes"));
        }
        if let Some(index) = self.mark.post_ids.iter().position(is_bad) {
            return Err(format!("post_ids[{index}] must have 1 to {MAX_ID_BYTES} bytes"));
        }
        if self.mark.namespace.len() > MAX_ID_BYTES {
            return Err(format!("namespace must have at most {MAX_ID_BYTES} bytes"));
        }
        let posts = self.posts();
        if posts > MAX_POSTS_A_CALL {
            return Err(format!("it has {posts} posts, and a call takes {MAX_POSTS_A_CALL}"));
        }
        if posts > capacity {
            return Err(format!("it has {posts} posts, and the queue's capacity is {capacity}"));
        }
        if self.bytes > BATCH_BYTES {
            return Err(format!("it has {} bytes, and a batch stays under 3 MiB", self.bytes));
        }
        Ok(())
    }

    pub fn posts(&self) -> usize {
        self.mark.post_ids.len()
    }

    pub fn user_id(&self) -> &str {
        &self.mark.user_id
    }

    /// Appends it to an encoded `BatchMarkSeenRequest`, which spares copying its ids into one.
    pub fn append_to(&self, request: &mut Vec<u8>) {
        message::encode(MARKS_FIELD, &self.mark, request);
    }

    pub fn into_mark(self) -> Mark {
        Mark::from_proto(self.mark)
    }
}
