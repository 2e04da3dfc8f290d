//! `unseen restore`.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tracing::level_filters::LevelFilter;

use super::serve::{LogFormat, start_logs};
use super::storage::StorageArgs;
use super::terminal::{self, Unit};
use crate::engine::Clock;
use crate::engine::backup::{self, Reader, Totals};
use crate::store::Durability;

/// sled takes its share of this. Records arrive in key order, so it needs little.
const CACHE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A backup made by `unseen export`
    file: PathBuf,

    #[command(flatten)]
    storage: StorageArgs,
}

/// Reads `file` from its start, with a progress bar.
fn reader<'a>(mut file: &'a File, doing: &'static str) -> Result<Reader<impl Read + 'a>> {
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file");
    file.rewind()?;
    Ok(Reader::new(terminal::progress(doing, Some(metadata.len()), Unit::Bytes).wrap_read(file))?)
}

pub fn verify(file: &File) -> Result<Totals> {
    Ok(reader(file, "checking")?.verify()?)
}

pub fn warn_of_damage(totals: Totals) {
    if totals.damaged > 0 {
        terminal::note(format_args!(
            "warning: the server could not read {} of its records, and the backup lacks them",
            terminal::count(totals.damaged)
        ));
    }
}

pub async fn run(Args { file: path, storage }: Args) -> Result<()> {
    start_logs(LogFormat::Text, LevelFilter::WARN);
    let restore = async {
        let file = File::open(&path)?;
        // First, so that a bad file leaves the store untouched.
        let totals = verify(&file)?;
        let (store, _) = storage.open(Durability::Sync, CACHE_BYTES).await?;
        let restored = backup::restore(&*store, reader(&file, "restoring")?, Clock::system().now()).await;
        let closed = store.close().await;
        restored?;
        closed?;
        anyhow::Ok(totals)
    };
    let totals = restore.await.with_context(|| format!("cannot restore {path:?}"))?;
    warn_of_damage(totals);
    terminal::print(format_args!("restored {} records", terminal::count(totals.records)))
}
