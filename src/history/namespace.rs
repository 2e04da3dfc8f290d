//! Namespaces as configured, and the settings that a stored slice keeps from them.

use std::num::NonZeroU8;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::{Time, Window};

pub const SLICES: RangeInclusive<u8> = 1..=64;
pub const FALSE_POSITIVE_RATES: RangeInclusive<f64> = 1e-6..=0.1;

/// The settings of one kind of mark.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub name: Arc<str>,
    pub window: Window,
    /// Within [`SLICES`].
    pub slices: u8,
    /// Within [`FALSE_POSITIVE_RATES`].
    pub false_positive_rate: f64,
    /// Whether marks stay in lists for good.
    pub exact: bool,
    pub max_impressions: Option<NonZeroU8>,
    /// A mark closer than this to a counted one counts nothing. Only with `max_impressions`.
    pub min_impression_gap: Option<Duration>,
    /// Whether a post hidden here may come back to fill a page.
    pub refill: bool,
}

impl Namespace {
    /// The namespace that a call means when it names none.
    pub const DEFAULT: &str = "default";

    /// A namespace with every other setting at its default.
    pub fn new(name: &str, window: Window) -> Self {
        Self {
            name: name.into(),
            window,
            slices: 8,
            false_positive_rate: 0.001,
            exact: false,
            max_impressions: None,
            min_impression_gap: None,
            refill: true,
        }
    }

    /// How many impressions hide a post.
    pub fn threshold(&self) -> u8 {
        self.max_impressions.map_or(1, NonZeroU8::get)
    }

    pub(super) fn slice_settings(&self) -> SliceSettings {
        SliceSettings {
            window: self.window,
            slices: self.slices,
            rate: if self.exact { 0.0 } else { (self.false_positive_rate as f32).next_down() },
            counted: self.max_impressions.is_some(),
        }
    }
}

/// The settings a slice was written under. It keeps them whatever the config becomes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SliceSettings {
    pub window: Window,
    pub slices: u8,
    /// Zero in an exact namespace.
    pub rate: f32,
    /// Whether a repeated mark is a further impression.
    pub counted: bool,
}

impl SliceSettings {
    /// The grid cell that holds `time`. Cells are `window / slices` long and counted from the epoch.
    pub fn cell(&self, time: Time) -> RangeInclusive<Time> {
        let (slices, window) = (i64::from(self.slices), i64::from(self.window.seconds()) * 1_000_000);
        // Within one window, so that no product overflows.
        let offset = time.0.rem_euclid(window);
        let (number, start) = (offset * slices / window, |number| (number * window + slices - 1) / slices);
        let at = |place: i64| Time(time.0.saturating_add(place - offset));
        at(start(number))..=at(start(number + 1) - 1)
    }

    /// How many marks of one post a slice's list keeps. No `max_impressions` is higher.
    pub fn most_marks(&self) -> u8 {
        if self.counted { u8::MAX } else { 1 }
    }

    /// A window touches at most `slices + 1` cells, and each gets an equal share of the rate.
    pub fn slice_budget(&self) -> f64 {
        f64::from(self.rate) / (f64::from(self.slices) + 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_all_the_times_that_have_its_number() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let window =
                Window::from_seconds([1, 7, 3_660 * 86_400, rng.u32(1..40_000_000)][rng.usize(..4)]).unwrap();
            let settings = SliceSettings { window, slices: rng.u8(SLICES), rate: 0.0, counted: false };
            let number = |time: i64| {
                (i128::from(time) * i128::from(settings.slices))
                    .div_euclid(i128::from(window.seconds()) * 1_000_000)
            };
            let time = [i64::MIN, -1, 0, i64::MAX, rng.i64(..), rng.i64(0..1 << 51)][rng.usize(..6)];
            let (Time(first), Time(last)) = settings.cell(Time(time)).into_inner();
            assert_eq!([first, last].map(number), [number(time); 2]);
            let neighbours = [first.checked_sub(1), last.checked_add(1)];
            assert!(neighbours.into_iter().flatten().all(|other| number(other) != number(time)));
        }
    }
}
