//! A record's base: a whole history.

use std::sync::Arc;

use super::RecordError;
use super::codec::{MALFORMED, Reader, Writer, flag};
use super::envelope::FORMAT;
use crate::bloom::{BLOCK_BYTES, BloomFilter, Salt};
use crate::history::list::List;
use crate::history::receipts::Receipts;
use crate::history::row::{Row, Slice};
use crate::history::sealed::{Keys, Sealed};
use crate::history::undos::{Undos, Unmarks};
use crate::history::{History, Time, Window};

/// Which parts a base has.
const ERASURE: u8 = 1;
const CLEARINGS: u8 = 2;
const FUTURE_TIME: u8 = 4;
const ROWS: u8 = 8;
const UNMARKS: u8 = 16;
const RECEIPTS: u8 = 32;

/// The flags of a slice. The last is for the usual ended one.
const IS_WAITING: u8 = 1;
const SEALED_ONCE: u8 = 2;
const SEALED_OTHERWISE: u8 = 4;

/// The flags of a filter. Without any, it is 512-bit blocks of 16 lanes, with the user's salt,
/// the slice's times, and its place in the slice, from 1, as its generation.
const IS_EXACT: u8 = 1;
const HAS_TIMES: u8 = 2;
const HAS_GENERATION: u8 = 4;
const HAS_SALT: u8 = 8;
const HAS_EXCEPTIONS: u8 = 16;

/// What the first bytes of a base tell the sweep. No checksum covers them alone.
pub struct Head {
    /// When the sweep should next look at the record, in whole seconds.
    pub due: Time,
    pub kept_for: Option<Window>,
}

impl Head {
    /// `None` if the whole record has to be read to tell.
    pub fn read(start: &[u8]) -> Option<Self> {
        Reader::new(start.strip_prefix(&[FORMAT])?).head().ok().map(|(head, _)| head)
    }
}

impl Writer<'_> {
    pub fn base(&mut self, history: &History, due: Time) {
        let History { salt, rows, undos, receipts } = history;
        let parts = flag(ERASURE, undos.erased_at.is_some())
            | flag(CLEARINGS, !undos.clearings.is_empty())
            | flag(FUTURE_TIME, undos.future_time.is_some())
            | flag(ROWS, !rows.is_empty())
            | flag(UNMARKS, !undos.unmarks.is_empty())
            | flag(RECEIPTS, !receipts.0.is_empty());
        let due = due.0.div_euclid(1_000_000);
        self.put((parts, due));
        self.previous = Time(due.saturating_mul(1_000_000));
        if parts & (ERASURE | CLEARINGS) != 0 {
            self.put(undos.kept_for.map_or(1, Window::seconds));
        }
        undos.erased_at.into_iter().chain(undos.future_time).for_each(|time| self.time(time));
        self.some(&undos.clearings, |writer, (namespace, at)| {
            writer.put(&**namespace);
            writer.time(*at);
        });
        self.some(rows, |writer, row| writer.row(row, *salt));
        self.some(&undos.unmarks, |writer, Unmarks { namespace, window, list }| {
            writer.put((&**namespace, window.seconds()));
            writer.list(&list.in_order());
        });
        self.some(&receipts.0, Self::receipt);
    }

    /// A count and the items, or nothing for none.
    fn some<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        if !items.is_empty() {
            self.put(items.len());
            items.iter().for_each(|item| write(self, item));
        }
    }

    fn row(&mut self, row: &Row, salt: Salt) {
        self.row_head(row);
        self.put(row.slices.len());
        row.slices.iter().for_each(|slice| self.slice(slice, salt));
        self.list(&row.list.in_order());
        if row.is_copy() {
            self.list(&row.owner_unmarks.in_order());
        }
    }

    fn slice(&mut self, slice: &Slice, salt: Salt) {
        let sealing = match (slice.generation, slice.sealed.len()) {
            (1, 0) => 0,
            (2, 1) => SEALED_ONCE,
            _ => SEALED_OTHERWISE,
        };
        self.put(sealing | flag(IS_WAITING, slice.waiting_since.is_some()));
        [slice.first, slice.last].into_iter().chain(slice.waiting_since).for_each(|time| self.time(time));
        if sealing == SEALED_OTHERWISE {
            self.put((slice.generation, slice.sealed.len()));
        }
        for (sealed, place) in slice.sealed.iter().zip(1..) {
            let flags = flag(IS_EXACT, sealed.filter().is_none())
                | flag(HAS_TIMES, (sealed.first..=sealed.last) != slice.span())
                | flag(HAS_GENERATION, sealed.generation != place)
                | flag(HAS_SALT, sealed.filter().is_some_and(|filter| filter.salt() != salt))
                | flag(HAS_EXCEPTIONS, !sealed.exceptions.is_empty());
            self.sealed(sealed, flags);
        }
    }

    fn sealed(&mut self, sealed: &Sealed, flags: u8) {
        self.put(flags);
        if flags & HAS_TIMES != 0 {
            self.time(sealed.first);
            self.time(sealed.last);
        }
        if flags & HAS_GENERATION != 0 {
            self.put(sealed.generation);
        }
        match &sealed.keys {
            Keys::Exact(keys) => self.list(&keys.in_order()),
            Keys::Filter(filter) => {
                if flags & HAS_SALT != 0 {
                    self.put(filter.salt().0.to_le_bytes());
                }
                self.put((filter.seed(), filter.marks(), filter.rate(), filter.byte_len() / BLOCK_BYTES));
                filter.write_bits(self.bytes);
            }
        }
        if flags & HAS_EXCEPTIONS != 0 {
            self.list(&sealed.exceptions.in_order());
        }
    }
}

