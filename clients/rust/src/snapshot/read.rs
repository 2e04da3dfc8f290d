//! Reading a snapshot's bytes, which may be anything.
//!
//! Generated code would build every message before a count could be checked, and two bytes make
//! an empty part. So the fields are read one by one, and the first bad one ends the work.

use std::time::SystemTime;

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_types::Timestamp;

use super::namespace::{Keys, Part, SnapshotNamespace};
use crate::bloom::{BloomFilter, PostHash, Salt};

const SCHEME: u32 = 1;
const MAX_BYTES: usize = 32 << 20;
const MAX_NAMESPACES: usize = 32;
const MAX_PARTS: usize = 1 << 20;

/// The years 1 to 9999.
const TIMESTAMP_SECONDS: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;

/// The field `scheme`, encoded.
const SCHEME_FIELD: [u8; 2] = [1 << 3, SCHEME as u8];

/// Why some bytes are not a snapshot that this client can read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a valid snapshot: {0}")]
pub struct SnapshotError(String);

fn refusal(cause: impl ToString) -> SnapshotError {
    SnapshotError(cause.to_string())
}

pub struct Read {
    /// With the scheme last, so that a copy which is cut short is refused.
    pub saved: Vec<u8>,
    pub taken_at: SystemTime,
    pub namespaces: Vec<SnapshotNamespace>,
}

pub fn snapshot(bytes: &[u8]) -> Result<Read, SnapshotError> {
    if bytes.len() > MAX_BYTES {
        return Err(refusal(format_args!("it has {} bytes; the limit is 32 MiB", bytes.len())));
    }
    // Another scheme may mean something else by the other fields, so it is checked before them.
    let mut scheme = 0;
    each_field(bytes, |field| {
        if field.number == 1 {
            scheme = field.varint()? as u32;
        }
        Ok(())
    })?;
    match scheme {
        SCHEME => {}
        0 => return Err(refusal("it has no scheme, so it may have been cut short")),
        other => return Err(refusal(format_args!("its scheme is {other}; upgrade this client"))),
    }

    let mut saved = Vec::with_capacity(bytes.len());
    let mut taken_at = None::<Timestamp>;
    let mut namespaces = Vec::new();
    let mut room_for_parts = MAX_PARTS;
    each_field(bytes, |field| {
        match field.number {
            1 => return Ok(()),
            2 => taken_at.get_or_insert_default().merge(field.bytes()?).map_err(refusal)?,
            3 if namespaces.len() == MAX_NAMESPACES => return Err(refusal("it has over 32 namespaces")),
            3 => namespaces.push(namespace(field.bytes()?, &mut room_for_parts)?),
            _ => {}
        }
        saved.extend_from_slice(field.whole);
        Ok(())
    })?;
    saved.extend(SCHEME_FIELD);
    if namespaces.is_empty() {
        return Err(refusal("it has no namespace"));
    }
    let taken_at = taken_at
        .filter(|time| TIMESTAMP_SECONDS.contains(&time.seconds) && (0..1_000_000_000).contains(&time.nanos))
        .and_then(|time| time.try_into().ok())
        .ok_or_else(|| refusal("taken_at is not a time in the years 1 to 9999"))?;
    Ok(Read { saved, taken_at, namespaces })
}

fn namespace(bytes: &[u8], room_for_parts: &mut usize) -> Result<SnapshotNamespace, SnapshotError> {
    let mut namespace = SnapshotNamespace::default();
    let mut threshold = 0;
    each_field(bytes, |field| {
        match field.number {
            1 => namespace.name = str::from_utf8(field.bytes()?).map_err(refusal)?.to_owned(),
            2 => threshold = field.varint()? as u32,
            3 => {
                *room_for_parts =
                    room_for_parts.checked_sub(1).ok_or_else(|| refusal("it has too many parts"))?;
                namespace.parts.push(part(field.bytes()?)?);
            }
            4 => namespace.mark_count = field.varint()? as u32,
            5 => namespace.estimated_false_positive_rate = f64::from_bits(field.fixed64()?),
            _ => {}
        }
        Ok(())
    })?;
    namespace.threshold = (threshold.try_into().ok())
        .filter(|&threshold| threshold > 0)
        .ok_or_else(|| refusal(format_args!("a threshold is {threshold}; it must be from 1 to 255")))?;
    Ok(namespace)
}

