//! The Grafana dashboard, against a real Prometheus.

use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::*;

struct Prometheus(Child);

impl Drop for Prometheus {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus and promtool"]
async fn every_query_of_the_dashboard_has_a_value() {
    let (scratch, address) = (Scratch::new(), format!("127.0.0.1:{}", free_port()));
    let server = Server::fresh(&["--config", CONFIG, "--sweep-interval", "1s"]);
    // The label is what the Prometheus Operator adds.
    let target = format!("{{targets: ['{}'], labels: {{namespace: prod}}}}", server.metrics_address);
    let job =
        format!("scrape_configs: [{{job_name: unseen, scrape_interval: 1s, static_configs: [{target}]}}]");
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file",
        &scratch.write("prometheus.yml", job),
        "--web.listen-address",
        &address,
    ]);
    prometheus.args(["--storage.tsdb.path", &scratch.path("data")]).stderr(Stdio::null());
    let _prometheus = Prometheus(prometheus.spawn().expect("cannot run prometheus"));

    let dashboard: Value = serde_json::from_str(include_str!("../../deploy/dashboard.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let queries: Vec<_> = targets.flatten().map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 15);

    let (client, mut round) = (server.client(), 0);
    for query in queries {
        let query = query.replace("$job", "unseen").replace("$__rate_interval", "1m");
        let has_value = async || {
            round += 1;
            let (user_id, posts) = (format!("user-{round}"), numbered(0..30));
            let marks = vec![Mark {
                user_id: user_id.clone(),
                post_ids: ids("post-1"),
                seen_at: ago(2),
                ..Default::default()
            }];
            client.rpc().batch_mark_seen(BatchMarkSeenRequest { marks, ..Default::default() }).await.unwrap();
            client.take(take(&user_id, &posts, 20, "")).await.unwrap();
            refused(client.filter(filter(&user_id, "misspelt", &posts)).await, Code::NotFound, "");
            let url = format!("http://{address}");
            let (_, found, _) = Command::new("promtool").args(["query", "instant", &url, &query]).outcome();
            found.lines().any(|line| line.contains("=>") && !line.contains("NaN"))
        };
        eventually(&format!("{query} has a value"), has_value).await;
    }
}
