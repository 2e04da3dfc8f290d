//! The values that bases and entries are made of. `docs/format.md` gives the layout of each.

use serde::{Deserialize, Serialize};

use super::RecordError;
use crate::bloom::PostHash;
use crate::history::list::Listed;
use crate::history::receipts::{Answer, Kind, Receipt};
use crate::history::{Namespace, Time, Window};

pub const MALFORMED: RecordError = RecordError::Damaged("malformed content");

const SECOND: i64 = 1_000_000;
const DAY_SECONDS: u32 = 86_400;

/// The units that the gaps between times can be counted in, as microseconds.
const UNITS: [u64; 3] = [1, 1_000, 1_000_000];

/// In place of the width of the gaps, if all are zero.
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

    /// A time that the next ones count from, rounded down to a second.
    pub fn start_time(&mut self, time: Time) {
        let seconds = time.seconds().clamp(0, u32::MAX.into());
        self.put((seconds as u32).to_le_bytes());
        self.previous = Time::from_seconds(seconds);
    }

    /// The lowest bit tells whether the distance is in seconds or in microseconds.
    pub fn time(&mut self, time: Time) {
        let distance = time.0.wrapping_sub(std::mem::replace(&mut self.previous, time).0);
        self.put(if distance % SECOND == 0 {
            i128::from(distance / SECOND) * 2 + 1
        } else {
            i128::from(distance) * 2
        });
    }

    /// The lowest bit tells whether it is in days or in seconds.
    pub fn window(&mut self, window: Window) {
        let seconds = window.seconds();
        self.put(if seconds.is_multiple_of(DAY_SECONDS) {
            seconds / DAY_SECONDS * 2 + 1
        } else {
            seconds * 2
        });
    }

    /// As in a call, the empty name is the default namespace.
    pub fn name(&mut self, name: &str) {
        self.put(if name == Namespace::DEFAULT { "" } else { name });
    }

    /// Times in order. Each gap between two is its low bytes, as many as suit these gaps, and then
    /// a varint of the rest.
    pub fn times<T>(&mut self, items: &[T], time_of: impl Fn(&T) -> Time) {
        self.put(items.len());
        let [first, rest @ ..] = items else { return };
        self.time(time_of(first));
        if rest.is_empty() {
            return;
        }
        let mut gaps: Vec<_> =
            items.iter().zip(rest).map(|(a, b)| time_of(b).0.abs_diff(time_of(a).0)).collect();
        if gaps.iter().all(|&gap| gap == 0) {
            return self.bytes.push(NO_GAPS);
        }
        let unit =
            UNITS.iter().rposition(|&unit| gaps.iter().all(|gap| gap.is_multiple_of(unit))).unwrap_or(0);
        if unit > 0 {
            gaps.iter_mut().for_each(|gap| *gap /= UNITS[unit]);
        }
        let width = best_width(&gaps);
        self.bytes.push(width | (unit as u8) << 4);
        for gap in gaps {
            self.bytes.extend_from_slice(&gap.to_le_bytes()[..width.into()]);
            match gap >> (8 * width) {
                high @ ..0x80 => self.bytes.push(high as u8),
                high => self.put(high),
            }
        }
    }

    pub fn list(&mut self, marks: &[Listed]) {
        self.bytes.reserve(marks.len() * 12);
        self.times(marks, |mark| mark.time);
        marks.iter().for_each(|mark| self.bytes.extend_from_slice(&mark.post.0.to_le_bytes()));
    }

    pub fn receipt(&mut self, Receipt { kind, hash, at, digest, answer }: &Receipt) {
        self.put((*kind as u8, hash.to_le_bytes()));
        self.time(*at);
        if *kind != Kind::Erased {
            self.put((digest.to_le_bytes(), answer.numbers()));
        }
    }
}

/// The number of low bytes with which `gaps` take the least room.
fn best_width(gaps: &[u64]) -> u8 {
    let mut by_bits = [0; 65];
    gaps.iter().for_each(|gap| by_bits[64 - gap.leading_zeros() as usize] += 1);
    let mut bytes = [0; NO_GAPS as usize];
    for (bits, count) in by_bits.into_iter().enumerate().filter(|(_, count)| *count > 0) {
        for (width, bytes) in bytes.iter_mut().enumerate() {
            *bytes += count * (width + bits.saturating_sub(8 * width).div_ceil(7).max(1));
        }
    }
    (0..NO_GAPS).min_by_key(|&width| bytes[usize::from(width)]).unwrap_or(0)
}

