//! Which of a server's settings would break a promise.

use std::collections::HashMap;

use redis::{InfoDict, RedisResult};

use super::link::Link;

/// One warning for each risky setting of each primary.
pub async fn audit(link: &Link, wait_replicas: u32) -> RedisResult<Vec<String>> {
    let mut all = Vec::new();
    for node in link.primaries().await? {
        let info: InfoDict = link.ask(&node, &redis::cmd("INFO")).await?;
        // Hosted servers often refuse CONFIG.
        let config: HashMap<String, String> =
            link.ask(&node, redis::cmd("CONFIG").arg("GET").arg("appendfsync")).await.unwrap_or_default();
        let name = node.map_or("the store".to_owned(), |(host, port)| format!("store node {host}:{port}"));
        let found = warnings(&info, config.get("appendfsync").map(String::as_str), wait_replicas);
        all.extend(found.into_iter().map(|warning| format!("{name} {warning}")));
    }
    Ok(all)
}

fn warnings(info: &InfoDict, appendfsync: Option<&str>, wait_replicas: u32) -> Vec<String> {
    let mut warnings = Vec::new();
    // Our keys have a time to live, so the volatile policies evict them too.
    if let Some(policy) = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction") {
        warnings.push(format!(
            "has maxmemory-policy {policy}: an evicted user sees everything again, and an evicted \
             erasure is undone by a replayed log. Set it to noeviction"
        ));
    }
    match (info.get::<u8>("aof_enabled"), appendfsync) {
        (Some(0), _) => warnings.push(
            "has appendonly no: a restart loses every mark since its last snapshot. Set it to yes".to_owned(),
        ),
        (_, Some("always")) => {}
        (_, Some(mode)) => warnings.push(format!(
            "has appendfsync {mode}: a power cut loses its latest marks. Only always does not"
        )),
        (_, None) => warnings.push(
            "does not tell its appendfsync: unless it is always, a power cut loses its latest marks"
                .to_owned(),
        ),
    }
    match info.get::<u32>("connected_slaves") {
        Some(replicas) if replicas < wait_replicas => warnings.push(format!(
            "has {replicas} replicas, fewer than --wait-replicas {wait_replicas}: its writes will fail"
        )),
        Some(1..) if wait_replicas == 0 => warnings.push(
            "has replicas, but --wait-replicas is 0: a failover loses the marks they had not received"
                .to_owned(),
        ),
        _ => {}
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_risky_setting_gets_its_own_warning() {
        let safe = "maxmemory_policy:noeviction\naof_enabled:1\nconnected_slaves:1\n";
        assert!(warnings(&InfoDict::new(safe), Some("always"), 1).is_empty());
        for (info, appendfsync, wait_replicas, cause) in [
            (safe.replace("noeviction", "volatile-lru"), Some("always"), 1, "volatile-lru"),
            (safe.replace("aof_enabled:1", "aof_enabled:0"), Some("everysec"), 1, "appendonly no"),
            (safe.to_owned(), Some("everysec"), 1, "appendfsync everysec"),
            (safe.to_owned(), None, 1, "does not tell"),
            (safe.to_owned(), Some("always"), 2, "fewer than --wait-replicas 2"),
            (safe.to_owned(), Some("always"), 0, "--wait-replicas is 0"),
        ] {
            let found = warnings(&InfoDict::new(&info), appendfsync, wait_replicas);
            assert!(found.len() == 1 && found[0].contains(cause), "{cause}: {found:?}");
        }
    }
}
