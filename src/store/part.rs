//! Ranges of keys, by which an export is split.

use std::ops::Range;

use super::Key;

/// Keys are hashes, so parts by their first byte have about as many users each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    /// From 1.
    number: u32,
    of: u32,
}

/// A store is checked in this many ranges of keys.
pub const RANGES: usize = 1 << 10;

impl Part {
    pub const MOST: u32 = 256;
    pub const WHOLE: Self = Self { number: 1, of: 1 };

    pub fn new(number: u32, of: u32) -> Option<Self> {
        (of <= Self::MOST && (1..=of).contains(&number)).then_some(Self { number, of })
    }

    pub fn number(self) -> u32 {
        self.number
    }

    pub fn of(self) -> u32 {
        self.of
    }

    /// Never empty.
    pub(super) fn first_bytes(self) -> Range<usize> {
        let start = |number: u32| (number * Self::MOST / self.of) as usize;
        start(self.number - 1)..start(self.number)
    }

    pub(super) fn first_key(self) -> Key {
        Key(((self.first_bytes().start as u128) << 120).to_be_bytes())
    }

    pub fn has(self, key: Key) -> bool {
        self.first_bytes().contains(&key.0[0].into())
    }

    /// Those of the [`RANGES`] that it consists of.
    pub fn ranges(self) -> Range<usize> {
        let Range { start, end } = self.first_bytes();
        let a_byte = RANGES / Self::MOST as usize;
        start * a_byte..end * a_byte
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_in_just_one_part() {
        for (of, byte) in (1..=Part::MOST).flat_map(|of| (0..=u8::MAX).map(move |byte| (of, byte))) {
            let parts = (0..=of + 1).filter_map(|number| Part::new(number, of));
            assert_eq!(parts.filter(|part| part.has(Key([byte; 16]))).count(), 1);
        }
    }
}