pub struct Reader<'a> {
    pub rest: &'a [u8],
    pub previous: Time,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, previous: Time(0) }
    }

    #[inline]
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

    /// Reads a part that is there only if `is_there`.
    pub fn optional<T>(
        &mut self,
        is_there: bool,
        part: impl FnOnce(&mut Self) -> Result<T, RecordError>,
    ) -> Result<Option<T>, RecordError> {
        is_there.then(|| part(self)).transpose()
    }

    /// Gives a test for each of the flags. One outside `known` is from a later version.
    pub fn flags(&mut self, known: u8) -> Result<impl Fn(u8) -> bool + use<>, RecordError> {
        match self.get::<u8>()? {
            flags if flags & !known != 0 => Err(RecordError::Newer("flags", flags)),
            flags => Ok(move |flag| flags & flag != 0),
        }
    }

    pub fn start_time(&mut self) -> Result<Time, RecordError> {
        self.previous = Time::from_seconds(u32::from_le_bytes(self.get()?).into());
        Ok(self.previous)
    }

    pub fn time(&mut self) -> Result<Time, RecordError> {
        let number: i128 = self.get()?;
        let distance = ((number >> 1) as i64).wrapping_mul(if number & 1 == 1 { SECOND } else { 1 });
        self.previous = Time(self.previous.0.wrapping_add(distance));
        Ok(self.previous)
    }

    pub fn window(&mut self) -> Result<Window, RecordError> {
        let number: u32 = self.get()?;
        Window::from_seconds((number / 2).saturating_mul(if number % 2 == 1 { DAY_SECONDS } else { 1 }))
            .ok_or(MALFORMED)
    }

    pub fn name(&mut self) -> Result<&'a str, RecordError> {
        self.get::<&str>().map(|name| if name.is_empty() { Namespace::DEFAULT } else { name })
    }

    /// Fills `items`, which is empty, with an item for each time.
    pub fn times<T: Clone>(
        &mut self,
        items: &mut Vec<T>,
        item: impl Fn(Time) -> T,
    ) -> Result<(), RecordError> {
        let count: usize = self.get()?;
        if count == 0 {
            return Ok(());
        }
        let mut time = self.time()?;
        let shape = if count == 1 { NO_GAPS } else { self.get()? };
        // Each further item takes a byte at least, here or in the hashes of a list.
        if count - 1 > self.rest.len() {
            return Err(MALFORMED);
        }
        items.reserve_exact(count);
        items.resize(count, item(time));
        if shape == NO_GAPS {
            return Ok(());
        }
        let (width @ ..NO_GAPS, Some(&unit)) = (shape & 0xf, UNITS.get(usize::from(shape >> 4))) else {
            return Err(RecordError::Newer("times of kind", shape));
        };
        for slot in &mut items[1..] {
            let gap = self.gap(width)?.checked_mul(unit);
            time = Time(gap.and_then(|gap| time.0.checked_add_unsigned(gap)).ok_or(MALFORMED)?);
            *slot = item(time);
        }
        Ok(())
    }

    /// `width` is under 8.
    #[inline]
    pub fn gap(&mut self, width: u8) -> Result<u64, RecordError> {
        let low = self.take(width.into(), 1)?.iter().rfold(0, |low, &byte| low << 8 | u64::from(byte));
        let high = match self.rest.first() {
            Some(..0x80) => self.get::<u8>()?.into(),
            _ => self.get::<u64>()?,
        };
        Ok(low | high << (8 * width))
    }

    pub fn list(&mut self) -> Result<Vec<Listed>, RecordError> {
        let mut marks = Vec::new();
        self.list_into(&mut marks).map(|()| marks)
    }

    /// Reads a list in place of what `marks` has.
    pub fn list_into(&mut self, marks: &mut Vec<Listed>) -> Result<(), RecordError> {
        marks.clear();
        self.times(marks, |time| Listed { time, post: PostHash(0) })?;
        let posts = self.take(marks.len(), 8)?.as_chunks().0;
        marks
            .iter_mut()
            .zip(posts)
            .for_each(|(mark, &bytes)| mark.post = PostHash(u64::from_le_bytes(bytes)));
        if marks.is_sorted() { Ok(()) } else { Err(MALFORMED) }
    }

    pub fn answer(&mut self) -> Result<Answer, RecordError> {
        let count: usize = self.get()?;
        // Each number takes a byte at least.
        if count > self.rest.len() {
            return Err(MALFORMED);
        }
        let mut answer = Answer::zeros(count);
        for number in answer.numbers_mut() {
            *number = self.get()?;
        }
        Ok(answer)
    }

    pub fn receipt_kind(&mut self) -> Result<Kind, RecordError> {
        let number = self.get()?;
        let kind = [Kind::Other, Kind::Take, Kind::Erased].into_iter().find(|&kind| kind as u8 == number);
        kind.ok_or(RecordError::Newer("a receipt of kind", number))
    }

    pub fn receipt(&mut self) -> Result<Receipt, RecordError> {
        let (kind, hash, at) = (self.receipt_kind()?, u64::from_le_bytes(self.get()?), self.time()?);
        let (digest, answer) =
            if kind == Kind::Erased { Default::default() } else { (self.get()?, self.answer()?) };
        Ok(Receipt { kind, hash, at, digest: u32::from_le_bytes(digest), answer })
    }
}
