//! The engine on the network: proto types, validation, statuses and tower layers.

mod activity;
mod admin;
mod admission;
mod call;
mod compression;
mod connection;
mod describe;
mod drops;
mod entries;
mod framing;
mod health;
mod layers;
mod method;
mod refusals;
mod routes;
mod sandbox;
mod scrape;
mod seen_filter;
mod server;
mod snapshot;
mod status;
mod validate;
mod wire;

pub use connection::ConnectionLimits;
use health::Health;
pub use layers::{Auth, Tokens};
pub use scrape::serve_metrics;
pub use server::{Options, State, serve};
#[cfg(test)]
pub use snapshot::snapshot;
pub use validate::{time_of, timestamp};
pub use wire::oracle::agree_with_prost;
