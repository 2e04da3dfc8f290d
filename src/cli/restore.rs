//! `unseen restore`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tracing::level_filters::LevelFilter;

use super::logging::{self, LogFormat};
use super::parts;
use super::storage::StorageArgs;
use super::terminal::{self, Unit};
use crate::engine::Clock;
use crate::engine::backup::{self, BackupError, Reader, RestoreError, Totals};
use crate::store::{Durability, Part};

/// sled takes its share of this. Records arrive in key order, so it needs little.
const CACHE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A backup made by `unseen export`: a file, or a folder of parts
    file: PathBuf,

    #[command(flatten)]
    storage: StorageArgs,
}

/// Reads a backup from its start, with a progress bar.
pub fn reader(path: &Path, doing: &'static str) -> Result<Reader<impl Read + use<>>, BackupError> {
    let file = File::open(path)?;
    Reader::new(terminal::progress(doing, Some(file.metadata()?.len()), Unit::Bytes).wrap_read(file))
}

/// What the store that a backup was made from had lost, if anything.
pub fn losses(Totals { damaged, in_doubt, .. }: Totals) -> Option<String> {
    let losses = [
        (damaged, "records could not be read, and the backup lacks them"),
        (in_doubt, "records are in doubt: the store had lost writes to some of them, or whole ones"),
    ];
    let named = losses
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{} {what}", terminal::count(*count)));
    named.reduce(|first, second| format!("{first}; {second}"))
}

pub async fn run(Args { file: path, storage }: Args) -> Result<()> {
    logging::start(LogFormat::Text, LevelFilter::WARN);
    let restore = async {
        let is_split = path.metadata()?.is_dir();
        let parts = if is_split { parts::set_in(&path)? } else { vec![Part::WHOLE] };
        let file_of = |part| if is_split { parts::file_of(&path, part) } else { path.clone() };
        ensure!(file_of(parts[0]).is_file(), "it is not a regular file");
        ensure!(
            is_split || !parts::is_one_of_several(&path),
            "it is one part of a backup. Name the folder that has all of them"
        );
        Reader::new(File::open(file_of(parts[0]))?)?;
        let new_directory = storage.data_dir().filter(|directory| !directory.exists());
        let (store, _) = storage.open(Durability::Sync, CACHE_BYTES).await?;
        let restored = backup::restore(
            &*store,
            &parts,
            |part, doing| reader(&file_of(part), doing),
            Clock::system().now(),
        )
        .await;
        let closed = store.close().await;
        if let (Err(RestoreError::Backup(..)), Some(directory)) = (&restored, new_directory) {
            std::fs::remove_dir_all(directory)?;
        }
        let totals = restored?;
        closed?;
        anyhow::Ok(totals)
    };
    let totals = restore.await.with_context(|| format!("cannot restore {path:?}"))?;
    if let Some(losses) = losses(totals) {
        terminal::note(format_args!("warning: when this backup was made, {losses}"));
    }
    terminal::print(format_args!("restored {} records", terminal::count(totals.records)))
}
