//! Too many calls, calls that are too large, and connections that linger.

use std::io::{Read, Write};
use std::process::Command;

use futures_util::future::join_all;
use futures_util::stream;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tonic::Status;
use tonic::codec::CompressionEncoding;
use tonic::transport::Channel;
use tower::ServiceExt;

use crate::support::*;

const FILTER: &str = "/unseen.v1.SeenFilter/Filter";

/// A Filter whose headers are sent at once, and whose message only when told.
pub fn stalled_filter(server: &Server) -> (oneshot::Sender<()>, JoinHandle<Result<FilterResponse, Status>>) {
    let (finish, finished) = oneshot::channel();
    let mut grpc = tonic::client::Grpc::new(server.channel());
    let message = stream::once(async {
        _ = finished.await;
        filter("ann", "", &ids("p1"))
    });
    let call = async move {
        grpc.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::default();
        grpc.client_streaming(tonic::Request::new(message), FILTER.parse().unwrap(), codec)
            .await
            .map(|r| r.into_inner())
    };
    (finish, tokio::spawn(call))
}

#[tokio::test]
async fn a_full_server_sheds_calls_answers_health_and_recovers() {
    let server = Server::fresh(&["--max-in-flight", "1", "--timeout", "1h"]);
    let client = server.client();
    let (finish, stalled) = stalled_filter(&server);
    pause(300).await;
    // Enough on one connection to trip HTTP/2's guards against floods of resets.
    for _ in 0..15 {
        let calls = (0..200).map(|_| client.filter(filter("ann", "", &numbered(0..2_000))));
        join_all(calls)
            .await
            .into_iter()
            .for_each(|reply| refused(reply, Code::Unavailable, "too many calls"));
    }
    let snapshot = GetSnapshotRequest { user_id: "ann".into(), ..Default::default() };
    refused(client.rpc().get_snapshot(snapshot).await, Code::Unavailable, "too many calls");
    assert!(server.is_healthy().await);
    finish.send(()).unwrap();
    stalled.await.unwrap().unwrap();
    client.mark("ann", "", &ids("p1")).await;
}

#[tokio::test]
async fn a_stalled_call_is_ended_by_the_servers_timeout() {
    let server = Server::fresh(&["--timeout", "200ms"]);
    let (_never, stalled) = stalled_filter(&server);
    refused(stalled.await.unwrap(), Code::DeadlineExceeded, "--timeout");
}

/// Sends `message` as it is, and gives the status.
async fn send_raw(server: &Server, path: &str, encoding: &str, message: &bytes::Bytes) -> Status {
    let header = [&[u8::from(encoding != "identity")][..], &(message.len() as u32).to_be_bytes()].concat();
    let frames = [header.into(), message.clone()]
        .map(|data: bytes::Bytes| Ok::<_, Status>(hyper::body::Frame::data(data)));
    let request = http::Request::post(path)
        .header("content-type", "application/grpc")
        .header("grpc-encoding", encoding);
    let body = tonic::body::Body::new(http_body_util::StreamBody::new(stream::iter(frames)));
    Status::from_header_map(server.channel().oneshot(request.body(body).unwrap()).await.unwrap().headers())
        .unwrap()
}

/// 1 GiB of zeros: one flushed MiB 1,024 times, then an empty last block.
fn gzip_bomb() -> Vec<u8> {
    let (zeros, mut block) = (vec![0; 1 << 20], Vec::with_capacity(1 << 16));
    let mut deflate = flate2::Compress::new(flate2::Compression::best(), false);
    deflate.compress_vec(&zeros, &mut block, flate2::FlushCompress::Full).unwrap();
    let (mut one, mut all) = (flate2::Crc::new(), flate2::Crc::new());
    one.update(&zeros);
    (0..1_024).for_each(|_| all.combine(&one));
    let header = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    [&header[..], &block.repeat(1_024), &[3, 0], &all.sum().to_le_bytes(), &all.amount().to_le_bytes()]
        .concat()
}

#[tokio::test(flavor = "multi_thread")]
async fn floods_of_empty_ids_and_decompression_bombs_are_refused_under_a_memory_cap() {
    let scratch = Scratch::new();
    let mut capped = without_settings(Command::new("sh"));
    // 768 MiB. As strings, the empty ids alone would take 3 GiB.
    capped.args(["-c", "ulimit -d 786432 && exec \"$0\" serve --data-dir \"$1\" --timeout 1m"]);
    capped.args([env!("CARGO_BIN_EXE_unseen"), &scratch.path("data")]).env("TOKIO_WORKER_THREADS", "2");
    let server = Server::start(capped).unwrap();

    let zstd_bomb = zstd::encode_all(std::io::repeat(0).take(1 << 30), 1).unwrap();
    for (encoding, message, code, cause) in [
        ("identity", [0x12, 0].repeat(2 << 20), Code::InvalidArgument, "post_ids[50000]"),
        ("gzip", gzip_bomb(), Code::ResourceExhausted, "size limit"),
        ("zstd", zstd_bomb, Code::ResourceExhausted, "size limit"),
    ] {
        let message = message.into();
        for status in join_all((0..64).map(|_| send_raw(&server, FILTER, encoding, &message))).await {
            refused(Err::<(), _>(status), code, cause);
        }
    }
    server.client().mark("ann", "", &ids("p1")).await;
}

