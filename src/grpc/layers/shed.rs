//! The limit on calls in flight.
//!
//! tower's own would shed health checks too, and with RESOURCE_EXHAUSTED, which
//! clients do not retry.
//!
//! A refusal costs about a fifth of a Filter, nearly all of it in HTTP/2 and the
//! kernel, so past a rate they wait their turn. A waiting one takes no CPU, but keeps
//! its caller from retrying and one of its connection's streams in use.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use tonic::body::Body;

use super::{Around, HttpRequest, ResponseFuture, callers_timeout};
use crate::grpc::method::Area;
use crate::grpc::refusals::Refusals;
use crate::grpc::status;

/// Between two refusals on one core, which then spends under a tenth of its time on them.
const REFUSAL_GAP: Duration = Duration::from_micros(250);

const SAVED_TURNS: Duration = Duration::from_millis(100);

/// A refusal waits no longer than this, or than a quarter of its call's deadline,
/// which leaves the caller time to try another replica.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Each takes a few KB. Any more are refused at once.
const MOST_WAITING: usize = 16_384;

pub struct Shed {
    room: Arc<Semaphore>,
    waiting_room: Arc<Semaphore>,
    refusal: http::response::Parts,
    gap: Duration,
    refusals: Refusals,
}

impl Shed {
    pub fn new(max_in_flight: u32, cores: u32) -> Self {
        Self {
            room: Arc::new(Semaphore::new(max_in_flight as usize)),
            waiting_room: Arc::new(Semaphore::new(MOST_WAITING)),
            refusal: status::overloaded().into_http::<()>().into_parts().0,
            gap: REFUSAL_GAP / cores,
            refusals: Refusals::saving(SAVED_TURNS),
        }
    }

    fn refuse(self: Arc<Self>, request: &HttpRequest) -> ResponseFuture {
        let patience = callers_timeout(request).map_or(LONGEST_WAIT, |timeout| LONGEST_WAIT.min(timeout / 4));
        let place = self.waiting_room.clone().try_acquire_owned();
        let turn = place.is_ok().then(|| self.refusals.next_turn(self.gap, patience));
        Box::pin(async move {
            if let Some(turn) = turn.filter(|&turn| Instant::now() < turn) {
                tokio::time::sleep_until(turn).await;
            }
            drop(place);
            Ok(http::Response::from_parts(self.refusal.clone(), Body::empty()))
        })
    }
}

impl Around for Shed {
    fn call(
        self: &Arc<Self>,
        request: HttpRequest,
        next: impl FnOnce(HttpRequest) -> ResponseFuture,
    ) -> ResponseFuture {
        if Area::of(request.uri().path()) == Area::Health {
            return next(request);
        }
        let Ok(permit) = self.room.clone().try_acquire_owned() else {
            // The request drops here, and with it whatever comes of its message.
            return self.clone().refuse(&request);
        };
        let (response, shed) = (next(request), self.clone());
        Box::pin(async move {
            let response = response.await?;
            drop(permit);
            // A large call that was refused waits its turn here, where it keeps no other call out.
            if let Some(turn) = response.extensions().get().and_then(status::send_at)
                && let Ok(_place) = shed.waiting_room.try_acquire()
            {
                Box::pin(tokio::time::sleep_until(turn)).await;
            }
            Ok(response)
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tonic::Code;

    use super::super::testing::*;
    use super::*;

    #[tokio::test]
    async fn a_full_server_sheds_all_but_health_until_a_call_ends() {
        let shed = Arc::new(Shed::new(1, 1));
        let in_flight = shed.call(request(FILTER, &[]), stuck);
        assert_eq!(code(shed.call(request(FILTER, &[]), answered)).await, Code::Unavailable);
        assert_eq!(code(shed.call(request(HEALTH, &[]), answered)).await, Code::Ok);
        drop(in_flight);
        assert_eq!(code(shed.call(request(FILTER, &[]), answered)).await, Code::Ok);
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_that_waits_its_turn_takes_no_room() {
        let (shed, turn) = (Arc::new(Shed::new(1, 1)), Instant::now() + Duration::from_secs(3));
        let too_large = |_| super::super::refuse(status::too_much_work(turn));
        let refusal = tokio::spawn(code(shed.call(request(FILTER, &[]), too_large)));
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(code(shed.call(request(FILTER, &[]), answered)).await, Code::Ok);
        assert_eq!((refusal.await.unwrap(), Instant::now()), (Code::Unavailable, turn));
    }

    /// The milliseconds that each of `count` calls at once takes to be refused.
    async fn flood(shed: &Arc<Shed>, count: usize, timeout: &str) -> Vec<u128> {
        tokio::time::sleep(Duration::from_secs(10)).await;
        let started = Instant::now();
        let calls = (0..count).map(|_| shed.call(request(FILTER, &[("grpc-timeout", timeout)]), answered));
        let refusals = calls.map(|call| {
            tokio::spawn(async move {
                assert_eq!(code(call).await, Code::Unavailable);
                started.elapsed().as_millis()
            })
        });
        join_all(refusals).await.into_iter().map(Result::unwrap).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_refusals_is_paced_within_its_bounds() {
        let shed = Arc::new(Shed::new(1, 2));
        let _in_flight = shed.call(request(FILTER, &[]), stuck);
        let waits = flood(&shed, 17_000, "").await;
        let sampled = [0, 800, 1_600, 4_800, 8_800, 16_383, 16_384].map(|index| waits[index]);
        assert_eq!(sampled, [0, 0, 100, 500, 1_000, 1_000, 0]);
        assert_eq!(flood(&shed, 2_000, "80m").await.iter().max(), Some(&20));
    }
}
