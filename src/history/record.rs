//! The stored form of a history. `docs/format.md` gives the layout.
//!
//! A record has a hot part, which lists every slice and holds the open lists,
//! and a cold part with the bodies of the slices that have one, in the same
//! order. The hot part carries the checksums of both.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::envelope::{self, RecordError};
use super::namespace::Terms;
use super::receipts::{Receipt, Receipts};
use super::slice::{Cold, Origin, Slice};
use super::{Erasure, History, Request, Row, SLICES, Time, Window, awaits_seal};
use crate::bloom::{Filter, PostHash, Salt};

/// Shares a byte with a row's number of slices.
const IS_COUNTED: u8 = 0x80;

/// The flags of a slice.
const HAS_COLD: u8 = 1;
const HAS_ORIGIN: u8 = 2;
const IS_WAITING: u8 = 4;

/// 512-bit blocks of 16 lanes, the only kind of filter so far.
const SPLIT_BLOCK: u8 = 1;

const MALFORMED: RecordError = RecordError::Damaged("malformed content");

/// Ties a hot part to its cold part. Zero when there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct ColdStamp {
    len: u32,
    checksum: u32,
}

impl ColdStamp {
    fn of(cold: &[u8]) -> Self {
        Self { len: cold.len() as u32, checksum: crc32fast::hash(cold) }
    }
}

/// A history together with what is known of its stored form.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub history: History,
    hot_len: usize,
    cold: ColdStamp,
}

/// The bytes that turn one stored record into the next.
#[derive(Debug, PartialEq, Eq)]
pub struct Encoded {
    pub hot: Vec<u8>,
    /// `None` if the cold part stays as it is.
    pub cold: Option<Vec<u8>>,
}

impl Record {
    /// The record of a user who has none stored.
    pub fn absent(salt: Salt) -> Self {
        Self { history: History::new(salt), hot_len: 0, cold: ColdStamp::default() }
    }

    /// What is left of this record once the store has dropped it.
    pub fn removed(&self) -> Self {
        Self::absent(self.history.salt)
    }

    pub fn outline(&self) -> Outline {
        Outline(self.clone())
    }

    /// The length of both parts.
    pub fn stored_len(&self) -> usize {
        self.hot_len + self.cold.len as usize
    }

    pub fn decode(salt: Salt, hot: &[u8], cold: &[u8]) -> Result<Self, RecordError> {
        let outline = Outline::decode(salt, hot)?;
        if outline.0.cold != ColdStamp::of(cold) {
            return Err(RecordError::Damaged("its cold part fails its checksum"));
        }
        let mut reader = Reader(cold);
        let mut bodies = Vec::new();
        while !reader.0.is_empty() {
            bodies.push(Arc::new(reader.cold()?));
        }
        outline.fill(bodies.into_iter())
    }

    /// Decodes a later hot part of this record, whose cold part has not changed.
    pub fn with_hot(&self, hot: &[u8]) -> Result<Self, RecordError> {
        let outline = Outline::decode(self.history.salt, hot)?;
        if outline.0.cold != self.cold {
            return Err(RecordError::Damaged("the hot and cold parts do not belong together"));
        }
        outline.fill(bodies(&self.history).cloned())
    }

    /// Whether storing `history` in place of this record leaves the cold part alone.
    pub fn shares_cold_with(&self, history: &History) -> bool {
        bodies(&self.history).map(Arc::as_ptr).eq(bodies(history).map(Arc::as_ptr))
    }

    /// Encodes `history` as the successor of this record.
    pub fn succeed(&self, history: History) -> (Self, Encoded) {
        let cold = (!self.shares_cold_with(&history)).then(|| {
            let mut bytes = Vec::with_capacity(self.cold.len as usize);
            bodies(&history).for_each(|body| Writer(&mut bytes).cold(body));
            bytes
        });
        let stamp = cold.as_deref().map_or(self.cold, ColdStamp::of);
        let hot = envelope::wrap(self.hot_len + 256, |bytes| Writer(bytes).hot(&history, stamp));
        (Self { history, hot_len: hot.len(), cold: stamp }, Encoded { hot, cold })
    }
}

