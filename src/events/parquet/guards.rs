//! Keeping a damaged file from ending the process. The parquet crate panics on some, and
//! takes as much memory as a page's header asks for, which no checksum covers.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as Read};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use crate::panics::quietly;

/// A page may be this large whatever the footer says, since some writers leave its sizes out.
const USUAL_PAGE: u64 = 128 << 20;
const LARGEST_PAGE: u64 = 1 << 30;
const MOST_VALUES_A_PAGE: u32 = 1 << 28;

pub const DAMAGED: &str = "it is Parquet that is cut off or damaged";
pub const ENCRYPTED: &str = "it is encrypted Parquet: export it without encryption";

/// A sound file with something that is not read.
#[derive(Debug, thiserror::Error)]
#[error("it is Parquet with a page of over 1 GiB or 268 million values: write it with smaller row groups")]
struct PastLimit;

pub fn unwinding<T, E: Into<anyhow::Error>>(read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    quietly(read).context(DAMAGED)?.map_err(|error| {
        let error: anyhow::Error = error.into();
        match error.downcast_ref() {
            _ if error.chain().any(|cause| cause.is::<PastLimit>()) => PastLimit.into(),
            Some(ParquetError::NYI(feature)) => {
                anyhow!("it is Parquet with something that is not read: {feature}")
            }
            _ => error.context(DAMAGED),
        }
    })
}

fn too_large() -> ParquetError {
    ParquetError::General(
        "a page claims to be larger than its column, or to have more values than it can".to_owned(),
    )
}

/// The pages of one column in one row group.
pub fn pages(file: &File, chunk: &ColumnChunkMetaData, rows: i64) -> Result<Box<dyn PageReader>> {
    ensure!(chunk.crypto_metadata().is_none(), ENCRYPTED);
    ensure!(
        chunk.compression() != Compression::LZO,
        "it is Parquet compressed with LZO: export it with zstd"
    );
    let file = Bounded(file.try_clone()?, chunk.uncompressed_size().unsigned_abs().max(USUAL_PAGE));
    let pages = unwinding(|| SerializedPageReader::new(Arc::new(file), chunk, rows as usize, None))?;
    Ok(Box::new(Counted(Box::new(pages), chunk.num_values())))
}

/// For a whole file, whose pages are all small.
pub fn with_usual_pages(file: File) -> impl ChunkReader + 'static {
    Bounded(file, USUAL_PAGE)
}

/// A file that refuses the header of a page that is over this many bytes.
struct Bounded(File, u64);

impl Length for Bounded {
    fn len(&self) -> u64 {
        Length::len(&self.0)
    }
}

impl ChunkReader for Bounded {
    type T = BufReader<File>;

    /// The crate calls this at each header, whose second field is twice the page's size, as a varint.
    fn get_read(&self, start: u64) -> Read<Self::T> {
        let mut reader = self.0.get_read(start)?;
        if let [0x15, _, 0x15, size @ ..] = reader.fill_buf()?
            && let Ok(doubled) = prost::encoding::decode_varint(&mut &*size)
        {
            match doubled / 2 {
                size if size > self.1 => return Err(too_large()),
                size if size > LARGEST_PAGE => return Err(ParquetError::External(PastLimit.into())),
                _ => {}
            }
        }
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Read<bytes::Bytes> {
        let is_there = start.saturating_add(length as u64) <= self.len();
        if is_there { self.0.get_bytes(start, length) } else { Err(too_large()) }
    }
}

/// Pages, but for one that claims more values than its whole column has.
struct Counted(Box<dyn PageReader>, i64);

impl Iterator for Counted {
    type Item = Read<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Counted {
    fn get_next_page(&mut self) -> Read<Option<Page>> {
        let in_column = self.1;
        let most = |page: &Page| {
            if page.is_dictionary_page() { page.buffer().len() as i64 } else { in_column }
        };
        match self.0.get_next_page()? {
            Some(page) if i64::from(page.num_values()) > most(&page) => Err(too_large()),
            Some(page) if page.num_values() > MOST_VALUES_A_PAGE => {
                Err(ParquetError::External(PastLimit.into()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Read<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Read<()> {
        self.0.skip_next_page()
    }
}
