//! A record's base: a whole history.

use std::sync::Arc;

use super::RecordError;
use super::codec::{MALFORMED, Reader, Writer, flag};
use crate::bloom::{BLOCK_BYTES, BloomFilter, Salt};
use crate::history::links::Links;
use crate::history::list::List;
use crate::history::receipts::Receipts;
use crate::history::retention::{Longer, Retention};
use crate::history::sealed::Sealed;
use crate::history::timeline::Timeline;
use crate::history::{History, Link, Time};

/// Which parts a base has.
const KEPT_FOR: u8 = 1;
const ERASURE: u8 = 2;
const LINKS: u8 = 4;
const RECEIPTS: u8 = 8;

/// Which parts a timeline has. The first four are its lists, by their kinds.
const LISTS: [u8; 4] = [1, 2, 4, 8];
const UNMARKS: u8 = 16;
const FILTERS: u8 = 32;
const RARE_PARTS: u8 = 64;

/// Which rare parts it has.
const CLEARING: u8 = 1;
const BACKFILL: u8 = 2;
const SHORTENING: u8 = 4;

/// The flags of a filter.
const COUNTS: u8 = 1;
const TIMES: u8 = 2;
const OTHER_SALT: u8 = 4;
const EXCEPTIONS: u8 = 8;

impl Writer<'_> {
    pub fn base(&mut self, history: &History, due: Time) {
        let History { salt, erased_at, links, kept_for, timelines, receipts } = history;
        self.start_time(due);
        self.put(
            flag(KEPT_FOR, kept_for.is_some())
                | flag(ERASURE, erased_at.is_some())
                | flag(LINKS, links.count() > 0)
                | flag(RECEIPTS, !receipts.0.is_empty()),
        );
        kept_for.iter().for_each(|&window| self.window(window));
        erased_at.iter().for_each(|&time| self.time(time));
        if links.count() > 0 {
            self.links(&links.guests);
            self.links(&links.accounts);
        }
        if !receipts.0.is_empty() {
            self.put(receipts.0.len());
            receipts.iter().for_each(|receipt| self.receipt(receipt));
        }
        timelines.iter().for_each(|timeline| self.timeline(timeline, *salt));
    }

    fn links(&mut self, links: &[Link]) {
        self.put(links.len());
        for link in links {
            self.time(link.merged_at);
            self.put(link.user);
        }
    }

    fn timeline(&mut self, timeline: &Timeline, salt: Salt) {
        let Timeline { namespace, retention, lists, filters, unmarks, cleared_at, backfilled_at } = timeline;
        let lists =
            || lists.iter().zip(LISTS).chain([(unmarks, UNMARKS)]).filter(|(list, _)| !list.is_empty());
        let rare_parts = flag(CLEARING, cleared_at.is_some())
            | flag(BACKFILL, backfilled_at.is_some())
            | flag(SHORTENING, retention.before_shortening.is_some());
        self.name(namespace);
        self.window(retention.window);
        self.put(
            lists().map(|(_, flag)| flag).sum::<u8>()
                | flag(FILTERS, !filters.is_empty())
                | flag(RARE_PARTS, rare_parts != 0),
        );
        if !filters.is_empty() {
            self.put(filters.len());
            filters.iter().for_each(|sealed| self.sealed(sealed, salt));
        }
        lists().for_each(|(list, _)| self.list(&list.in_order()));
        if rare_parts != 0 {
            self.put(rare_parts);
        }
        cleared_at.iter().chain(backfilled_at).for_each(|&time| self.time(time));
        if let Some(Longer { until, window }) = retention.before_shortening {
            self.time(until);
            self.window(window);
        }
    }

    fn sealed(&mut self, Sealed { first, last, bits, counts, times, exceptions }: &Sealed, salt: Salt) {
        self.put(
            flag(COUNTS, *counts)
                | flag(TIMES, !times.is_empty())
                | flag(OTHER_SALT, bits.salt() != salt)
                | flag(EXCEPTIONS, !exceptions.is_empty()),
        );
        self.time(*first);
        if !times.is_empty() {
            self.times(times, |&time| time);
        }
        self.time(*last);
        if bits.salt() != salt {
            self.put(bits.salt().0.to_le_bytes());
        }
        self.put((bits.seed(), bits.marks(), bits.rate(), bits.byte_len() / BLOCK_BYTES));
        bits.write_bits(self.bytes);
        if !exceptions.is_empty() {
            self.list(&exceptions.in_order());
        }
    }
}

