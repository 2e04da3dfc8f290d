//! All the marks that one page makes. A caller can keep that, to give the page back later.

use serde::{Deserialize, Serialize};

use super::list::Listed;
use super::{Covered, MAX_MARKS, Page, Query, Rules, Time};
use crate::bloom::{PostHash, Salt};

/// Each mark is dated as many microseconds after `start` as its post's place on the page. So every
/// use of a quota is a mark of its own, and refills go round all the posts in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub start: Time,
    /// The hold, and then those of the quotas.
    pub(super) namespaces: Vec<String>,
    posts: Vec<Hash>,
    /// Each with the place of its post.
    related: Vec<(u32, Hash)>,
    quotas: Vec<Spent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Hash(#[serde(with = "postcard::fixint::le")] u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Spent {
    /// A place among the ticket's.
    namespace: usize,
    key: Hash,
    /// Those of the posts that the quota covers. `None` is all.
    places: Option<Vec<u32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadTicket {
    Damaged,
    OtherUsers,
}

const VERSION: u8 = 1;

/// Where posts are on a page.
pub struct Places(Vec<(u64, u32)>);

impl Places {
    pub fn of(&self, post: PostHash) -> Option<u32> {
        self.0.binary_search_by_key(&post.0, |&(post, _)| post).ok().map(|found| self.0[found].1)
    }
}

impl Ticket {
    /// It starts in 1970, until it is told when.
    pub(super) fn of(rules: &Rules, query: &Query, page: &Page) -> Self {
        let posts =
            page.unseen.iter().chain(&page.refills).map(|&index| Hash(query.candidates[index as usize].0));
        let mut ticket = Self {
            start: Time(0),
            namespaces: rules.hold().iter().map(|hold| String::from(&*hold.name)).collect(),
            posts: posts.collect(),
            related: Vec::new(),
            quotas: Vec::new(),
        };
        if ticket.posts.is_empty() || query.related.ids() == 0 && rules.quotas.is_empty() {
            return ticket;
        }
        let places = ticket.places();
        for (post, ids) in query.related.entries() {
            if let Some(place) = places.of(post) {
                ticket.related.extend(ids.iter().map(|id| (place, Hash(id.0))));
            }
        }
        for (namespace, quota) in &rules.quotas {
            let covered: Option<Vec<_>> = match &quota.covered {
                Covered::All => None,
                Covered::Posts(posts) => Some(posts.iter().filter_map(|&post| places.of(post)).collect()),
            };
            if covered.as_ref().is_none_or(|covered| !covered.is_empty()) {
                let namespace = ticket.add_namespace(&namespace.name);
                ticket.quotas.push(Spent { namespace, key: Hash(quota.key.0), places: covered });
            }
        }
        ticket
    }

    fn add_namespace(&mut self, name: &str) -> usize {
        self.namespaces.iter().position(|known| known == name).unwrap_or_else(|| {
            self.namespaces.push(name.to_owned());
            self.namespaces.len() - 1
        })
    }

    pub fn places(&self) -> Places {
        let mut places: Vec<_> = self.posts.iter().map(|post| post.0).zip(0..).collect();
        places.sort_unstable();
        Places(places)
    }

    pub fn page_len(&self) -> usize {
        self.posts.len()
    }

    /// At most so many marks it stands for.
    pub(super) fn mark_count(&self) -> usize {
        let uses = self.quotas.iter().map(|spent| spent.places.as_ref().map_or(self.posts.len(), Vec::len));
        self.posts.len() + self.related.len() + uses.sum::<usize>()
    }

    fn mark(&self, place: u32, id: Hash) -> Listed {
        Listed { time: Time(self.start.0.saturating_add(place.into())), post: PostHash(id.0) }
    }

    /// The holds of the posts themselves, with their places.
    pub(super) fn holds(&self) -> impl Iterator<Item = (u32, Listed)> {
        (0..).zip(&self.posts).map(|(place, &post)| (place, self.mark(place, post)))
    }

    /// For each of its namespaces, in order, the marks of the posts whose places are wanted.
    pub(super) fn marks(&self, is_wanted: impl Fn(u32) -> bool) -> Vec<Vec<Listed>> {
        let mut all = vec![Vec::new(); self.namespaces.len()];
        if let Some(holds) = all.first_mut() {
            holds.reserve(self.posts.len() + self.related.len());
        }
        let mut add = |namespace: usize, place, id| {
            if let Some(marks) = all.get_mut(namespace).filter(|_| is_wanted(place)) {
                marks.push(self.mark(place, id));
            }
        };
        (0..).zip(&self.posts).for_each(|(place, &post)| add(0, place, post));
        self.related.iter().for_each(|&(place, id)| add(0, place, id));
        for &Spent { namespace, key, ref places } in &self.quotas {
            match places {
                Some(places) => places.iter().for_each(|&place| add(namespace, place, key)),
                None => (0..self.posts.len() as u32).for_each(|place| add(namespace, place, key)),
            }
        }
        for marks in &mut all {
            marks.sort_unstable();
            marks.dedup();
        }
        all
    }

    /// A version, a hash of the user, the ticket, and a checksum. Callers keep tickets, so a later
    /// release has to read these.
    pub fn encode(&self, user: Salt) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64 + 8 * self.posts.len());
        _ = postcard::to_io(&(VERSION, owner(user), self), &mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8], user: Salt) -> Result<Self, BadTicket> {
        let (content, _) = bytes
            .split_last_chunk()
            .filter(|(content, sum)| crc32fast::hash(content) == u32::from_le_bytes(**sum))
            .ok_or(BadTicket::Damaged)?;
        match postcard::from_bytes::<(u8, Hash, Self)>(content) {
            Ok((VERSION, found, _)) if found != owner(user) => Err(BadTicket::OtherUsers),
            Ok((VERSION, _, ticket)) if ticket.could_be_a_pages() => Ok(ticket),
            _ => Err(BadTicket::Damaged),
        }
    }

    /// Anyone can compute a checksum.
    fn could_be_a_pages(&self) -> bool {
        let is_new = |(place, name): (usize, &String)| !self.namespaces[..place].contains(name);
        self.mark_count() <= MAX_MARKS
            && self.namespaces.len() <= u8::MAX.into()
            && self.namespaces.iter().enumerate().all(is_new)
    }
}

fn owner(user: Salt) -> Hash {
    Hash(xxhash_rust::xxh3::xxh3_64(&user.0.to_le_bytes()))
}
