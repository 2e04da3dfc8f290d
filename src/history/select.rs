//! Choosing a page from ranked candidates.

use std::collections::HashMap;

use super::post_set::PostSet;
use super::view::View;
use super::{History, Namespace, Time};
use crate::bloom::PostHash;

/// The ids that make a candidate a repeat.
#[derive(Clone, Debug, PartialEq)]
pub struct Related {
    pub post: PostHash,
    pub related: Vec<PostHash>,
}

/// What a ranker asks of a history.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// Best first.
    pub candidates: Vec<PostHash>,
    /// Zero is all.
    pub limit: usize,
    pub excluded: Vec<PostHash>,
    pub related: Vec<Related>,
    pub min_results: usize,
}

/// Indexes into the candidates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub unseen: Vec<u32>,
    pub refills: Vec<u32>,
    /// How many candidates were looked at and not returned as unseen.
    pub dropped: usize,
    /// The chance that the namespaces hid an id that the user has not seen.
    pub false_positive_rate: f64,
}

impl Query {
    /// The posts on `page`, with their related ids.
    pub fn ids_on(&self, page: &Page) -> Vec<PostHash> {
        let indexes = page.unseen.iter().chain(&page.refills);
        let mut ids: Vec<_> = indexes.map(|&index| self.candidates[index as usize]).collect();
        ids.sort_unstable();
        let relatives: Vec<_> = (self.related.iter())
            .filter(|entry| ids.binary_search(&entry.post).is_ok())
            .flat_map(|entry| &entry.related)
            .collect();
        ids.extend(relatives);
        ids
    }

    fn limit(&self) -> usize {
        if self.limit == 0 { usize::MAX } else { self.limit }
    }
}

impl History {
    /// The candidates that none of `namespaces` hides, then refills if too few are left.
    pub fn select(&self, namespaces: &[&Namespace], query: &Query, now: Time) -> Page {
        let views: Vec<_> = namespaces.iter().map(|namespace| self.view(namespace, now)).collect();
        let plain = query.related.is_empty() && query.min_results == 0;
        let page = if plain { select_plain(&views, query) } else { select_families(&views, query) };
        Page { false_positive_rate: views.iter().map(View::false_positive_rate).sum(), ..page }
    }
}

/// Which of `posts` any of `views` hides.
fn hidden_by<'a>(views: impl IntoIterator<Item = &'a View<'a>>, posts: &[PostHash]) -> Vec<bool> {
    let either = |mut all: Vec<bool>, more: Vec<bool>| {
        all.iter_mut().zip(more).for_each(|(all, more)| *all |= more);
        all
    };
    let hidden = views.into_iter().map(|view| view.hidden(posts)).reduce(either);
    hidden.unwrap_or_else(|| vec![false; posts.len()])
}

/// The common call, in which every candidate stands for itself alone.
fn select_plain(views: &[View<'_>], query: &Query) -> Page {
    let hidden = hidden_by(views, &query.candidates);
    let limit = query.limit().min(query.candidates.len());
    let mut taken = PostSet::with_room(limit + query.excluded.len());
    for &post in &query.excluded {
        taken.insert(post);
    }
    let mut page = Page { unseen: Vec::with_capacity(limit), ..Page::default() };
    for (index, (&post, hidden)) in query.candidates.iter().zip(hidden).enumerate() {
        if hidden || !taken.insert(post) {
            page.dropped += 1;
            continue;
        }
        page.unseen.push(index as u32);
        if page.unseen.len() == limit {
            break;
        }
    }
    page
}

/// A candidate with its related ids, as a range of one flat list.
struct Family {
    index: u32,
    ids: std::ops::Range<usize>,
}

/// One family for each distinct candidate, so that the work stays linear in the ids sent.
fn families(query: &Query) -> (Vec<Family>, Vec<PostHash>) {
    let mut relatives: HashMap<PostHash, Vec<PostHash>> = HashMap::new();
    for entry in &query.related {
        relatives.entry(entry.post).or_default().extend(&entry.related);
    }
    let mut distinct = PostSet::with_room(query.candidates.len());
    let (mut families, mut ids) = (Vec::new(), Vec::new());
    for (index, &post) in query.candidates.iter().enumerate() {
        if distinct.insert(post) {
            let start = ids.len();
            ids.push(post);
            ids.extend(relatives.get(&post).into_iter().flatten());
            families.push(Family { index: index as u32, ids: start..ids.len() });
        }
    }
    (families, ids)
}

fn select_families(views: &[View<'_>], query: &Query) -> Page {
    let (families, ids) = families(query);
    let banned = hidden_by(views.iter().filter(|view| !view.namespace.refill), &ids);
    let hidden = hidden_by(views.iter().filter(|view| view.namespace.refill), &ids);
    let any = |flags: &[bool], family: &Family| flags[family.ids.clone()].contains(&true);

    // An excluded post is on the screen, so it counts as returned already.
    let mut taken = PostSet::with_room(ids.len() + query.excluded.len());
    for &post in &query.excluded {
        taken.insert(post);
    }
    let mut take = |family: &Family| {
        let ids = &ids[family.ids.clone()];
        let free = !ids.iter().any(|&id| taken.contains(id));
        if free {
            ids.iter().for_each(|&id| _ = taken.insert(id));
        }
        free
    };

    let mut page = Page::default();
    let mut refillable = Vec::new();
    let mut looked_at = query.candidates.len();
    for family in families.iter().filter(|family| !any(&banned, family)) {
        if any(&hidden, family) {
            refillable.push(family);
        } else if take(family) {
            page.unseen.push(family.index);
            if page.unseen.len() == query.limit() {
                looked_at = family.index as usize + 1;
                break;
            }
        }
    }
    page.dropped = looked_at - page.unseen.len();

    let missing = query.min_results.saturating_sub(page.unseen.len());
    if missing > 0 {
        let mut latest = vec![None; ids.len()];
        views.iter().for_each(|view| view.recency(&ids, &mut latest));
        // Stable, so ties keep the request's order.
        refillable.sort_by_cached_key(|family| latest[family.ids.clone()].iter().max().copied());
        let refills = refillable.into_iter().filter(|family| take(family));
        page.refills = refills.take(missing).map(|family| family.index).collect();
    }
    page
}
