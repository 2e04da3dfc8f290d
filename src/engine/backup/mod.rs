//! Copying every record out of a running engine, and into an empty store.

mod file;
mod restore;

use futures_util::future::try_join_all;
use tokio::sync::mpsc;

pub use file::{Reader, Totals};
pub use restore::restore;

use super::{Engine, Error};
use crate::store::{Cursor, Key, Loaded, StoreError};
use file::{Entry, Writer};

/// Far below the 4 MiB that clients accept by default.
const PIECE_BYTES: usize = 256 << 10;

const READS_AT_ONCE: usize = 16;

/// A record's hot and cold part. `None` if its key holds something else.
type Parts = (Key, Option<(Vec<u8>, Vec<u8>)>);

impl Engine {
    /// Starts a backup, and returns its bytes piece by piece. It holds every
    /// write answered before this call. Dropping the receiver ends the work.
    pub fn export(&self) -> mpsc::Receiver<Result<Vec<u8>, Error>> {
        let (pieces, receiver) = mpsc::channel(4);
        let engine = self.clone();
        tokio::spawn(async move {
            if let Err(error) = engine.export_to(&pieces).await {
                _ = pieces.send(Err(error)).await;
            }
        });
        receiver
    }

    async fn export_to(&self, pieces: &mpsc::Sender<Result<Vec<u8>, Error>>) -> Result<(), Error> {
        let failed = |error| Error::Store(StoreError::Unavailable(format!("cannot compress: {error}")));
        let send = async |bytes: Vec<u8>| {
            for piece in bytes.chunks(PIECE_BYTES) {
                // A receiver that has gone is noticed at the next page.
                _ = pieces.send(Ok(piece.to_vec())).await;
            }
        };
        let mut writer = Writer::new().map_err(failed)?;
        let mut cursor = Some(Cursor::default());
        while let Some(from) = cursor.filter(|_| !pieces.is_closed()) {
            let page = self.0.records.store.scan(from).await?;
            cursor = page.next;
            for records in page.records.chunks(READS_AT_ONCE) {
                // All reads end before the send, so that a slow client holds no user's lock.
                let reads = try_join_all(records.iter().map(|(key, _)| self.read_parts(*key))).await?;
                let group = reads.into_iter().flatten().collect();
                writer = tokio::task::spawn_blocking(move || add(writer, group)).await?.map_err(failed)?;
                send(writer.take_output()).await;
            }
        }
        send(writer.finish().map_err(failed)?).await;
        Ok(())
    }

    /// Under the user's lock, since a scan of sled is no snapshot. `None` if the record has gone.
    async fn read_parts(&self, key: Key) -> Result<Option<Parts>, Error> {
        let _guard = self.0.records.locks.lock(key).await;
        match self.0.records.store.load(key, None).await {
            Ok(Loaded::Whole { hot, cold, .. }) => Ok(Some((key, Some((hot, cold))))),
            Ok(Loaded::Absent) => Ok(None),
            Ok(_) | Err(StoreError::Foreign) => Ok(Some((key, None))),
            Err(error) => Err(error.into()),
        }
    }
}

fn add(mut writer: Writer, group: Vec<Parts>) -> std::io::Result<Writer> {
    for (key, parts) in group {
        match parts.and_then(|(hot, cold)| Entry::new(key, hot, cold).ok()) {
            Some(entry) => writer.add(&entry)?,
            None => writer.count_damaged(),
        }
    }
    Ok(writer)
}
