//! The limit on calls in flight.
//!
//! tower's own would shed health checks too, and with RESOURCE_EXHAUSTED, which
//! clients do not retry.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tonic::Status;

use super::{Answer, Around, Request, refuse};
use crate::grpc::method::Area;
use crate::grpc::status;

pub struct Shed {
    room: Arc<Semaphore>,
    refusal: Status,
}

impl Shed {
    pub fn new(max_in_flight: u32) -> Self {
        Self { room: Arc::new(Semaphore::new(max_in_flight as usize)), refusal: status::overloaded() }
    }
}

impl Around for Shed {
    fn call(self: &Arc<Self>, request: Request, next: impl FnOnce(Request) -> Answer) -> Answer {
        if Area::of(request.uri().path()) == Area::Health {
            return next(request);
        }
        let Ok(permit) = self.room.clone().try_acquire_owned() else {
            return refuse(self.refusal.clone());
        };
        let answer = next(request);
        Box::pin(async move {
            let _permit = permit;
            answer.await
        })
    }
}

#[cfg(test)]
mod tests {
    use tonic::Code;

    use super::super::testing::*;
    use super::*;

    #[tokio::test]
    async fn a_full_server_sheds_all_but_health_until_a_call_ends() {
        let shed = Arc::new(Shed::new(1));
        let in_flight = shed.call(request(FILTER, &[]), stuck);
        assert_eq!(code(shed.call(request(FILTER, &[]), answered)).await, Code::Unavailable);
        assert_eq!(code(shed.call(request(HEALTH, &[]), answered)).await, Code::Ok);
        drop(in_flight);
        assert_eq!(code(shed.call(request(FILTER, &[]), answered)).await, Code::Ok);
    }
}
