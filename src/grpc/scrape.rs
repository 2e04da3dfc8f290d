//! The HTTP endpoint that Prometheus scrapes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::server::accept;
use crate::metrics::Metrics;
use crate::traffic::Traffic;

const CONNECTIONS: usize = 32;
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(10);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves `/metrics` for as long as it is polled.
pub async fn serve_metrics(listener: TcpListener, metrics: Arc<Metrics>, traffic: Arc<Traffic>) {
    let room = Arc::new(Semaphore::new(CONNECTIONS));
    loop {
        let (socket, permit) = accept(&listener, &room).await;
        let (metrics, traffic) = (metrics.clone(), traffic.clone());
        let service = hyper::service::service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(respond(request.uri().path(), &metrics, &traffic)))
        });
        tokio::spawn(async move {
            let mut builder = hyper::server::conn::http1::Builder::new();
            let connection = builder.keep_alive(false).serve_connection(TokioIo::new(socket), service);
            _ = tokio::time::timeout(SCRAPE_TIMEOUT, connection).await;
            drop(permit);
        });
    }
}

fn respond(path: &str, metrics: &Metrics, traffic: &Traffic) -> Response<String> {
    if path != "/metrics" {
        let mut response = Response::new("the metrics are at /metrics\n".to_owned());
        *response.status_mut() = StatusCode::NOT_FOUND;
        return response;
    }
    metrics.distinct_users.set(traffic.distinct_users() as i64);
    let mut response = Response::new(metrics.render());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
    response
}
