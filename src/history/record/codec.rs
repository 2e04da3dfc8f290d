//! The values that bases and entries are made of.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::RecordError;
use crate::bloom::PostHash;
use crate::history::list::Listed;
use crate::history::namespace::SliceSettings;
use crate::history::receipts::{Answer, Kind, Receipt};
use crate::history::row::{Origin, Row};
use crate::history::{SLICES, Time, Window};

pub const MALFORMED: RecordError = RecordError::Damaged("malformed content");

/// Shares a byte with a row's number of slices.
const IS_COUNTED: u8 = 0x80;

/// In place of the width of a list's gaps, if all are zero.
const NO_GAPS: u8 = 8;

/// `flag` if `is_set`.
pub fn flag(flag: u8, is_set: bool) -> u8 {
    flag * u8::from(is_set)
}

pub struct Writer<'a> {
    pub bytes: &'a mut Vec<u8>,
    /// Each time is written as its distance from the one before.
    pub previous: Time,
}

impl Writer<'_> {
    pub fn put(&mut self, value: impl Serialize) {
        // Numbers and strings always serialize, and a vector always takes them.
        _ = postcard::to_io(&value, &mut self.bytes);
    }

    pub fn time(&mut self, time: Time) {
        let previous = std::mem::replace(&mut self.previous, time);
        self.put(time.0.wrapping_sub(previous.0));
    }

    /// Each gap between two times is its low bytes, as many as suit this list, then a varint of the rest.
    pub fn list(&mut self, marks: &[Listed]) {
        self.put(marks.len());
        let Some(first) = marks.first() else { return };
        self.time(first.time);
        let gaps = || marks.windows(2).map(|pair| pair[1].time.0.abs_diff(pair[0].time.0));
        let mut by_bits = [0; 65];
        gaps().for_each(|gap| by_bits[64 - gap.leading_zeros() as usize] += 1);
        let bytes = |width: &u8| -> usize {
            let each = |bits: usize| {
                usize::from(*width) + bits.saturating_sub(8 * usize::from(*width)).div_ceil(7).max(1)
            };
            by_bits
                .iter()
                .enumerate()
                .filter(|(_, count)| **count > 0)
                .map(|(bits, count)| count * each(bits))
                .sum()
        };
        let has_gaps = by_bits[0] + 1 < marks.len();
        let width = (0..NO_GAPS).filter(|_| has_gaps).min_by_key(bytes).unwrap_or(NO_GAPS);
        self.bytes.push(width);
        self.bytes.reserve(marks.len() * 12);
        marks.iter().for_each(|mark| self.bytes.extend_from_slice(&mark.post.0.to_le_bytes()));
        for gap in gaps().filter(|_| has_gaps) {
            self.bytes.extend_from_slice(&gap.to_le_bytes()[..width.into()]);
            match gap >> (8 * width) {
                high @ ..0x80 => self.bytes.push(high as u8),
                high => self.put(high),
            }
        }
    }

    /// What names a row, without its content.
    pub fn row_head(&mut self, Row { namespace, settings, origin, .. }: &Row) {
        let grid = settings.slices | flag(IS_COUNTED, settings.counted);
        self.put((&**namespace, settings.window.seconds(), grid, settings.rate));
        if let Some(Origin { id, is_copy }) = origin {
            self.put((id.to_le_bytes(), is_copy));
        }
    }

    pub fn receipt(&mut self, Receipt { kind, hash, at, digest, answer }: &Receipt) {
        self.put((*kind as u8, hash.to_le_bytes()));
        self.time(*at);
        if *kind != Kind::Erased {
            self.put((digest.to_le_bytes(), answer.numbers()));
        }
    }
}

