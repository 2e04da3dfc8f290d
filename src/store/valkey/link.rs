//! One self-healing connection, to a single node or to a cluster.

use std::time::Duration;

use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{RoutingInfo, SingleNodeRoutingInfo};
use redis::io::tcp::TcpSettings;
use redis::{Cmd, FromRedisValue, Pipeline, RedisResult};

use super::StoreUrl;

/// A primary's host and port. `None` is the only node there is.
pub type Node = Option<(String, u16)>;

#[derive(Clone)]
pub enum Link {
    Single(ConnectionManager),
    Cluster(ClusterConnection),
}

impl Link {
    /// The client's defaults retry for minutes. A ranker is better served by a quick failure.
    pub async fn connect(url: &StoreUrl, timeout: Duration) -> RedisResult<Self> {
        let tcp = TcpSettings::default().set_nodelay(true);
        if let (false, [node]) = (url.is_cluster, &url.nodes[..]) {
            let config = ConnectionManagerConfig::new()
                .set_number_of_retries(0)
                .set_connection_timeout(Some(timeout))
                .set_response_timeout(Some(timeout));
            let client = redis::Client::open(node.clone().set_tcp_settings(tcp))?;
            return Ok(Self::Single(ConnectionManager::new_with_config(client, config).await?));
        }
        let client = ClusterClient::builder(url.nodes.clone())
            .retries(5)
            .min_retry_wait(5)
            .max_retry_wait(50)
            .connection_timeout(timeout)
            .response_timeout(timeout)
            .tcp_settings(tcp)
            .build()?;
        Ok(Self::Cluster(client.get_async_connection().await?))
    }

    /// Sends a command to the node that has its key.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        match self.clone() {
            Self::Single(mut link) => command.query_async(&mut link).await,
            Self::Cluster(mut link) => command.query_async(&mut link).await,
        }
    }

    /// Sends commands over one connection, to the node that has the first one's key.
    pub async fn pipeline<T: FromRedisValue>(&self, pipeline: &Pipeline) -> RedisResult<T> {
        match self.clone() {
            Self::Single(mut link) => pipeline.query_async(&mut link).await,
            Self::Cluster(mut link) => pipeline.query_async(&mut link).await,
        }
    }

    /// Sends a command to `node`, or without one to any primary.
    pub async fn ask<T: FromRedisValue>(&self, node: &Node, command: &Cmd) -> RedisResult<T> {
        let Self::Cluster(mut link) = self.clone() else {
            return self.query(command).await;
        };
        let route = match node.clone() {
            Some((host, port)) => SingleNodeRoutingInfo::ByAddress { host, port },
            None => SingleNodeRoutingInfo::RandomPrimary,
        };
        let reply = link.route_command(command.clone(), RoutingInfo::SingleNode(route)).await?;
        Ok(redis::from_redis_value(reply.extract_error()?)?)
    }

    /// The nodes that take writes, sorted.
    pub async fn primaries(&self) -> RedisResult<Vec<Node>> {
        if matches!(self, Self::Single(_)) {
            return Ok(vec![None]);
        }
        // Each range is: first slot, last slot, [host, port, ...] of its primary, its replicas.
        let ranges: Vec<Vec<redis::Value>> = self.ask(&None, redis::cmd("CLUSTER").arg("SLOTS")).await?;
        let mut nodes = Vec::new();
        for primary in ranges.iter().filter_map(|range| range.get(2)?.as_sequence()) {
            if let [host, port, ..] = primary {
                nodes.push(Some((redis::from_redis_value_ref(host)?, redis::from_redis_value_ref(port)?)));
            }
        }
        nodes.sort();
        nodes.dedup();
        Ok(nodes)
    }
}
