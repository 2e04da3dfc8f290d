//! Starting, sweeping and stopping.

use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::support::*;

#[test]
fn a_bad_flag_or_config_key_stops_the_start_and_is_named() {
    let scratch = Scratch::new();
    let typo = scratch.write("typo.toml", "[namespaces.default]\nwindow = '1d'\nslice = 4\n");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (flags, cause) in [
        (&["--window", "soon"][..], "--window"),
        (&["--slices", "0"], "--slices"),
        (&["--false-positive-rate", "0.2"], "--false-positive-rate"),
        (&["--cache-size", "256"], "--cache-size"),
        (&["--sweep-interval", "0s"], "--sweep-interval"),
        (&["--durability", "maybe"], "--durability"),
        (&["--wait-replicas", "1"], "--store"),
        (&["--listen", &taken], "--listen"),
        (&["--config", &typo], "unknown field `slice`"),
        (&["--config", &scratch.path("absent.toml")], "absent.toml"),
        (&["--config", EXAMPLE_CONFIG, "--window", "1d"], "--window"),
    ] {
        let mut serve = unseen();
        serve.args(["serve", "--data-dir", &scratch.path("data")]).env("UNSEEN_LISTEN", "127.0.0.1:0");
        serve.args(flags).fails_with(&[cause]);
        assert!(!std::fs::exists(scratch.path("data")).unwrap(), "{flags:?}");
    }
}

#[test]
fn every_serve_flag_has_a_variable() {
    let help = unseen().args(["serve", "--help"]).succeeds();
    let flags: Vec<_> =
        help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()).collect();
    assert!(flags.len() > 20);
    for flag in flags {
        assert!(help.contains(&format!("[env: UNSEEN_{}", flag.to_uppercase().replace('-', "_"))), "{flag}");
    }
}

#[tokio::test]
async fn a_config_without_a_default_namespace_has_none() {
    let scratch = Scratch::new();
    let config =
        scratch.write("saved.toml", "\u{feff}[namespaces.read]\r\nwindow = \"2h\"\r\nslices = 4\r\n");
    let server = Server::fresh(&["--config", &config]);
    refused(server.client().send(mark("ann", "", &ids("p1"))).await, Code::NotFound, "read");
    let listed = server.client().rpc().list_namespaces(ListNamespacesRequest {}).await.unwrap().into_inner();
    let [read] = &listed.namespaces[..] else { panic!("{listed:?}") };
    assert_eq!((&*read.name, read.window.unwrap().seconds, read.slices), ("read", 7_200, 4));
}

#[tokio::test]
async fn the_sweep_seals_an_idle_user_and_then_removes_the_record() {
    let server = Server::fresh(&["--window", "5s", "--sweep-interval", "100ms"]);
    let client = server.client();
    client.mark("ann", "", &numbered(0..200)).await;
    let is_sealed =
        async || client.describe("ann").await.unwrap().namespaces[0].slices[0].sealed_mark_count == 200;
    eventually("the slice is sealed", is_sealed).await;
    assert!(client.unseen("ann", "", &numbered(0..200)).await.is_empty());
    eventually("the record is gone", async || client.describe("ann").await.unwrap().stored_bytes == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_signal_drains_and_syncs_despite_a_health_watch() {
    for name in ["TERM", "INT"] {
        let scratch = Scratch::new();
        // With this timeout, a drain that waited for the watch would hang the test.
        let mut server = Server::on(
            &scratch.path("data"),
            &["--config", CONFIG, "--durability", "buffered", "--timeout", "1h"],
        );
        let request = HealthCheckRequest { service: "unseen.v1.SeenFilter".into() };
        let mut watch = HealthClient::new(server.channel()).watch(request).await.unwrap().into_inner();
        assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
        let _silent = std::net::TcpStream::connect(&server.address).unwrap();
        let mut load = Load::default();
        load.start(&[server.client()]);
        load.progress(100).await;

        signal(server.pid(), name);
        assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
        assert!(server.wait().success(), "{}", server.log());
        load.stop().await;
        load.answered().all_in(&Server::on(&scratch.path("data"), &["--config", CONFIG]).client()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_is_open_at_the_signal_is_answered() {
    let mut server = Server::fresh(&[]);
    let (finish, call) = crate::overload::stalled_filter(&server);
    pause(300).await;
    signal(server.pid(), "TERM");
    eventually("the drain begins", async || server.log().contains("draining")).await;
    // Longer than a connection without calls may linger.
    pause(1_600).await;
    finish.send(()).unwrap();
    assert_eq!(call.await.unwrap().unwrap().post_ids, ids("p1"));
    assert!(server.wait().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_reply_under_way_at_the_signal_arrives_whole() {
    let mut server = Server::fresh(&[]);
    let mut reply = crate::overload::unread_filter(server.narrow_channel()).await.unwrap();
    signal(server.pid(), "TERM");
    pause(2_000).await;
    assert_eq!(reply.message().await.unwrap().unwrap().post_ids.len(), 5_000);
    assert!(reply.message().await.unwrap().is_none() && server.wait().success());
}

#[tokio::test]
async fn during_the_shutdown_delay_it_is_alive_and_serves_but_is_not_ready() {
    let server = Server::fresh(&["--shutdown-delay", "1h"]);
    assert_eq!(server.get("/readyz").0, 200);
    signal(server.pid(), "TERM");
    eventually("it is not ready", async || server.get("/readyz").0 == 503).await;
    pause(1_200).await;
    assert!(
        !server.is_healthy().await && server.is_serving("liveness").await && server.get("/healthz").0 == 200
    );
    server.client().mark("ann", "", &ids("p1")).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn it_waits_for_a_store_that_is_down_at_its_start() {
    let mut node = Node::valkey(&["--requirepass", "right"]).await;
    node.kill();
    let [server, mut mistaken, mut stopped] = ["right", "wrong", "right"]
        .map(|password| Server::replica(&node.url().replace("://", &format!("://:{password}@")), &[]));
    server.until_logged("waiting for the store").await;
    assert!(
        server.log().contains("refused") && server.is_serving("liveness").await && !server.is_healthy().await
    );
    assert_eq!([server.get("/healthz").0, server.get("/readyz").0], [200, 503]);
    refused(server.client().describe("ann").await, Code::Unavailable, "not reached its store");
    stopped.stop();

    node.revive().await;
    eventually("it is ready", async || server.is_healthy().await).await;
    server.client().mark("ann", "", &ids("p1")).await;
    assert!(
        !mistaken.wait().success() && mistaken.log().contains("cannot use the store"),
        "{}",
        mistaken.log()
    );
}

#[tokio::test]
async fn any_address_of_ipv6_takes_ipv4_too() {
    let token = Scratch::new();
    let mut server = Server::fresh(&["--listen", "[::]:0", "--token-file", &token.write("token", "secret")]);
    server.address = format!("127.0.0.1:{}", server.address.rsplit(':').next().unwrap());
    assert!(server.is_healthy().await);
}
