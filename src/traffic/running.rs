//! A tally that takes in its ids many at a time.
//!
//! The sketches are large, and calls push them out of the processor's caches. Taken in at once, a
//! page's ids would cost more in waiting for memory than the page's own choice does.

use super::Tally;

/// So many are worth a pass through the sketches, and take about a quarter of a millisecond to count.
const MOST_WAITING: usize = 2_048;

#[derive(Default)]
pub struct Running {
    tally: Tally,
    /// The ids that wait, end to end.
    ids: Vec<u8>,
    /// The length of each, and how many times it came.
    waiting: Vec<(usize, u32)>,
}

impl Running {
    pub fn record(&mut self, id: &[u8], times: u32) {
        self.ids.extend_from_slice(id);
        self.waiting.push((id.len(), times));
        if self.waiting.len() == MOST_WAITING {
            self.tally();
        }
    }

    /// With every id so far.
    pub fn tally(&mut self) -> &mut Tally {
        if !self.waiting.is_empty() {
            let mut ids = &self.ids[..];
            let next_id = |(len, times)| (ids.split_off(..len).unwrap_or_default(), times);
            self.tally.record(self.waiting.drain(..).map(next_id));
            self.ids.clear();
        }
        &mut self.tally
    }
}
