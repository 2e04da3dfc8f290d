//! How gRPC puts messages in a body: each follows a byte that tells whether it is compressed,
//! and its length. The status comes in the trailers.
//!
//! tonic does this with five buffers a call, and copies a request up to three times, which was a
//! twentieth of a page's CPU. Here a request that arrives in one frame is not copied at all.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tonic::Status;
use tonic::body::Body;

use super::compression::{Compression, ENCODING};

const PREFIX_BYTES: usize = 5;

/// The one message of a request. It may have `most` bytes, before and after its compression.
pub async fn read(request: http::Request<Body>, most: usize) -> Result<Bytes, Status> {
    let compression = Compression::of_request(request.headers())?;
    let mut body = request.into_body();
    let mut framed = next_data(&mut body).await?.ok_or_else(|| broken("has no message"))?;
    if missing_bytes(&framed, most)? > 0 {
        let mut joined = framed.to_vec();
        drop(framed);
        while let missing @ 1.. = missing_bytes(&joined, most)? {
            joined.reserve_exact(missing);
            joined.extend_from_slice(&next_data(&mut body).await?.ok_or_else(|| broken("is cut short"))?);
        }
        framed = joined.into();
    }
    if next_data(&mut body).await?.is_some() {
        return Err(broken(MORE_THAN_ONE));
    }
    match (framed[0], compression) {
        (0, _) => Ok(framed.split_off(PREFIX_BYTES)),
        (1, Some(compression)) => decompressed(&framed[PREFIX_BYTES..], compression, most),
        (1, None) => Err(broken("is compressed, but has no grpc-encoding")),
        _ => Err(broken("does not begin as a gRPC message does")),
    }
}

const MORE_THAN_ONE: &str = "has more than one message";

/// The gRPC protocol asks for INTERNAL when its framing is violated.
fn broken(problem: &str) -> Status {
    Status::internal(format!("the request {problem}"))
}

/// It is never empty.
async fn next_data(body: &mut Body) -> Result<Option<Bytes>, Status> {
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.into_data().ok().filter(|data| !data.is_empty()) {
            return Ok(Some(data));
        }
    }
    Ok(None)
}

/// How many more bytes the message that begins with `start` has at least.
fn missing_bytes(start: &[u8], most: usize) -> Result<usize, Status> {
    let Some((&[_, len @ ..], received)) = start.split_first_chunk::<PREFIX_BYTES>() else {
        return Ok(PREFIX_BYTES - start.len());
    };
    let len = u32::from_be_bytes(len) as usize;
    if len > most {
        return Err(Status::out_of_range(format!(
            "the request is too large: {len} bytes, and the limit is {most}"
        )));
    }
    len.checked_sub(received.len()).ok_or_else(|| broken(MORE_THAN_ONE))
}

fn decompressed(compressed: &[u8], compression: Compression, most: usize) -> Result<Bytes, Status> {
    let message = compression.decompress(compressed, most + 1);
    let message =
        message.map_err(|error| broken(&format!("is not valid {}: {error}", compression.name())))?;
    if message.len() > most {
        let problem = format!("once decompressed, the request passes the size limit of {most} bytes");
        return Err(Status::resource_exhausted(problem));
    }
    Ok(message.into())
}

fn framed(message: Vec<u8>, compression: Option<Compression>) -> Result<Frame<Bytes>, Status> {
    let message = compression.map(|one| one.compress(&message)).transpose()?.unwrap_or(message);
    let len = u32::try_from(message.len()).map_err(|_| Status::out_of_range("the reply is too large"))?;
    Ok(Frame::data([&[u8::from(compression.is_some())][..], &len.to_be_bytes(), &message].concat().into()))
}

fn trailers(failure: Option<Status>) -> Result<Frame<Bytes>, Status> {
    let mut trailers = HeaderMap::new();
    match failure {
        Some(status) => status.add_header(&mut trailers)?,
        None => _ = trailers.insert(Status::GRPC_STATUS, HeaderValue::from_static("0")),
    }
    Ok(Frame::trailers(trailers))
}

