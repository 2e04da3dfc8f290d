//! The record decoder's side of the fuzzer and of the property test.

use std::time::Duration;

use super::{Namespace, Query, Record, Time, Window, envelope};
use crate::bloom::{PostHash, Salt};

/// Decodes `content` as the inside of a hot part, under a checksum that is right,
/// and puts what comes out through every operation. Returns whether it decoded.
///
/// `content` leaves out the stamp of the cold part, which is made to fit `cold`.
///
/// # Panics
///
/// If a record that decoded does not survive being stored again.
pub fn exercise_record(content: &[u8], cold: &[u8]) -> bool {
    let stamp = (!cold.is_empty()).then(|| (cold.len() as u32, crc32fast::hash(cold).to_le_bytes()));
    let hot = envelope::wrap(0, |bytes| {
        bytes.extend(content);
        _ = postcard::to_io(&stamp, bytes);
    });
    let (Ok(record), Some(window)) = (Record::decode(Salt(1), &hot, cold), Window::from_seconds(86_400))
    else {
        return false;
    };

    let mut history = record.history.clone();
    let now = history.slices().next().map_or(Time(0), |slice| slice.last);
    let name = history.rows.first().map_or("default".into(), |row| row.namespace.clone());
    let namespace = Namespace { max_impressions: 2.try_into().ok(), ..Namespace::new(&name, window) };
    let posts: Vec<_> = (0..12).map(PostHash).collect();
    let query = Query { candidates: posts.clone(), min_results: 12, ..Query::default() };
    history.select(&[&namespace], &query, now);
    history.view(&namespace, now).summary();
    history.view(&namespace, now).sightings(&posts).count();
    _ = history.mark(&namespace, &posts, None, now);
    _ = history.merge(&record.history, now);
    history.seal_ended(window.after(now), Duration::ZERO, &|_| &[]);
    history.compact(&|_| &[]);
    history.expire(now, window);

    let (stored, encoded) = Record::absent(Salt(1)).succeed(history);
    assert_eq!(Record::decode(Salt(1), &encoded.hot, &encoded.cold.unwrap_or_default()), Ok(stored));
    true
}
