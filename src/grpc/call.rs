//! A call to one of our own services, from its HTTP request to its reply.
//!
//! This stands in for tonic's generated servers, which decode with prost. That allocates a string for
//! every id and caps no count: 4 MiB of empty ids would become 48 MiB before we could refuse them.
//! With the bytes in hand, a handler reads its ids in place (see `wire`).

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use prost::Message;
use tokio::time::Instant;
use tonic::Status;

use super::compression::Compression;
use super::layers::{Deadline, HttpRequest, ResponseFuture};
use super::method::{METHODS, method_index};
use super::{framing, status};
use crate::engine::limits::{MAX_MESSAGE_BYTES, MAX_RESTORE_BYTES};

pub struct Call {
    /// One of [`METHODS`].
    pub method: &'static str,
    pub message: Bytes,
    pub deadline: Instant,
}

/// The bytes of the reply's message.
pub type Reply = Result<Vec<u8>, Status>;

pub trait Methods: Send + Sync {
    fn answer(&self, call: Call) -> BoxFuture<'_, Reply>;
}

impl Call {
    async fn read(request: HttpRequest) -> Result<Self, Status> {
        let path = request.uri().path();
        // It goes by the whole path, since any caller can put the name `Restore` under another service.
        let most = if path == "/unseen.v1.Admin/Restore" { MAX_RESTORE_BYTES } else { MAX_MESSAGE_BYTES };
        let method = METHODS[method_index(path)];
        let deadline = request.extensions().get().map_or_else(Instant::now, |&Deadline(deadline)| deadline);
        Ok(Self { method, message: framing::read(request, most).await?, deadline })
    }

    /// For messages without a repeated field, which cannot expand.
    pub fn decode<T: Message + Default>(&self) -> Result<T, Status> {
        T::decode(&self.message[..]).map_err(status::malformed)
    }
}

pub fn reply(message: &impl Message) -> Reply {
    Ok(message.encode_to_vec())
}

pub fn no_such_method() -> BoxFuture<'static, Reply> {
    std::future::ready(Err(Status::unimplemented("no such method"))).boxed()
}

/// Serves a call that has one reply.
pub fn unary(service: Arc<dyn Methods>, request: HttpRequest) -> ResponseFuture {
    Box::pin(async move {
        let compression = Compression::for_reply(request.headers());
        let reply = match Call::read(request).await {
            Ok(call) => service.answer(call).await,
            Err(status) => Err(status),
        };
        Ok(reply.and_then(|message| framing::reply(message, compression)).unwrap_or_else(Status::into_http))
    })
}

/// Serves a call that has a stream of replies.
pub fn streaming(
    answer: impl Fn(Call) -> Result<BoxStream<'static, Reply>, Status> + Send + Sync + 'static,
    request: HttpRequest,
) -> ResponseFuture {
    Box::pin(async move {
        Ok(Call::read(request).await.and_then(answer).map_or_else(Status::into_http, framing::replies))
    })
}