fn response(
    frames: impl Stream<Item = Result<Frame<Bytes>, Status>> + Send + 'static,
) -> http::Response<Body> {
    let mut response = http::Response::new(Body::new(StreamBody::new(frames)));
    response.headers_mut().insert(http::header::CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    response
}

/// The response that has one message.
pub fn reply(message: Vec<u8>, compression: Option<Compression>) -> Result<http::Response<Body>, Status> {
    let mut response = response(stream::iter([Ok(framed(message, compression)?), trailers(None)]));
    if let Some(compression) = compression {
        response.headers_mut().insert(ENCODING, HeaderValue::from_static(compression.name()));
    }
    Ok(response)
}

/// The response that has `messages`, up to the first that fails.
pub fn replies(
    messages: impl Stream<Item = Result<Vec<u8>, Status>> + Send + Unpin + 'static,
) -> http::Response<Body> {
    response(stream::unfold(Some(messages), async |messages| {
        let mut messages = messages?;
        Some(match messages.next().await.transpose() {
            Ok(Some(message)) => (framed(message, None), Some(messages)),
            Ok(None) => (trailers(None), None),
            Err(status) => (trailers(Some(status)), None),
        })
    }))
}

#[cfg(test)]
mod tests {
    use tonic::Code;

    use super::*;

    async fn read_pieces(encoding: &str, pieces: &[&[u8]]) -> Result<Bytes, Status> {
        let frames = pieces.iter().map(|piece| Ok::<_, Status>(Frame::data(Bytes::copy_from_slice(piece))));
        let body = Body::new(StreamBody::new(stream::iter(Vec::from_iter(frames))));
        read(http::Request::builder().header(ENCODING, encoding).body(body).unwrap(), 100).await
    }

    fn bytes_of(message: &[u8], compression: Option<Compression>) -> Bytes {
        framed(message.to_vec(), compression).unwrap().into_data().unwrap()
    }

    #[tokio::test]
    async fn a_message_reads_the_same_wherever_its_frames_end() {
        for (encoding, compression) in [
            ("identity", None),
            ("gzip", None),
            ("gzip", Some(Compression::Gzip)),
            ("zstd", Some(Compression::Zstd)),
        ] {
            for message in [&[][..], b"ann", &[7; 100]] {
                let sent = bytes_of(message, compression);
                for end in 0..=sent.len() {
                    let (start, rest) = sent.split_at(end);
                    assert_eq!(read_pieces(encoding, &[start, b"", rest, b""]).await.unwrap(), message);
                }
                assert_eq!(read_pieces(encoding, &Vec::from_iter(sent.chunks(1))).await.unwrap(), message);
            }
        }
    }

    #[tokio::test]
    async fn a_request_that_is_not_one_whole_message_within_the_limit_is_refused() {
        let (ann, zipped) = (bytes_of(b"ann", None), bytes_of(b"ann", Some(Compression::Gzip)));
        for (encoding, pieces, code, cause) in [
            ("identity", &[][..], Code::Internal, "no message"),
            ("identity", &[&ann[..3]], Code::Internal, "cut short"),
            ("identity", &[&ann[..7]], Code::Internal, "cut short"),
            ("identity", &[&ann, &ann], Code::Internal, "more than one"),
            ("identity", &[&ann.repeat(2)], Code::Internal, "more than one"),
            ("identity", &[&[2, 0, 0, 0, 0]], Code::Internal, "does not begin"),
            ("identity", &[&[0, 0, 0, 0, 101]], Code::OutOfRange, "101 bytes, and the limit is 100"),
            ("identity", &[&zipped], Code::Internal, "no grpc-encoding"),
            ("zstd", &[&zipped], Code::Internal, "not valid zstd"),
            ("snappy", &[&ann], Code::Unimplemented, "\"snappy\""),
            (
                "gzip",
                &[&bytes_of(&[0; 101], Some(Compression::Gzip))],
                Code::ResourceExhausted,
                "limit of 100",
            ),
        ] {
            let status = read_pieces(encoding, pieces).await.unwrap_err();
            assert!(status.code() == code && status.message().contains(cause), "{cause}: {status:?}");
        }
    }

    #[tokio::test]
    async fn a_stream_of_replies_ends_at_its_first_failure() {
        let messages = [Ok(b"ann".to_vec()), Err(Status::data_loss("gone")), Ok(b"bo".to_vec())];
        let body = replies(stream::iter(messages)).into_body().collect().await.unwrap();
        let status = Status::from_header_map(body.trailers().unwrap()).unwrap();
        assert_eq!((status.code(), status.message()), (Code::DataLoss, "gone"));
        assert_eq!(body.to_bytes(), b"\0\0\0\0\x03ann"[..]);
    }
}
