//! What is known of single posts.

use std::time::SystemTime;

use super::read_all;
use crate::Error;
use crate::proto::{self, optional, required};

/// The result of [`Client::check`](crate::Client::check).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CheckResponse {
    /// One for each post and namespace that has it. A post without a hit is definitely unseen.
    pub hits: Vec<Hit>,
}

/// What one namespace has of one post.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// The post's place in the request, from 0.
    pub index: usize,
    /// The namespace that has it.
    pub namespace: String,
    /// Under `max_impressions`, the live marks: never too few, up to 255. Otherwise 1.
    pub impressions: u32,
    /// Whether `filter` would drop the post for this namespace.
    pub hidden: bool,
    /// True if exact lists show this, false if it rests on Bloom bits.
    pub certain: bool,
    /// The lower bound on the post's latest mark.
    pub last_seen_after: SystemTime,
    /// The upper bound: a microsecond later for a mark in a list, and at most a slice for a sealed one.
    pub last_seen_before: SystemTime,
    /// If hidden: the last moment at which it is, unless it is marked again.
    pub hidden_until: Option<SystemTime>,
}

impl CheckResponse {
    pub(crate) fn read(reply: proto::CheckResponse) -> Result<Self, Error> {
        Ok(Self { hits: read_all(reply.hits, Hit::read)? })
    }
}

impl Hit {
    fn read(hit: proto::Hit) -> Result<Self, Error> {
        Ok(Self {
            index: hit.index as usize,
            namespace: hit.namespace,
            impressions: hit.impressions,
            hidden: hit.hidden,
            certain: hit.certain,
            last_seen_after: required(hit.last_seen_after, "last_seen_after")?,
            last_seen_before: required(hit.last_seen_before, "last_seen_before")?,
            hidden_until: optional(hit.hidden_until, "hidden_until")?,
        })
    }
}
