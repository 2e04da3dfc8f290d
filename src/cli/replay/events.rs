//! A whole log in memory, in time order, with numbers for its ids.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::bloom::PostHash;
use crate::cli::logs::{find_namespace, notes};
use crate::cli::terminal::{self, Unit};
use crate::events::{Logs, Notes, Reader, Times};
use crate::history::Time;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub time: Time,
    pub user: u32,
    pub post: u32,
}

pub struct Log {
    /// For each namespace that was asked for.
    pub events: Vec<Vec<Event>>,
    /// By number.
    pub users: Vec<Box<str>>,
    pub posts: Vec<PostHash>,
    /// By post, what its id takes in a small sorted set.
    pub post_bytes: Vec<u16>,
    pub notes: Notes,
}

#[derive(Default)]
struct Numbers(HashMap<Box<str>, u32>);

impl Numbers {
    fn of(&mut self, id: &str) -> Result<u32> {
        if let Some(&number) = self.0.get(id) {
            return Ok(number);
        }
        let number = self.0.len().try_into().context("there are too many ids")?;
        self.0.insert(id.into(), number);
        Ok(number)
    }

    /// The ids in their own order, and the place that each number has in it.
    fn sorted(self) -> (Vec<Box<str>>, Vec<u32>) {
        let mut ids: Vec<_> = self.0.into_iter().collect();
        ids.sort_unstable();
        let mut places = vec![0; ids.len()];
        ids.iter().zip(0..).for_each(|((_, number), place)| places[*number as usize] = place);
        (ids.into_iter().map(|(id, _)| id).collect(), places)
    }
}

impl Log {
    /// The result does not depend on the order of the rows.
    pub fn read(logs: &Logs, namespaces: &[&str]) -> Result<Self> {
        let place_of = |name: &str| find_namespace(name, namespaces.iter().copied(), "the config");
        logs.namespaces().try_for_each(|name| place_of(name).map(drop))?;
        let progress = terminal::progress("reading", logs.total_bytes(), Unit::Bytes);
        let (mut notes, mut events) = (notes(logs, &progress), vec![Vec::new(); namespaces.len()]);
        let (mut users, mut posts) = (Numbers::default(), Numbers::default());
        Reader::new(logs, Times::Needed, || Time(i64::MAX)).read(&progress, &mut notes, |event| {
            let (time, place) = (event.time.context("a row has no time")?, place_of(event.namespace)?);
            events[place].push(Event { time, user: users.of(event.user)?, post: posts.of(event.post)? });
            Ok(())
        })?;
        progress.finish_and_clear();
        notes.ensure_rows()?;

        let ((users, user_places), (posts, post_places)) = (users.sorted(), posts.sorted());
        for event in events.iter_mut().flatten() {
            (event.user, event.post) = (user_places[event.user as usize], post_places[event.post as usize]);
        }
        events.iter_mut().for_each(|events| events.sort_unstable());
        let post_bytes = posts.iter().map(|id| super::valkey::packed_bytes(id)).collect();
        let posts = posts.iter().map(|id| PostHash::of(id.as_bytes())).collect();
        Ok(Self { events, users, posts, post_bytes, notes })
    }
}