pub struct Reader<'a> {
    pub rest: &'a [u8],
    pub previous: Time,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, previous: Time(0) }
    }

    pub fn get<T: Deserialize<'a>>(&mut self) -> Result<T, RecordError> {
        let (value, rest) = postcard::take_from_bytes(self.rest).map_err(|_| MALFORMED)?;
        self.rest = rest;
        Ok(value)
    }

    pub fn take(&mut self, count: usize, each: usize) -> Result<&'a [u8], RecordError> {
        count.checked_mul(each).and_then(|len| self.rest.split_off(..len)).ok_or(MALFORMED)
    }

    /// Reads a count and that many items. Every item takes bytes, so a false
    /// count runs out of input before it takes much memory.
    pub fn many<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, RecordError>,
    ) -> Result<Vec<T>, RecordError> {
        let count: usize = self.get()?;
        let mut items = Vec::with_capacity(count.min(64));
        for _ in 0..count {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Gives a test for each of the flags. One outside `known` is from a later version.
    pub fn flags(&mut self, known: u8) -> Result<impl Fn(u8) -> bool + use<>, RecordError> {
        match self.get::<u8>()? {
            flags if flags & !known != 0 => Err(RecordError::Newer("flags", flags)),
            flags => Ok(move |flag| flags & flag != 0),
        }
    }

    pub fn time(&mut self) -> Result<Time, RecordError> {
        self.previous = Time(self.previous.0.wrapping_add(self.get()?));
        Ok(self.previous)
    }

    pub fn window(&mut self) -> Result<Window, RecordError> {
        Window::from_seconds(self.get()?).ok_or(MALFORMED)
    }

    pub fn name(&mut self) -> Result<Arc<str>, RecordError> {
        self.get::<&str>().map(Arc::from)
    }

    pub fn list(&mut self) -> Result<Vec<Listed>, RecordError> {
        let count = self.get()?;
        if count == 0 {
            return Ok(Vec::new());
        }
        let (mut time, width) = (self.time()?, self.get::<u8>()?);
        if width > NO_GAPS {
            return Err(RecordError::Newer("a list of kind", width));
        }
        let posts = self.take(count, 8)?.as_chunks().0.iter();
        let mut marks: Vec<_> =
            posts.map(|&bytes| Listed { time, post: PostHash(u64::from_le_bytes(bytes)) }).collect();
        for mark in marks[1..].iter_mut().filter(|_| width != NO_GAPS) {
            let low = self.take(width.into(), 1)?.iter().rfold(0, |low, &byte| low << 8 | u64::from(byte));
            let gap = low | self.get::<u64>()? << (8 * width);
            time = Time(time.0.checked_add_unsigned(gap).ok_or(MALFORMED)?);
            mark.time = time;
        }
        Ok(marks)
    }

    /// As format 1 has them too.
    pub fn settings(&mut self) -> Result<SliceSettings, RecordError> {
        let (window, (grid, rate)) = (self.window()?, self.get::<(u8, _)>()?);
        let (slices, counted) = (grid & !IS_COUNTED, grid & IS_COUNTED != 0);
        let is_sound = SLICES.contains(&slices) && (0.0..1.0).contains(&rate);
        is_sound.then_some(SliceSettings { window, slices, rate, counted }).ok_or(MALFORMED)
    }

    pub fn row_head(&mut self) -> Result<Row, RecordError> {
        let (namespace, settings) = (self.name()?, self.settings()?);
        let origin = settings.counted.then(|| self.get()).transpose()?;
        Ok(Row::new(
            namespace,
            settings,
            origin.map(|(id, is_copy)| Origin { id: u64::from_le_bytes(id), is_copy }),
        ))
    }

    pub fn answer(&mut self) -> Result<Answer, RecordError> {
        Ok(Answer::new(&self.many(Self::get)?))
    }

    pub fn receipt(&mut self) -> Result<Receipt, RecordError> {
        let number = self.get()?;
        let kind = [Kind::Other, Kind::Take, Kind::Erased].into_iter().find(|&kind| kind as u8 == number);
        let kind = kind.ok_or(RecordError::Newer("a receipt of kind", number))?;
        let (hash, at) = (u64::from_le_bytes(self.get()?), self.time()?);
        let (digest, answer) =
            if kind == Kind::Erased { Default::default() } else { (self.get()?, self.answer()?) };
        Ok(Receipt { kind, hash, at, digest: u32::from_le_bytes(digest), answer })
    }
}
