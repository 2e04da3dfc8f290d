//! What a user's latest undated writes answered, so that a retry takes effect once.

use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Refusal, Time};

/// In place of a digest that is not known. It matches every request.
pub(super) const ANY_DIGEST: u32 = 0;

const KEPT_FOR: Duration = Duration::from_secs(600);
pub const TAKES_KEPT: usize = 16;
const OTHERS_KEPT: usize = 64;

/// The calls that take a request id. Each has its own space of ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rpc {
    MarkSeen = 1,
    BatchMarkSeen = 2,
    /// Also as an entry of `BatchTake`.
    Take = 3,
    UnmarkSeen = 4,
    ClearNamespace = 5,
    /// The marks that come with a Take, under its id.
    TakeMarks = 6,
}

/// A request id, with a digest of everything else that the caller sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId {
    pub(super) is_take: bool,
    pub(super) hash: u64,
    pub(super) digest: u32,
}

impl RequestId {
    /// `None` for an empty `id`.
    pub fn new(rpc: Rpc, id: &str, digest: impl FnOnce() -> u64) -> Option<Self> {
        let hash = (!id.is_empty()).then(|| xxh3_64_with_seed(id.as_bytes(), rpc as u64))?;
        Some(Self { is_take: rpc == Rpc::Take, hash, digest: digest() as u32 })
    }
}

/// As many numbers as a page of the usual size needs.
const SHORT_ANSWER: usize = 27;

/// The numbers from which a write's reply can be made again. Most writes need none.
///
/// Every write copies all of a user's receipts. That is quickest if short answers are in place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Short { len: u8, numbers: [u16; SHORT_ANSWER] },
    Long(Arc<[u16]>),
}

impl Default for Answer {
    fn default() -> Self {
        Self::zeros(0)
    }
}

impl Answer {
    pub fn new(numbers: &[u16]) -> Self {
        let mut answer = Self::zeros(numbers.len());
        answer.numbers_mut().copy_from_slice(numbers);
        answer
    }

    pub fn zeros(len: usize) -> Self {
        match len {
            ..=SHORT_ANSWER => Self::Short { len: len as u8, numbers: [0; SHORT_ANSWER] },
            _ => Self::Long(std::iter::repeat_n(0, len).collect()),
        }
    }

    pub fn numbers(&self) -> &[u16] {
        match self {
            Self::Short { len, numbers } => &numbers[..usize::from(*len)],
            Self::Long(numbers) => numbers,
        }
    }

    pub fn numbers_mut(&mut self) -> &mut [u16] {
        match self {
            Self::Short { len, numbers } => &mut numbers[..usize::from(*len)],
            Self::Long(numbers) => Arc::make_mut(numbers),
        }
    }
}

/// What became of the first try of a request.
pub(super) enum Recalled<'a> {
    Answered(&'a [u16]),
    /// The user has been erased since.
    Erased,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Other = 0,
    Take = 1,
    /// Only the hash and the time are left.
    Erased = 2,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Receipt {
    pub kind: Kind,
    pub hash: u64,
    pub at: Time,
    pub digest: u32,
    pub answer: Answer,
}

impl Receipt {
    pub fn new(RequestId { is_take, hash, digest }: RequestId, answer: Answer, at: Time) -> Self {
        Self { kind: if is_take { Kind::Take } else { Kind::Other }, hash, at, digest, answer }
    }

    pub fn expiry(&self) -> Time {
        self.at.plus(KEPT_FOR)
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Receipts(pub Vec<Receipt>);

impl Receipts {
    pub fn recall(&self, id: RequestId, now: Time) -> Result<Option<Recalled<'_>>, Refusal> {
        match self.0.iter().rfind(|receipt| receipt.hash == id.hash && now <= receipt.expiry()) {
            None => Ok(None),
            Some(receipt) if receipt.kind == Kind::Erased => Ok(Some(Recalled::Erased)),
            Some(receipt) if [id.digest, ANY_DIGEST].contains(&receipt.digest) => {
                Ok(Some(Recalled::Answered(receipt.answer.numbers())))
            }
            Some(_) => Err(Refusal::ReusedRequestId),
        }
    }

    /// Takes the place of the oldest of its kind if there is no room.
    pub fn add(&mut self, receipt: Receipt) {
        let room = match receipt.kind {
            Kind::Take => TAKES_KEPT,
            Kind::Other => OTHERS_KEPT,
            Kind::Erased => TAKES_KEPT + OTHERS_KEPT,
        };
        let alike = |other: &Receipt| other.kind == receipt.kind;
        if self.0.iter().filter(|other| alike(other)).count() >= room
            && let Some(oldest) = self.0.iter().position(alike)
        {
            self.0.remove(oldest);
        }
        self.0.push(receipt);
    }

    /// Leaves only the hash and the time of those up to `until`.
    pub fn erase(&mut self, until: Time) {
        for receipt in std::mem::take(&mut self.0) {
            let erased =
                Receipt { kind: Kind::Erased, digest: ANY_DIGEST, answer: Answer::default(), ..receipt };
            self.add(if receipt.at <= until { erased } else { receipt });
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Receipt> {
        self.0.iter()
    }

    pub fn expire(&mut self, now: Time) {
        self.0.retain(|receipt| now <= receipt.expiry());
    }

    pub fn heap_bytes(&self) -> usize {
        let long = |receipt: &Receipt| match &receipt.answer {
            Answer::Short { .. } => 0,
            Answer::Long(numbers) => 16 + size_of_val(&**numbers),
        };
        self.0.capacity() * size_of::<Receipt>() + self.0.iter().map(long).sum::<usize>()
    }
}
