//! The backup file. `docs/format.md` gives the layout.

use std::io::{self, BufReader, ErrorKind, Read, Write};

use crate::engine::costly::CostlyLists;
use crate::engine::keys;
use crate::history::{Head, Record, RecordError, Time};
use crate::store::{Key, Part};

const MAGIC: &[u8; 14] = b"unseen backup\n";

/// The format of the backups that this version writes. It reads every earlier one too.
const FORMAT: u8 = 2;

const RECORD: u8 = 1;
const END: u8 = 0;

/// Well above the largest that the limit on a user's marks allows.
const LARGEST_RECORD: u32 = 64 << 20;

/// Hashes and Bloom bits hardly compress, so a higher level only costs time.
const ZSTD_LEVEL: i32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("it is not an unseen backup")]
    NotABackup,
    #[error(
        "it was written by a newer version of unseen (it has {0} {1}, which this one does not know). Use that version"
    )]
    Newer(&'static str, u8),
    #[error("it is cut off. Copy or export it again")]
    CutOff,
    #[error("it is damaged ({0}). Copy or export it again")]
    Damaged(String),
    #[error(
        "it has users who do not belong in this part, so it was renamed, or made by a server that knows no parts"
    )]
    OtherPart,
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for BackupError {
    fn from(error: io::Error) -> Self {
        match (error.kind(), error.raw_os_error()) {
            (ErrorKind::UnexpectedEof, _) => Self::CutOff,
            (_, Some(_)) => Self::Io(error),
            (_, None) => Self::Damaged(error.to_string()),
        }
    }
}

/// One record that is known to decode, as a base alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    pub key: Key,
    pub base: Vec<u8>,
    /// `None` is for good.
    pub needed_until: Option<Time>,
}

impl Saved {
    pub fn new(key: Key, base: Vec<u8>, entries: &[u8]) -> Result<Self, RecordError> {
        match key {
            keys::COSTLY_POSTS => CostlyLists::decode(&base).map(|_| Self { key, base, needed_until: None }),
            _ if keys::is_user(key) => {
                let record = Record::decode(keys::salt(key), &base, entries)?;
                let needed_until = Some(record.history.needed_until().unwrap_or(Time::MIN));
                let is_folded = entries.is_empty() && Head::read(&base).is_some();
                Ok(Self { key, base: if is_folded { base } else { record.folded() }, needed_until })
            }
            _ => Err(RecordError::Damaged("its key is reserved")),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub records: u64,
    /// Records that the export could not read, and left out.
    pub damaged: u64,
    /// Records among which the store has lost some writes, with no telling which.
    pub in_doubt: u64,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.records = self.records.saturating_add(other.records);
        self.damaged = self.damaged.saturating_add(other.damaged);
        self.in_doubt = self.in_doubt.saturating_add(other.in_doubt);
    }
}

/// Makes a backup piece by piece.
pub struct Writer {
    encoder: zstd::Encoder<'static, Vec<u8>>,
    pub totals: Totals,
}

impl Writer {
    pub fn new() -> io::Result<Self> {
        let mut encoder = zstd::Encoder::new([&MAGIC[..], &[FORMAT]].concat(), ZSTD_LEVEL)?;
        encoder.include_checksum(true)?;
        Ok(Self { encoder, totals: Totals::default() })
    }

    pub fn add(&mut self, Saved { key, base, .. }: &Saved) -> io::Result<()> {
        self.totals.records += 1;
        self.encoder.write_all(&[&[RECORD][..], &key.0, &(base.len() as u32).to_le_bytes()].concat())?;
        self.encoder.write_all(base)
    }

    /// The bytes of the file that are ready.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(self.encoder.get_mut())
    }

    /// The rest of the file.
    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        let Totals { records, damaged, in_doubt } = self.totals;
        self.encoder.write_all(
            &[&[END], [records, damaged, in_doubt].map(u64::to_le_bytes).as_flattened()].concat(),
        )?;
        self.encoder.finish()
    }
}

/// Reads a backup, one record in memory at a time.
pub struct Reader<R: Read> {
    decoder: BufReader<zstd::Decoder<'static, BufReader<R>>>,
    format: u8,
    totals: Totals,
}

impl<R: Read> Reader<R> {
    pub fn new(mut file: R) -> Result<Self, BackupError> {
        let mut header = Vec::new();
        file.by_ref().take(MAGIC.len() as u64 + 1).read_to_end(&mut header)?;
        let format = match header.strip_prefix(MAGIC) {
            Some(&[format @ 1..=FORMAT]) => format,
            Some(&[format]) if format > FORMAT => return Err(BackupError::Newer("format", format)),
            _ if MAGIC.starts_with(&header) => return Err(BackupError::CutOff),
            _ => return Err(BackupError::NotABackup),
        };
        Ok(Self { decoder: BufReader::new(zstd::Decoder::new(file)?), format, totals: Totals::default() })
    }

    /// Reads to the end. Only then is the whole file known to be sound.
    pub fn verify(self) -> Result<Totals, BackupError> {
        self.verify_as(Part::WHOLE)
    }

    pub fn verify_as(mut self, part: Part) -> Result<Totals, BackupError> {
        while let Some(saved) = self.next_record()? {
            if !part.has(saved.key) {
                return Err(BackupError::OtherPart);
            }
        }
        Ok(self.totals)
    }

    /// `None` once the end has been reached and checked.
    pub fn next_record(&mut self) -> Result<Option<Saved>, BackupError> {
        match self.bytes()? {
            [RECORD] => {
                self.totals.records += 1;
                let (key, base) = (Key(self.bytes()?), self.counted_bytes()?);
                let cold = if self.format == 1 { self.counted_bytes()? } else { Vec::new() };
                Saved::new(key, base, &cold).map(Some).map_err(|error| match error {
                    RecordError::Newer(what, number) => BackupError::Newer(what, number),
                    damaged => BackupError::Damaged(format!("record {} {damaged}", self.totals.records)),
                })
            }
            [END] => {
                let records = u64::from_le_bytes(self.bytes()?);
                self.totals.damaged = u64::from_le_bytes(self.bytes()?);
                self.totals.in_doubt = if self.format == 1 { 0 } else { u64::from_le_bytes(self.bytes()?) };
                // Reading past the end is what makes zstd compare its checksum.
                if records != self.totals.records || self.decoder.read(&mut [0])? != 0 {
                    return Err(BackupError::Damaged("its end does not match its content".to_owned()));
                }
                Ok(None)
            }
            _ => Err(BackupError::Damaged("a part of no known kind".to_owned())),
        }
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.decoder.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn counted_bytes(&mut self) -> Result<Vec<u8>, BackupError> {
        let len = u32::from_le_bytes(self.bytes()?);
        if len > LARGEST_RECORD {
            return Err(BackupError::Damaged(format!("a record of {len} bytes")));
        }
        let mut part = vec![0; len as usize];
        self.decoder.read_exact(&mut part)?;
        Ok(part)
    }
}