fn part(bytes: &[u8]) -> Result<Part, SnapshotError> {
    let [mut exceptions, mut keys, mut blocks] = [&[][..]; 3];
    let [mut counts, mut salt, mut seed] = [0; 3];
    each_field(bytes, |field| {
        match field.number {
            1 => counts = field.varint()?,
            2 => exceptions = field.bytes()?,
            3 => keys = field.bytes()?,
            4 => blocks = field.bytes()?,
            5 => salt = field.fixed64()?,
            6 => seed = field.varint()?,
            _ => {}
        }
        Ok(())
    })?;
    let seed = (seed as u32).try_into().map_err(|_| refusal("a seed is above 65,535"))?;
    let keys = match (keys, blocks) {
        ([_, ..], []) => Keys::Exact(ascending(keys, "keys")?),
        // A reader needs neither a filter's marks nor its rate.
        ([], [_, ..]) => Keys::Filter(
            BloomFilter::from_parts(Salt(salt), seed, 0, 0.0, blocks)
                .ok_or_else(|| refusal("a part's blocks are not 64 bytes each"))?,
        ),
        _ => return Err(refusal("a part needs either keys or blocks")),
    };
    Ok(Part { counts: counts != 0, exceptions: ascending(exceptions, "exceptions")?, keys })
}

fn ascending(bytes: &[u8], field: &str) -> Result<Box<[PostHash]>, SnapshotError> {
    let (keys, rest) = bytes.as_chunks();
    let keys: Box<[_]> = keys.iter().map(|&key| PostHash(u64::from_le_bytes(key))).collect();
    if rest.is_empty() && keys.is_sorted_by(|a, b| a < b) {
        return Ok(keys);
    }
    Err(refusal(format_args!("a part's {field} are not ascending numbers of 8 bytes")))
}

struct Field<'a> {
    number: u32,
    wire_type: WireType,
    /// With its key.
    whole: &'a [u8],
    value: &'a [u8],
}

fn each_field<'a>(
    mut message: &'a [u8],
    mut read: impl FnMut(Field<'a>) -> Result<(), SnapshotError>,
) -> Result<(), SnapshotError> {
    while !message.is_empty() {
        let whole = message;
        let (number, wire_type) = decode_key(&mut message).map_err(refusal)?;
        let value = message;
        skip_field(wire_type, number, &mut message, DecodeContext::default()).map_err(refusal)?;
        let [whole, value] = [whole, value].map(|from| &from[..from.len() - message.len()]);
        read(Field { number, wire_type, whole, value })?;
    }
    Ok(())
}

impl<'a> Field<'a> {
    fn value_as(&self, wire_type: WireType) -> Result<&'a [u8], SnapshotError> {
        if self.wire_type == wire_type {
            return Ok(self.value);
        }
        Err(refusal(format_args!("field {} has the wrong wire type", self.number)))
    }

    fn varint(&self) -> Result<u64, SnapshotError> {
        decode_varint(&mut self.value_as(WireType::Varint)?).map_err(refusal)
    }

    fn fixed64(&self) -> Result<u64, SnapshotError> {
        self.value_as(WireType::SixtyFourBit)?.try_into().map(u64::from_le_bytes).map_err(refusal)
    }

    fn bytes(&self) -> Result<&'a [u8], SnapshotError> {
        let mut value = self.value_as(WireType::LengthDelimited)?;
        decode_varint(&mut value).map_err(refusal)?;
        Ok(value)
    }
}
