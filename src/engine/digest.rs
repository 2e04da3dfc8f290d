//! A hash of a request's content, which tells a retry from the reuse of a request id.

use xxhash_rust::xxh3::Xxh3Default;

use crate::bloom::PostHash;

/// Receipts store the result, so what goes into it is part of the format.
#[derive(Default)]
pub struct Digest(Xxh3Default);

impl Digest {
    pub fn number(&mut self, number: u64) {
        self.0.update(&number.to_le_bytes());
    }

    pub fn name(&mut self, name: &str) {
        self.number(name.len() as u64);
        self.0.update(name.as_bytes());
    }

    pub fn posts(&mut self, posts: &[PostHash]) {
        self.number(posts.len() as u64);
        posts.iter().for_each(|post| self.number(post.0));
    }

    pub fn finish(&self) -> u64 {
        self.0.digest()
    }
}
