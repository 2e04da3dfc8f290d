//! What every stored record is wrapped in: a format byte before, a CRC-32 after.

/// The version of everything stored: records, the data directory and backups.
pub const FORMAT: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("is damaged ({0})")]
    Damaged(&'static str),
    #[error("was written by a newer version of unseen (format {0}; this one reads format {FORMAT})")]
    Newer(u8),
}

/// Wraps what `write` appends, which is expected to be about `len` bytes.
pub fn wrap(len: usize, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len);
    bytes.push(FORMAT);
    write(&mut bytes);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The checksum is checked first, so that a flipped format byte reads as damage.
/// Every later format has to keep it in this place.
pub fn open(bytes: &[u8]) -> Result<&[u8], RecordError> {
    match bytes.split_last_chunk() {
        Some((checked, sum)) if crc32fast::hash(checked) == u32::from_le_bytes(*sum) => match checked {
            [FORMAT, content @ ..] => Ok(content),
            [format, ..] if *format > FORMAT => Err(RecordError::Newer(*format)),
            _ => Err(RecordError::Damaged("it has no format")),
        },
        _ => Err(RecordError::Damaged("it fails its checksum")),
    }
}
