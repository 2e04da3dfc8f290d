//! The check that a store still has what was written to it.

use std::time::Instant;

use super::records::Records;
use super::{Engine, Error, Pace};
use crate::store::{Losses, Part};

impl Records {
    /// Counts what it finds in the metrics as it goes.
    pub async fn check(&self, part: Part, pace: Pace) -> Result<Losses, Error> {
        let (mut all, mut started, gauge) =
            (Losses::default(), Instant::now(), &self.metrics.records_in_doubt);
        for range in part.ranges() {
            let Some(Losses { missing, in_doubt }) = self.store.check(range).await? else { break };
            all = Losses { missing: all.missing + missing, in_doubt: all.in_doubt + in_doubt };
            gauge.set(gauge.get().max((all.missing + all.in_doubt) as i64));
            // A rest is at least the timer's millisecond, which is more than a small range takes.
            if started.elapsed().as_millis() >= 5 {
                pace.rest(started).await;
                started = Instant::now();
            }
        }
        Ok(all)
    }
}

impl Engine {
    /// Checks the store once, at the sweep's pace, and logs the result.
    pub async fn check_store(&self) {
        let checked = loop {
            match self.0.records.check(Part::WHOLE, Pace::Gentle).await {
                Ok(losses) => break losses,
                Err(error) => tracing::error!("the check of the store starts again in a minute: {error}"),
            }
            tokio::time::sleep(std::time::Duration::from_secs(60)).await;
        };
        match checked {
            Losses { missing: 0, in_doubt: 0 } => tracing::info!("the check of the store found no loss"),
            Losses { missing, in_doubt } => tracing::error!(
                missing,
                in_doubt,
                "the store is damaged: records are missing, or have gone back in time, so their users see \
                 repeats. With the server stopped, `unseen export --data-dir DIR FILE` saves what is left. \
                 Load that or an earlier backup into an empty directory with `unseen restore`"
            ),
        }
    }
}
