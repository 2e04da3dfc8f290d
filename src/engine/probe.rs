//! Whether the store answers.

use super::{Engine, Error};
use crate::metrics::label;

impl Engine {
    /// Succeeds while any shard answers. It also takes up costly posts that another replica
    /// has set, and refreshes the gauges. Meant to be called about once a second.
    pub async fn probe(&self) -> Result<(), Error> {
        let (metrics, records) = (&self.0.metrics, &self.0.records);
        let (shards, costly) = tokio::join!(records.store.probe(), self.refresh_costly());
        let before = std::mem::replace(&mut *self.0.shards.lock(), shards.clone());
        for gone in before.keys().filter(|&shard| !shards.contains_key(shard)) {
            metrics.store_shard_up.remove(&label("shard", gone));
        }
        for (shard, answer) in &shards {
            metrics.store_shard_up.get_or_create(&label("shard", shard)).set(answer.is_ok().into());
            match (answer, before.get(shard).is_none_or(Result::is_ok)) {
                _ if shards.len() == 1 => {}
                (Err(error), true) => {
                    tracing::error!(shard, "a shard is down, and its users' calls fail: {error}")
                }
                (Ok(()), false) => tracing::info!(shard, "a shard is back"),
                _ => {}
            }
        }
        let result = shards.into_values().reduce(Result::or).map_or(costly, |answer| Ok(answer?));
        metrics.store_up.set(result.is_ok().into());
        metrics.cache_bytes.set(records.cached_bytes() as i64);
        metrics.store_file_bytes.set(records.store.file_bytes().unwrap_or(0) as i64);
        self.publish_sweep();
        result
    }
}