impl Reader<'_> {
    pub fn base(&mut self, salt: Salt) -> Result<History, RecordError> {
        self.start_time()?;
        let has = self.flags(KEPT_FOR | ERASURE | LINKS | RECEIPTS)?;
        let kept_for = self.optional(has(KEPT_FOR), Self::window)?;
        let erased_at = self.optional(has(ERASURE), Self::time)?;
        let links = self.optional(has(LINKS), |reader| {
            Ok(Links { guests: reader.links()?, accounts: reader.links()? })
        })?;
        let receipts = self.optional(has(RECEIPTS), |reader| reader.many(Self::receipt))?;
        let mut timelines = Vec::new();
        while !self.rest.is_empty() {
            timelines.push(Arc::new(self.timeline(salt)?));
        }
        let (links, receipts) = (links.unwrap_or_default(), Receipts(receipts.unwrap_or_default()));
        Ok(History { salt, erased_at, links, kept_for, timelines, receipts })
    }

    fn links(&mut self) -> Result<Arc<[Link]>, RecordError> {
        Ok(self.many(|reader| Ok(Link { merged_at: reader.time()?, user: reader.get()? }))?.into())
    }

    fn optional_list(&mut self, is_there: bool) -> Result<List, RecordError> {
        Ok(List::of(self.optional(is_there, Self::list)?.unwrap_or_default()))
    }

    fn timeline(&mut self, salt: Salt) -> Result<Timeline, RecordError> {
        let (namespace, window, has) = (self.name()?.into(), self.window()?, self.flags(2 * RARE_PARTS - 1)?);
        let filters = self.optional(has(FILTERS), |reader| reader.many(|reader| reader.sealed(salt)))?;
        let mut lists: [List; 4] = Default::default();
        for (list, flag) in lists.iter_mut().zip(LISTS) {
            *list = self.optional_list(has(flag))?;
        }
        let unmarks = self.optional_list(has(UNMARKS))?;
        let rare_parts =
            self.optional(has(RARE_PARTS), |reader| reader.flags(CLEARING | BACKFILL | SHORTENING))?;
        let has = |part| rare_parts.as_ref().is_some_and(|has| has(part));
        let cleared_at = self.optional(has(CLEARING), Self::time)?;
        let backfilled_at = self.optional(has(BACKFILL), Self::time)?;
        let before_shortening = self.optional(has(SHORTENING), |reader| {
            Ok(Longer { until: reader.time()?, window: reader.window()? })
        })?;
        let (retention, filters) =
            (Retention { window, before_shortening }, filters.map(Arc::from).unwrap_or_default());
        Ok(Timeline { namespace, retention, lists, filters, unmarks, cleared_at, backfilled_at })
    }

    fn sealed(&mut self, salt: Salt) -> Result<Sealed, RecordError> {
        let has = self.flags(COUNTS | TIMES | OTHER_SALT | EXCEPTIONS)?;
        let first = self.time()?;
        let mut times = Vec::new();
        self.optional(has(TIMES), |reader| reader.times(&mut times, |time| time))?;
        let times = if times.is_empty() { Arc::default() } else { times.into() };
        let last = self.time()?;
        let other_salt = self.optional(has(OTHER_SALT), Self::get)?;
        let bits = self.bits(other_salt.map_or(salt, |bytes| Salt(u64::from_le_bytes(bytes))))?;
        Ok(Sealed {
            first,
            last,
            bits,
            counts: has(COUNTS),
            times,
            exceptions: self.optional_list(has(EXCEPTIONS))?,
        })
    }

    pub fn bits(&mut self, salt: Salt) -> Result<BloomFilter, RecordError> {
        let (seed, marks, rate, blocks) = self.get()?;
        BloomFilter::from_parts(salt, seed, marks, rate, self.take(blocks, BLOCK_BYTES)?).ok_or(MALFORMED)
    }
}
