//! The generated messages, which stay out of the public API, and the values that go in and out of them.

use std::time::{Duration, SystemTime};

use prost_types::Timestamp;

pub use generated::*;

use crate::{Error, Id};

#[allow(dead_code, reason = "a snapshot is read from its bytes")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/unseen.v1.rs"));
}

/// The years 1 to 9999, which are all that a timestamp may have.
pub const TIMESTAMP_SECONDS: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;

/// `GetSnapshotResponse`, with the snapshot left for [`crate::Snapshot::from_bytes`].
#[derive(prost::Message)]
pub struct EncodedSnapshot {
    #[prost(bytes = "bytes", tag = "1")]
    pub snapshot: bytes::Bytes,
}

pub fn id(id: impl Id) -> String {
    id.with_text(str::to_owned)
}

pub fn ids(ids: impl IntoIterator<Item: Id>) -> Vec<String> {
    ids.into_iter().map(id).collect()
}

pub fn names(names: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

pub fn new_request_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub fn ensure_request_id(request_id: &mut String) {
    if request_id.is_empty() {
        *request_id = new_request_id();
    }
}

/// prost panics on the earliest `SystemTime`. This gives a time that is refused like any other out of range.
pub fn timestamp(time: SystemTime) -> Timestamp {
    match SystemTime::UNIX_EPOCH.duration_since(time) {
        Ok(before_1970) if before_1970.as_secs() >= i64::MAX as u64 => {
            Timestamp { seconds: i64::MIN, nanos: 0 }
        }
        _ => time.into(),
    }
}

/// One too long for the message becomes the longest that protobuf allows, 10,000 years.
pub fn duration(duration: Duration) -> prost_types::Duration {
    const LONGEST_SECONDS: u64 = 315_576_000_000;
    let seconds = duration.as_secs().min(LONGEST_SECONDS) as i64;
    prost_types::Duration { seconds, nanos: duration.subsec_nanos() as i32 }
}

/// Reads a reply's time or duration.
pub fn optional<P, T: TryFrom<P>>(value: Option<P>, field: &str) -> Result<Option<T>, Error> {
    value.map(T::try_from).transpose().map_err(|_| Error::bad_reply(format_args!("{field} is out of range")))
}

pub fn required<P, T: TryFrom<P>>(value: Option<P>, field: &str) -> Result<T, Error> {
    optional(value, field)?.ok_or_else(|| Error::bad_reply(format_args!("{field} is missing")))
}
