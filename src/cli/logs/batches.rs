//! Grouping events by user, in bounded memory and temporary files.
//!
//! The server writes a user's record once for each batch that has the user, so a shuffled
//! log loads many times faster once each user's events are together. Users come in the
//! order of their keys, which is also the one that sled reads and writes fastest.

use std::io::{BufWriter, Read, Seek, Write};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use crate::engine::user_key;
use crate::events::{Event, Source};
use crate::grpc::timestamp;
use crate::history::Time;
use crate::proto::Mark;

/// Each holds a range of keys, and is sorted in memory by itself.
const PILES: usize = 64;

/// All piles together then take a gibibyte of disk, for about 20 million events.
const PILE_BYTES: usize = 16 << 20;

/// A pile stays in memory up to this size.
const SPOOL_BYTES: usize = 256 << 10;

/// With the longest ids and namespace, this many stay well under the 4 MiB of a call.
pub const MAX_BATCH_ROWS: usize = 5_000;

const NO_ROOM: &str = "cannot keep the events in a temporary file; TMPDIR says where those go";

/// One mark for each event, and where its row is.
pub struct Batch {
    pub marks: Vec<Mark>,
    pub sources: Vec<Source>,
}

#[derive(Serialize, Deserialize)]
struct Held<'a> {
    key_start: [u8; 6],
    user: &'a str,
    post: &'a str,
    namespace: &'a str,
    time: Option<i64>,
    source: Source,
}

pub struct Buffer {
    batch_rows: usize,
    /// Each with its length.
    piles: Vec<(BufWriter<SpooledTempFile>, usize)>,
    encoded: Vec<u8>,
}

impl Buffer {
    pub fn new(batch_rows: usize) -> Self {
        Self { batch_rows, piles: Vec::new(), encoded: Vec::new() }
    }

    /// Gives whether the buffer is full.
    pub fn push(&mut self, Event { user, post, time, namespace, source }: Event<'_>) -> Result<bool> {
        let key = user_key(user).0;
        let held = Held {
            key_start: std::array::from_fn(|at| key[at]),
            user,
            post,
            namespace,
            time: time.map(|time| time.0),
            source,
        };
        self.encoded.clear();
        postcard::to_io(&held, &mut self.encoded)?;
        self.piles.resize_with(PILES, || (BufWriter::new(SpooledTempFile::new(SPOOL_BYTES)), 0));
        let (pile, len) = &mut self.piles[usize::from(key[0]) * PILES / 256];
        pile.write_all(&self.encoded).context(NO_ROOM)?;
        *len += self.encoded.len();
        Ok(*len >= PILE_BYTES)
    }

    /// Hands over everything held, and empties the buffer.
    pub fn drain(&mut self, mut send: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        for (mut pile, len) in self.piles.drain(..) {
            let mut bytes = Vec::with_capacity(len);
            pile.rewind().and_then(|()| pile.get_mut().read_to_end(&mut bytes)).context(NO_ROOM)?;
            let (mut events, mut rest) = (Vec::new(), &bytes[..]);
            while !rest.is_empty() {
                let event: Held<'_>;
                (event, rest) = postcard::take_from_bytes(rest)?;
                events.push(event);
            }
            events.sort_unstable_by_key(|event| (event.key_start, event.time));
            for events in events.chunks(self.batch_rows) {
                send(Batch {
                    marks: events.iter().map(mark).collect(),
                    sources: events.iter().map(|event| event.source).collect(),
                })?;
            }
        }
        Ok(())
    }
}

fn mark(event: &Held<'_>) -> Mark {
    Mark {
        user_id: event.user.to_owned(),
        post_ids: vec![event.post.to_owned()],
        namespace: event.namespace.to_owned(),
        seen_at: event.time.map(|time| timestamp(Time(time))),
    }
}
