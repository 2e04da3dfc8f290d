//! A backup on disk: one file, or a folder of parts.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::parts;
use super::terminal::{self, Unit};
use crate::engine::backup::{BackupError, Header, Reader, Totals};
use crate::history::Time;
use crate::store::Part;

/// Reads a file from its start, with a progress bar.
pub fn reader(path: &Path, doing: &'static str) -> Result<Reader<impl Read + use<>>, BackupError> {
    let file = File::open(path)?;
    Reader::new(terminal::progress(doing, Some(file.metadata()?.len()), Unit::Bytes).wrap_read(file))
}

/// What the store that a backup was made from had lost, if anything.
pub fn losses(Totals { damaged, in_doubt, .. }: Totals) -> Option<String> {
    let losses = [
        (damaged, "records could not be read, and the backup lacks them"),
        (
            in_doubt,
            "records are in doubt: the store had lost writes. Any number of others may be gone without a trace",
        ),
    ];
    let named = losses
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{} {what}", terminal::count(*count)));
    named.reduce(|first, second| format!("{first}; {second}"))
}

#[derive(Clone)]
pub struct Backup {
    path: PathBuf,
    is_split: bool,
    pub parts: Vec<Part>,
    /// When the export of its oldest part began. `None` before format 3.
    pub made_at: Option<Time>,
}

impl Backup {
    /// Refuses a set of parts that has a gap, or that is of several stores.
    pub fn open(path: &Path) -> Result<Self> {
        let is_split = path.metadata()?.is_dir();
        let parts = if is_split { parts::set_in(path)? } else { vec![Part::WHOLE] };
        let mut backup = Self { path: path.to_owned(), is_split, parts, made_at: None };
        ensure!(
            is_split || !parts::is_one_of_several(path),
            "it is one part of a backup. Name the folder that has all of them"
        );
        let mut headers = Vec::new();
        for file in backup.parts.iter().map(|&part| backup.file_of(part)) {
            ensure!(file.is_file(), "{file:?} is not a regular file");
            let opened = Reader::new(File::open(&file)?);
            headers.push(
                if is_split { opened.with_context(|| format!("cannot read {file:?}"))? } else { opened? }
                    .header,
            );
        }
        let store_of = |header: &Option<Header>| header.as_ref().and_then(Header::store_id);
        ensure!(
            headers.iter().all(|header| store_of(header) == store_of(&headers[0])),
            "its parts are from different stores, or from one that lost data between them"
        );
        backup.made_at = headers.iter().flatten().map(|header| header.made_at).min();
        Ok(backup)
    }

    pub fn file_of(&self, part: Part) -> PathBuf {
        if self.is_split { parts::file_of(&self.path, part) } else { self.path.clone() }
    }

    /// Reads every part to its end.
    pub fn verify(&self) -> Result<Totals> {
        let mut all = Totals::default();
        for &part in &self.parts {
            let file = self.file_of(part);
            let totals = reader(&file, "checking").and_then(|reader| reader.verify(part));
            all += totals.with_context(|| format!("cannot read {file:?}"))?;
        }
        Ok(all)
    }
}
