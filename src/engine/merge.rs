//! Adding one user's history to another's.

use super::records::SHORT_RECORD;
use super::{Engine, Error, keys};
use crate::history::{Merge, Merged, Op, Reply};

impl Engine {
    /// The source is read before the target's turn is taken, so opposite merges cannot deadlock.
    pub async fn merge(
        &self,
        source: &str,
        target: &str,
        max_rate_factor: Option<f64>,
    ) -> Result<Vec<Merged>, Error> {
        if source == target {
            return Ok(Vec::new());
        }
        let mut in_use = self.read(keys::user(source)).await?;
        let mut _permit = None;
        if in_use.stored.record.stored_len() > SHORT_RECORD {
            // The target grows as long, which its own room does not allow for.
            // To keep the source's room while waiting for the target's could deadlock.
            drop(in_use);
            _permit = Some(self.0.long_merge.acquire().await);
            in_use = self.read(keys::user(source)).await?;
            in_use.room = None;
        }
        let source = in_use.stored.record.history.clone();
        if source.marks() == 0 {
            return Ok(Vec::new());
        }
        let merge = Merge { source, max_rate_factor, configured: self.namespaces().all().to_vec() };
        match self.write(keys::user(target), Op::Merge(merge)).await?? {
            Reply::Merged(merged) => Ok(merged),
            _ => Err(Error::Internal),
        }
    }
}
