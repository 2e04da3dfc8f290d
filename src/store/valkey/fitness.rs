//! Whether a node can be a store at all.

use std::collections::HashMap;

use redis::{InfoDict, Value};
use tokio::time::Instant;

use super::nodes::Node;

/// From this version on, a script may write after it has read a time to live.
const LEAST_REDIS: u32 = 5;

/// What a node says of itself. Each part is empty if it does not tell.
#[derive(Default)]
pub struct Identity {
    version: String,
    mode: String,
    role: String,
}

impl Identity {
    pub async fn of(node: &Node, deadline: Instant) -> Self {
        if let Ok(info) = node.ask::<InfoDict>(&redis::cmd("INFO"), deadline).await {
            let field = |names: &[&str]| names.iter().find_map(|name| info.get(name)).unwrap_or_default();
            // Kvrocks gives the version of Redis whose protocol it speaks, which says nothing of its scripts.
            let version =
                if info.contains_key(&"kvrocks_version") { String::new() } else { field(&["redis_version"]) };
            return Self { version, mode: field(&["redis_mode", "server_mode"]), role: field(&["role"]) };
        }
        // No ACL can deny it.
        let hello: HashMap<String, Value> =
            node.ask(redis::cmd("HELLO").arg(2), deadline).await.unwrap_or_default();
        let field = |name| {
            hello.get(name).and_then(|value| redis::from_redis_value_ref(value).ok()).unwrap_or_default()
        };
        Self { version: field("version"), mode: field("mode"), role: field("role") }
    }

    /// What no waiting will mend.
    pub fn unfitness(&self) -> Option<String> {
        let major = self.version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        if self.mode == "sentinel" {
            return Some(
                "is a Sentinel, which holds no data: give an address that always leads to the primary".into(),
            );
        }
        major
            .filter(|&major| major < LEAST_REDIS)
            .map(|_| format!("is Redis {:?}, which is too old: the least is {LEAST_REDIS}.0", self.version))
    }

    pub fn is_standby(&self) -> bool {
        ["slave", "replica"].contains(&&*self.role)
    }
}

/// Why `--wait-replicas` cannot work on `node`, if it cannot.
pub async fn lack_of_wait(node: &Node, deadline: Instant) -> Option<String> {
    // For a millisecond. Kvrocks refuses to wait for no standby.
    let refusal = node.ask::<Value>(redis::cmd("WAIT").arg(1).arg(1), deadline).await.err()?;
    (!refusal.is_io_error()).then(|| format!("refuses WAIT, which --wait-replicas needs ({refusal})"))
}
