//! Handing each call to its service.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use tonic::Status;
use tonic::body::Body;
use tonic::codec::CompressionEncoding::{Gzip, Zstd};
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::HealthService;
use tonic_reflection::server::{Builder, Error};
use tower::Service;

use super::admission::Admission;
use super::call::{streaming, unary};
use super::entries::EntryCounts;
use super::layers::{HttpRequest, ResponseFuture, refuse};
use super::method::Area;
use super::{State, admin, sandbox, seen_filter, status};
use crate::engine::Engine;
use crate::traffic::Traffic;

pub const DESCRIPTORS: &[u8] = include_bytes!("../generated/descriptors.bin");

/// Health takes no token and is never shed, so its requests have to stay small.
const MAX_HEALTH_REQUEST_BYTES: usize = 1 << 10;

const SERVICES: [&str; 5] = [
    "unseen.v1.SeenFilter",
    "unseen.v1.Admin",
    "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
];

fn reflection(is_sandbox: bool) -> Builder<'static> {
    let services = SERVICES.into_iter().chain(is_sandbox.then_some("unseen.v1.Sandbox"));
    services
        .fold(Builder::configure(), Builder::with_service_name)
        .register_encoded_file_descriptor_set(DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        // Each version would otherwise list only itself.
        .include_reflection_service(false)
        .register_encoded_file_descriptor_set(tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET)
        .register_encoded_file_descriptor_set(tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET)
        // Lets grpcurl print the details of a status.
        .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
}

fn own_services(
    engine: Engine,
    traffic: Arc<Traffic>,
    entries: EntryCounts,
) -> (Arc<seen_filter::Service>, Arc<admin::Service>) {
    let admin = admin::Service { engine: engine.clone(), traffic: traffic.clone() };
    (
        Arc::new(seen_filter::Service { engine, traffic, entries, admission: Admission::default() }),
        Arc::new(admin),
    )
}

/// The service is always ready.
pub fn routes(
    State { engine, traffic, health, metrics }: State,
    is_sandbox: bool,
) -> Result<
    impl Service<HttpRequest, Response = http::Response<Body>, Error = Infallible, Future = ResponseFuture>
    + Clone
    + Send
    + Sync,
    Error,
> {
    let health = HealthServer::new(HealthService::from_health_reporter(health.reporter))
        .max_decoding_message_size(MAX_HEALTH_REQUEST_BYTES)
        .accept_compressed(Gzip)
        .accept_compressed(Zstd);
    let services = Arc::new((
        engine,
        traffic,
        OnceLock::new(),
        health,
        reflection(is_sandbox).build_v1()?,
        reflection(is_sandbox).build_v1alpha()?,
    ));

    Ok(tower::service_fn(move |request: HttpRequest| -> ResponseFuture {
        let (engine, traffic, own, health, reflection, reflection_alpha) = &*services;
        let own = engine.get().map(|engine| {
            own.get_or_init(|| {
                own_services(engine.clone(), traffic.clone(), EntryCounts::new(metrics.clone()))
            })
        });
        match (Area::of(request.uri().path()), own) {
            (Area::SeenFilter, Some((seen_filter, _))) => unary(seen_filter.clone(), request),
            (Area::Admin, Some((_, admin))) if request.uri().path().ends_with("/Export") => {
                let admin = admin.clone();
                streaming(move |call| admin.export(call), request)
            }
            (Area::Admin, Some((_, admin))) => unary(admin.clone(), request),
            (Area::SeenFilter | Area::Admin, None) => refuse(status::starting()),
            (Area::Health, _) => health.clone().call(request),
            (Area::Reflection, _) => reflection.clone().call(request),
            (Area::ReflectionAlpha, _) => reflection_alpha.clone().call(request),
            (Area::Sandbox, _) => match engine.get().filter(|_| is_sandbox) {
                Some(engine) => unary(Arc::new(sandbox::Service(engine.clone())), request),
                None => refuse(Status::unimplemented("only `unseen sandbox` has this service")),
            },
            (Area::Unknown, _) => refuse(Status::unimplemented("no such service")),
        }
    }))
}