fn bodies(history: &History) -> impl Iterator<Item = &Arc<Cold>> {
    history.slices().filter_map(|slice| slice.cold.as_ref())
}

/// What the hot part alone tells: a record whose cold bodies are not to be read.
pub struct Outline(Record);

impl Outline {
    pub fn decode(salt: Salt, hot: &[u8]) -> Result<Self, RecordError> {
        let (history, cold) = Reader(envelope::open(hot)?).hot(salt)?;
        Ok(Self(Record { history, hot_len: hot.len(), cold }))
    }

    pub fn stored_len(&self) -> usize {
        self.0.stored_len()
    }

    /// Whether [`History::expire`] or [`History::seal_ended`] would change the record.
    pub fn needs_sweep(&self, now: Time, longest: Window, quiet: Duration) -> bool {
        let history = &self.0.history;
        let mut expired = history.clone();
        expired.expire(now, longest);
        let awaits = |row: &Row| row.slices.iter().any(|s| awaits_seal(s, &row.terms, now, quiet));
        expired != *history || history.rows.iter().any(awaits)
    }

    fn fill(mut self, mut bodies: impl Iterator<Item = Arc<Cold>>) -> Result<Record, RecordError> {
        let slices = self.0.history.rows.iter_mut().flat_map(|row| &mut row.slices);
        for blank in slices.filter_map(|slice| slice.cold.as_mut()) {
            *blank = bodies.next().ok_or(MALFORMED)?;
        }
        if bodies.next().is_some() { Err(MALFORMED) } else { Ok(self.0) }
    }
}

struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    fn put(&mut self, value: impl Serialize) {
        // Numbers and strings always serialize, and a vector always takes them.
        _ = postcard::to_io(&value, &mut self.0);
    }

    fn list(&mut self, list: &[PostHash]) {
        self.put(list.len() * 8);
        self.0.extend(list.iter().flat_map(|post| post.0.to_le_bytes()));
    }

    fn hot(&mut self, history: &History, cold: ColdStamp) {
        self.put(history.erasure.map(|erasure| (erasure.at.0, erasure.kept_for.seconds())));
        self.put(history.rows.len());
        for Row { namespace, terms, slices } in &history.rows {
            let grid = terms.slices | (u8::from(terms.counted) * IS_COUNTED);
            self.put((&**namespace, terms.window.seconds(), grid, terms.rate));
            self.put(slices.len());
            slices.iter().for_each(|slice| self.slice(slice));
        }
        self.put(history.receipts.0.len());
        for Receipt { request, at, answer } in &history.receipts.0 {
            let Request { is_take, id, content } = request;
            self.put((is_take, id.to_le_bytes(), content.to_le_bytes(), at.0, &**answer));
        }
        self.put((cold.len > 0).then_some((cold.len, cold.checksum.to_le_bytes())));
    }

    fn slice(&mut self, slice: &Slice) {
        let flags = (u8::from(slice.cold.is_some()) * HAS_COLD)
            | (u8::from(slice.origin.is_some()) * HAS_ORIGIN)
            | (u8::from(slice.waiting_since.is_some()) * IS_WAITING);
        self.put((flags, slice.first.0, slice.last.0.abs_diff(slice.first.0)));
        if let Some(origin) = slice.origin {
            self.put(origin.0.to_le_bytes());
        }
        if let Some(since) = slice.waiting_since {
            self.put(since.0);
        }
        self.list(&slice.open);
    }

    fn cold(&mut self, cold: &Cold) {
        self.list(&cold.list);
        self.put(cold.filters.len());
        for filter in &cold.filters {
            self.put((SPLIT_BLOCK, filter.salt().0.to_le_bytes(), filter.seed(), filter.marks()));
            self.put((filter.rate(), filter.byte_len()));
            filter.write_bits(self.0);
        }
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn get<T: Deserialize<'a>>(&mut self) -> Result<T, RecordError> {
        let (value, rest) = postcard::take_from_bytes(self.0).map_err(|_| MALFORMED)?;
        self.0 = rest;
        Ok(value)
    }

    /// Reads a count and that many items. Every item takes bytes, so a false
    /// count runs out of input before it takes much memory.
    fn many<T>(&mut self, item: impl Fn(&mut Self) -> Result<T, RecordError>) -> Result<Vec<T>, RecordError> {
        let count: usize = self.get()?;
        let mut items = Vec::with_capacity(count.min(64));
        for _ in 0..count {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn list(&mut self) -> Result<Vec<PostHash>, RecordError> {
        let (posts, rest) = self.get::<&[u8]>()?.as_chunks();
        let list: Vec<_> = posts.iter().map(|&bytes| PostHash(u64::from_le_bytes(bytes))).collect();
        if rest.is_empty() && list.is_sorted() { Ok(list) } else { Err(MALFORMED) }
    }

    fn hot(&mut self, salt: Salt) -> Result<(History, ColdStamp), RecordError> {
        let erasure = match self.get()? {
            Some((at, seconds)) => {
                Some(Erasure { at: Time(at), kept_for: Window::from_seconds(seconds).ok_or(MALFORMED)? })
            }
            None => None,
        };
        let rows = self.many(Self::row)?;
        let receipts = Receipts(self.many(Self::receipt)?);
        let cold = self
            .get::<Option<_>>()?
            .map(|(len, checksum)| ColdStamp { len, checksum: u32::from_le_bytes(checksum) });
        if !self.0.is_empty() {
            return Err(MALFORMED);
        }
        Ok((History { salt, erasure, rows, receipts }, cold.unwrap_or_default()))
    }

    fn row(&mut self) -> Result<Row, RecordError> {
        let (namespace, seconds, grid, rate): (&str, _, u8, _) = self.get()?;
        let (slices, counted) = (grid & !IS_COUNTED, grid & IS_COUNTED != 0);
        let window = Window::from_seconds(seconds).ok_or(MALFORMED)?;
        if !SLICES.contains(&slices) || !(0.0..1.0).contains(&rate) {
            return Err(MALFORMED);
        }
        let terms = Terms { window, slices, rate, counted };
        let blank = Arc::default();
        Ok(Row { namespace: namespace.into(), terms, slices: self.many(|reader| reader.slice(&blank))? })
    }

    fn slice(&mut self, blank: &Arc<Cold>) -> Result<Slice, RecordError> {
        let (flags, first, span): (u8, i64, u64) = self.get()?;
        let has = |flag| flags & flag != 0;
        Ok(Slice {
            first: Time(first),
            last: Time(first.checked_add_unsigned(span).ok_or(MALFORMED)?),
            origin: has(HAS_ORIGIN).then(|| self.get().map(u64::from_le_bytes).map(Origin)).transpose()?,
            waiting_since: has(IS_WAITING).then(|| self.get().map(Time)).transpose()?,
            open: Arc::new(self.list()?),
            cold: has(HAS_COLD).then(|| blank.clone()),
        })
    }

    fn receipt(&mut self) -> Result<Receipt, RecordError> {
        let (is_take, id, content, at) = self.get()?;
        let request = Request { is_take, id: u64::from_le_bytes(id), content: u32::from_le_bytes(content) };
        Ok(Receipt { request, at: Time(at), answer: self.many(Self::get)?.into() })
    }

    fn cold(&mut self) -> Result<Cold, RecordError> {
        Ok(Cold { list: self.list()?, filters: self.many(Self::filter)? })
    }

    fn filter(&mut self) -> Result<Arc<Filter>, RecordError> {
        let (kind, salt, seed, marks, rate, bits): (u8, _, _, _, _, _) = self.get()?;
        let filter = Filter::from_parts(Salt(u64::from_le_bytes(salt)), seed, marks, rate, bits);
        filter.filter(|_| kind == SPLIT_BLOCK).map(Arc::new).ok_or(MALFORMED)
    }
}