#[tokio::test]
async fn only_admins_restore_takes_a_request_of_over_4_mib() {
    let (server, message) = (Server::fresh(&[]), vec![0; 5 << 20].into());
    for (path, code) in [
        ("/unseen.v1.Admin/Restore", Code::InvalidArgument),
        ("/unseen.v1.Admin/GetTraffic", Code::OutOfRange),
        ("/unseen.v1.SeenFilter/Restore", Code::OutOfRange),
    ] {
        assert_eq!(send_raw(&server, path, "identity", &message).await.code(), code, "{path}");
    }
}

#[tokio::test]
async fn only_a_caller_that_compresses_gets_a_compressed_reply() {
    let server = Server::fresh(&[]);
    for (encoding, name) in [(CompressionEncoding::Gzip, "gzip"), (CompressionEncoding::Zstd, "zstd")] {
        let accepting = server.client().rpc().accept_compressed(encoding);
        for (mut client, expected) in
            [(accepting.clone(), None), (accepting.send_compressed(encoding), Some(name))]
        {
            let reply = client.filter(filter("ann", "", &numbered(0..500))).await.unwrap();
            assert_eq!(reply.metadata().get("grpc-encoding").map(|value| value.to_str().unwrap()), expected);
            assert_eq!(reply.into_inner().post_ids, numbered(0..500));
        }
    }
}

#[test]
fn idle_and_old_connections_are_told_to_go_and_closed() {
    const SETTINGS: u8 = 4;
    const GOAWAY: u8 = 7;
    for flag in ["--idle-timeout", "--max-connection-age"] {
        let server = Server::fresh(&[flag, "200ms", "--max-streams", "77"]);
        let mut socket = std::net::TcpStream::connect(&server.address).unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        socket.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").unwrap();
        let mut received = Vec::new();
        socket.read_to_end(&mut received).unwrap();

        let (mut frames, mut rest) = (Vec::new(), &received[..]);
        while let [_, high, low, kind, _, _, _, _, _, after @ ..] = rest {
            let (payload, after) = after.split_at(u16::from_be_bytes([*high, *low]).into());
            frames.push((*kind, payload));
            rest = after;
        }
        assert!(
            frames[0].0 == SETTINGS && frames[0].1.chunks(6).any(|setting| setting == [0, 3, 0, 0, 0, 77])
        );
        assert!(frames.iter().any(|(kind, _)| *kind == GOAWAY), "{flag}");
    }
}

#[tokio::test]
async fn a_connection_past_the_limit_waits_for_room() {
    let server = Server::fresh(&["--max-connections", "1"]);
    let first = std::net::TcpStream::connect(&server.address).unwrap();
    let client = server.client();
    let waiting = tokio::spawn(async move { client.mark("ann", "", &ids("p1")).await });
    pause(300).await;
    assert!(!waiting.is_finished());
    drop(first);
    waiting.await.unwrap();
}

/// A Filter whose reply of a megabyte is read only when the stream is.
pub async fn unread_filter(channel: Channel) -> Result<tonic::Streaming<FilterResponse>, Status> {
    let (mut grpc, codec) = (tonic::client::Grpc::new(channel), tonic_prost::ProstCodec::default());
    let posts: Vec<_> = (0..5_000).map(|n| format!("{n:0200}")).collect();
    grpc.ready().await.unwrap();
    let request = tonic::Request::new(filter("ann", "", &posts));
    grpc.server_streaming(request, FILTER.parse().unwrap(), codec).await.map(tonic::Response::into_inner)
}

#[tokio::test]
async fn a_caller_that_reads_no_replies_is_refused_and_no_other_is() {
    let server = Server::fresh(&[]);
    let (channel, mut unread) = (server.narrow_channel(), Vec::new());
    let refusal = loop {
        match unread_filter(channel.clone()).await {
            Ok(reply) if unread.len() < 40 => unread.push(reply),
            other => break other,
        }
    };
    refused(refusal, Code::Unavailable, "waiting to be read");
    let other = server.narrow_channel();
    for _ in 0..10 {
        unread.push(unread_filter(other.clone()).await.unwrap());
    }
    for mut reply in unread {
        assert_eq!(reply.message().await.unwrap().unwrap().post_ids.len(), 5_000);
    }
    unread_filter(channel).await.unwrap();
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn idle_clients_leave_files_for_the_store_and_the_metrics() {
    let node = Node::valkey(&[]).await;
    let mut capped = without_settings(Command::new("sh"));
    capped.args(["-c", "ulimit -Sn 64 && ulimit -Hn 256 && exec \"$0\" serve --store \"$1\""]);
    capped.args([env!("CARGO_BIN_EXE_unseen"), &node.url()]);
    let server = Server::start(capped).unwrap();
    assert!(server.log().contains("--max-connections is 128"), "{}", server.log());
    let client = server.client();
    client.mark("ann", "", &ids("p1")).await;
    let _idle: Vec<_> = (0..400).map(|_| std::net::TcpStream::connect(&server.address).unwrap()).collect();
    pause(300).await;
    node.run::<()>(&["CLIENT", "KILL", "TYPE", "normal"]);
    client.mark("ann", "", &ids("p2")).await;
    assert_eq!(server.get("/healthz").0, 200);
}