impl Reader<'_> {
    fn head(&mut self) -> Result<(Head, impl Fn(u8) -> bool + use<>), RecordError> {
        let has = self.flags(ERASURE | CLEARINGS | FUTURE_TIME | ROWS | UNMARKS | RECEIPTS)?;
        self.previous = Time(self.get::<i64>()?.saturating_mul(1_000_000));
        let kept_for = has(ERASURE | CLEARINGS).then(|| self.window()).transpose()?;
        Ok((Head { due: self.previous, kept_for }, has))
    }

    pub fn base(&mut self, salt: Salt) -> Result<History, RecordError> {
        let (Head { kept_for, .. }, has) = self.head()?;
        let erased_at = has(ERASURE).then(|| self.time()).transpose()?;
        let future_time = has(FUTURE_TIME).then(|| self.time()).transpose()?;
        let clearings = self.some(has(CLEARINGS), |reader| Ok((reader.name()?, reader.time()?)))?;
        let rows = self.some(has(ROWS), |reader| reader.row(salt).map(Arc::new))?.into();
        let unmarks = self.some(has(UNMARKS), |reader| {
            Ok(Unmarks {
                namespace: reader.name()?,
                window: reader.window()?,
                list: List::of(reader.list()?),
            })
        })?;
        let receipts = Receipts(self.some(has(RECEIPTS), Self::receipt)?);
        let undos = Undos { erased_at, clearings, kept_for, unmarks, future_time };
        if self.rest.is_empty() { Ok(History { salt, rows, undos, receipts }) } else { Err(MALFORMED) }
    }

    fn some<T>(
        &mut self,
        is_there: bool,
        item: impl FnMut(&mut Self) -> Result<T, RecordError>,
    ) -> Result<Vec<T>, RecordError> {
        if is_there { self.many(item) } else { Ok(Vec::new()) }
    }

    fn row(&mut self, salt: Salt) -> Result<Row, RecordError> {
        let mut row = self.row_head()?;
        row.slices = self.many(|reader| reader.slice(salt))?;
        row.list = List::of(self.list()?);
        if row.is_copy() {
            row.owner_unmarks = List::of(self.list()?);
        }
        Ok(row)
    }

    fn slice(&mut self, salt: Salt) -> Result<Slice, RecordError> {
        let has = self.flags(IS_WAITING | SEALED_ONCE | SEALED_OTHERWISE)?;
        let (first, last) = (self.time()?, self.time()?);
        let waiting_since = has(IS_WAITING).then(|| self.time()).transpose()?;
        let once = u32::from(has(SEALED_ONCE));
        let (generation, count) = if has(SEALED_OTHERWISE) { self.get()? } else { (1 + once, once) };
        let sealed =
            (1..=count).map(|place| self.sealed(salt, (first, last), place)).collect::<Result<_, _>>()?;
        Ok(Slice { first, last, generation, waiting_since, sealed })
    }

    fn sealed(&mut self, salt: Salt, span: (Time, Time), place: u32) -> Result<Sealed, RecordError> {
        let has = self.flags(IS_EXACT | HAS_TIMES | HAS_GENERATION | HAS_SALT | HAS_EXCEPTIONS)?;
        let (first, last) = if has(HAS_TIMES) { (self.time()?, self.time()?) } else { span };
        let generation = if has(HAS_GENERATION) { self.get()? } else { place };
        let keys = if has(IS_EXACT) {
            Keys::Exact(List::of(self.list()?))
        } else {
            let salt = if has(HAS_SALT) { Salt(u64::from_le_bytes(self.get()?)) } else { salt };
            let (seed, marks, rate, blocks) = self.get()?;
            let filter = BloomFilter::from_parts(salt, seed, marks, rate, self.take(blocks, BLOCK_BYTES)?);
            Keys::Filter(filter.ok_or(MALFORMED)?)
        };
        let exceptions = if has(HAS_EXCEPTIONS) { List::of(self.list()?) } else { List::default() };
        Ok(Sealed { first, last, generation, keys, exceptions })
    }
}
