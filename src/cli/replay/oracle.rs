//! What each user has really seen.

use std::collections::HashMap;
use std::time::Duration;

use super::events::Event;
use crate::history::{Namespace, Time, Window};

#[derive(Clone, Default)]
pub struct Truth {
    /// By post, its marks in order, each with whether it is sure to count.
    marks: HashMap<u32, Vec<(Time, bool)>>,
    pub posts: Vec<u32>,
}

pub fn slice(namespace: &Namespace) -> Duration {
    namespace.window.duration() / u32::from(namespace.slices)
}

impl Truth {
    pub fn mark(&mut self, namespace: &Namespace, Event { time, post, .. }: Event) {
        let marks = self.marks.entry(post).or_default();
        let is_near = |(&(last, _), gap): (&(Time, bool), Duration)| time.since(last) < gap;
        self.posts.extend(marks.is_empty().then_some(post));
        marks.push((time, !marks.last().zip(namespace.min_impression_gap).is_some_and(is_near)));
    }

    /// Those with a mark inside the window.
    pub fn live_posts(&self, window: Window, now: Time) -> impl Iterator<Item = u32> {
        let is_live =
            move |marks: &[(Time, bool)]| marks.last().is_some_and(|&(time, _)| now <= window.after(time));
        self.marks.iter().filter(move |(_, marks)| is_live(marks)).map(|(&post, _)| post)
    }

    /// Whether the post has to be hidden at `now`. `None` if either answer is right: for one
    /// slice past the window, or where a seal decides whether a mark within the gap counts.
    pub fn is_seen(&self, namespace: &Namespace, post: u32, now: Time) -> Option<bool> {
        let marks = || {
            self.marks
                .get(&post)
                .into_iter()
                .flatten()
                .rev()
                .map(|&(time, counts)| (namespace.window.after(time), counts))
        };
        let last = usize::from(namespace.threshold()) - 1;
        if marks().take_while(|&(end, _)| now <= end).filter(|&(_, counts)| counts).nth(last).is_some() {
            return Some(true);
        }
        marks().nth(last).is_none_or(|(end, _)| end.plus(slice(namespace)) <= now).then_some(false)
    }
}

/// The place of the last event at which the most users have one inside the window.
pub fn peak(events: &[Event], window: Window) -> usize {
    let (mut live, mut oldest, mut peak) = (HashMap::new(), 0, (0, 0));
    for (place, event) in events.iter().enumerate() {
        live.insert(event.user, place);
        while window.after(events[oldest].time) < event.time {
            if live.get(&events[oldest].user) == Some(&oldest) {
                live.remove(&events[oldest].user);
            }
            oldest += 1;
        }
        peak = peak.max((live.len(), place));
    }
    peak.1
}
