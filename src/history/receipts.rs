//! What a user's latest writes answered, so that a retry takes effect once.

use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{History, Time};

const KEPT_FOR: Duration = Duration::from_secs(600);
const TAKES_KEPT: usize = 16;
const OTHERS_KEPT: usize = 64;

/// The calls that take a request id. Each has its own space of ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rpc {
    MarkSeen = 1,
    BatchMarkSeen = 2,
    Take = 3,
}

/// A write that carries a request id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub(super) is_take: bool,
    pub(super) id: u64,
    pub(super) content: u32,
}

impl Request {
    /// `content` is a hash of everything else the caller sent.
    pub fn new(rpc: Rpc, request_id: &str, content: u64) -> Self {
        Self {
            is_take: rpc == Rpc::Take,
            id: xxh3_64_with_seed(request_id.as_bytes(), rpc as u64),
            content: content as u32,
        }
    }
}

/// The numbers from which a write's reply can be made again.
pub type Answer = Arc<[u16]>;

/// The request id is remembered with other content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReusedRequestId;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Receipt {
    pub request: Request,
    pub at: Time,
    pub answer: Answer,
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Receipts(pub Vec<Receipt>);

impl Receipts {
    pub fn expire(&mut self, now: Time) {
        self.0.retain(|receipt| now <= receipt.at.plus(KEPT_FOR));
    }

    pub fn needed_until(&self) -> Option<Time> {
        self.0.iter().map(|receipt| receipt.at.plus(KEPT_FOR)).max()
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.iter().map(|receipt| 64 + 2 * receipt.answer.len()).sum()
    }
}

impl History {
    /// What `request` answered, if it is remembered.
    pub fn recall(&self, request: Request) -> Result<Option<Answer>, ReusedRequestId> {
        match self.receipts.0.iter().find(|receipt| receipt.request.id == request.id) {
            Some(receipt) if receipt.request == request => Ok(Some(receipt.answer.clone())),
            Some(_) => Err(ReusedRequestId),
            None => Ok(None),
        }
    }

    /// Remembers an answer, in place of the oldest of its kind if there is no room.
    pub fn remember(&mut self, request: Request, answer: Answer, now: Time) {
        let receipts = &mut self.receipts.0;
        let alike = |receipt: &Receipt| receipt.request.is_take == request.is_take;
        let room = if request.is_take { TAKES_KEPT } else { OTHERS_KEPT };
        if receipts.iter().filter(|receipt| alike(receipt)).count() >= room
            && let Some(oldest) = receipts.iter().position(alike)
        {
            receipts.remove(oldest);
        }
        receipts.push(Receipt { request, at: now, answer });
    }
}
