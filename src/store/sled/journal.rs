//! The journal, where a change becomes durable. `docs/format.md` gives the layout.
//!
//! A sync through sled wakes seven threads, rewrites the neighbours of what changed
//! and waits for the disk twice. A sync here is one write, over blocks that the file
//! has already. Two files take turns: one is written from its start, which is a lap,
//! while sled takes in the lap before.

use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::backlog::{Lap, Patch};
use crate::store::Key;

const FILE_NAMES: [&str; 2] = ["journal-0", "journal-1"];

/// The checksum, the commit's number and the length of its patches.
const HEADER_BYTES: usize = 24;

/// In place of the length of a cold part that stays.
const KEPT: u32 = u32::MAX;

/// The numbers of a lap's commits, and what they come to.
pub type Recovered = (RangeInclusive<u64>, Lap);

pub struct Journal {
    /// The running lap's is first.
    files: [File; 2],
    /// How much of the running lap is in its file.
    written: u64,
    /// Of the lap's latest commit. It seeds the next, so that nothing an
    /// earlier lap left further on in the file can pass for a commit.
    checksum: u64,
    /// Room for a header, then the patches since the last sync.
    unsynced: Vec<u8>,
}

impl Journal {
    /// Gives the journal with the laps it holds, oldest first. It has to be
    /// cleared before it is written.
    pub fn open(directory: &Path) -> io::Result<(Self, Vec<Recovered>)> {
        let mut laps = Vec::new();
        let [first, second] = FILE_NAMES.map(|name| {
            let mut file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(directory.join(name))?;
            // A killed process can leave a commit unsynced. sled must not get part of
            // one that a power cut could still take back.
            file.sync_data()?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            laps.extend(read_lap(bytes.into()));
            io::Result::Ok(file)
        });
        laps.sort_by_key(|(commits, _)| *commits.start());
        let journal =
            Self { files: [first?, second?], written: 0, checksum: 0, unsynced: vec![0; HEADER_BYTES] };
        Ok((journal, laps))
    }

    /// For when sled has everything, durably.
    pub fn clear(&mut self) -> io::Result<()> {
        self.start_lap();
        self.files.iter().try_for_each(|file| file.set_len(0))
    }

    /// Goes on in the other file, whose lap sled must have, durably.
    pub fn start_lap(&mut self) {
        self.files.reverse();
        (self.written, self.checksum) = (0, 0);
    }

    pub fn add(&mut self, key: Key, Patch { hot, cold }: &Patch) {
        self.unsynced.put_slice(&key.0);
        self.unsynced.put_u32_le(hot.len() as u32);
        self.unsynced.put_u32_le(cold.as_ref().map_or(KEPT, |cold| cold.len() as u32));
        self.unsynced.put_slice(hot);
        self.unsynced.put_slice(cold.as_deref().unwrap_or_default());
    }

    pub fn unsynced_bytes(&self) -> usize {
        self.unsynced.len() - HEADER_BYTES
    }

    pub fn lap_bytes(&self) -> u64 {
        self.written + self.unsynced_bytes() as u64
    }

    /// Makes the patches added since the last sync durable, as commit `number`.
    pub fn sync(&mut self, number: u64) -> io::Result<()> {
        let len = self.unsynced_bytes() as u64;
        self.unsynced[8..HEADER_BYTES].copy_from_slice([number, len].map(u64::to_le_bytes).as_flattened());
        self.checksum = xxh3_64_with_seed(&self.unsynced[8..], self.checksum);
        self.unsynced[..8].copy_from_slice(&self.checksum.to_le_bytes());
        self.files[0].write_all_at(&self.unsynced, self.written)?;
        self.files[0].sync_data()?;
        self.written += self.unsynced.len() as u64;
        self.unsynced.truncate(HEADER_BYTES);
        Ok(())
    }
}

/// The commits up to the first that is cut, damaged or left over. A crash leaves
/// such an end too; only the ledger can tell whether something was lost.
fn read_lap(mut bytes: Bytes) -> Option<Recovered> {
    let (mut checksum, mut numbers, mut lap) = (0, Vec::new(), Lap::default());
    while let Some((number, patches)) = read_commit(&mut bytes, &mut checksum) {
        numbers.push(number);
        patches.into_iter().for_each(|(key, patch)| lap.add(key, patch));
    }
    Some((*numbers.first()?..=*numbers.last()?, lap))
}

fn read_commit(bytes: &mut Bytes, checksum: &mut u64) -> Option<(u64, Vec<(Key, Patch)>)> {
    let seed = std::mem::replace(checksum, bytes.try_get_u64_le().ok()?);
    let checked = bytes.clone();
    let (number, len) = (bytes.try_get_u64_le().ok()?, bytes.try_get_u64_le().ok()?);
    let mut body = take(bytes, len)?;
    if xxh3_64_with_seed(&checked[..checked.len() - bytes.len()], seed) != *checksum {
        return None;
    }
    let mut patches = Vec::new();
    while !body.is_empty() {
        let key = Key(body.try_get_u128().ok()?.to_be_bytes());
        let (hot_len, cold_len) = (body.try_get_u32_le().ok()?, body.try_get_u32_le().ok()?);
        let hot = take(&mut body, hot_len.into())?;
        let cold = if cold_len == KEPT { None } else { Some(take(&mut body, cold_len.into())?) };
        patches.push((key, Patch { hot, cold }));
    }
    Some((number, patches))
}

fn take(bytes: &mut Bytes, len: u64) -> Option<Bytes> {
    (len <= bytes.len() as u64).then(|| bytes.split_to(len as usize))
}
