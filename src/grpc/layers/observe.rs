//! Counting and timing calls by method and status.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use tonic::Code;

use super::{Around, HttpRequest, ResponseFuture, code_of};
use crate::grpc::method::{METHODS, method_index};
use crate::grpc::status::NAMES as STATUSES;
use crate::metrics::Metrics;

pub struct Observe {
    metrics: Arc<Metrics>,
    /// Looked up once each, since a lookup takes a lock and hashes the labels.
    series: [[OnceLock<(Counter, Histogram)>; STATUSES.len()]; METHODS.len()],
}

impl Observe {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { metrics, series: Default::default() }
    }
}

/// Records on drop, so that a call that its caller abandons is counted too.
struct Observation {
    observe: Arc<Observe>,
    method: usize,
    started: Instant,
    code: Code,
}

impl Drop for Observation {
    fn drop(&mut self) {
        let (method, status) = (self.method, self.code as usize);
        let (calls, duration) = self.observe.series[method][status].get_or_init(|| {
            let labels = [("method", METHODS[method]), ("status", STATUSES[status])];
            let Metrics { calls, call_duration_seconds, .. } = &*self.observe.metrics;
            (calls.get_or_create_owned(&labels), call_duration_seconds.get_or_create_owned(&labels))
        });
        let elapsed = self.started.elapsed();
        calls.inc();
        duration.observe(elapsed.as_secs_f64());
        tracing::debug!(method = METHODS[method], status = STATUSES[status], ?elapsed, "call");
    }
}

impl Around for Observe {
    fn call(
        self: &Arc<Self>,
        request: HttpRequest,
        next: impl FnOnce(HttpRequest) -> ResponseFuture,
    ) -> ResponseFuture {
        let method = method_index(request.uri().path());
        let observation =
            Observation { observe: self.clone(), method, started: Instant::now(), code: Code::Cancelled };
        let response = next(request);
        Box::pin(async move {
            let mut observation = observation;
            response.await.inspect(|response| observation.code = code_of(response))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[tokio::test]
    async fn calls_are_counted_under_the_services_own_words() {
        let metrics = Arc::<Metrics>::default();
        let observe = Arc::new(Observe::new(metrics.clone()));
        code(observe.call(request(FILTER, &[]), answered)).await;
        code(observe.call(request("/unseen.v1.SeenFilter/CallersText", &[]), answered)).await;
        drop(observe.call(request(FILTER, &[]), stuck));

        let text = metrics.render();
        for (method, status) in [("Filter", "OK"), ("Unknown", "OK"), ("Filter", "CANCELLED")] {
            assert!(
                text.contains(&format!("unseen_calls_total{{method=\"{method}\",status=\"{status}\"}} 1")),
                "{text}"
            );
        }
        assert!(!text.contains("CallersText"));
    }
}
