//! No answered mark is lost to `kill -9` or a power cut. `ROUNDS` sets how many.

use std::process::Command;

use crate::disk::Mount;
use crate::support::*;

/// Sweeps often and caches little, so that crashes meet seals and reads from disk too.
const FLAGS: [&str; 6] = ["--config", EXAMPLE_CONFIG, "--sweep-interval", "200ms", "--cache-size", "32MiB"];

/// The largest user allowed, in the largest form: an exact list.
fn whale() -> Vec<String> {
    numbered(0..1_000_000)
}

async fn start_with_whale(data_dir: &str) -> Server {
    let scratch = Scratch::new();
    let config = "[namespaces.dismissed]\nwindow = '365d'\nexact = true";
    let mut loader = Server::on(data_dir, &["--config", &scratch.write("exact.toml", config)]);
    loader.client().mark("whale", "dismissed", &whale()).await;
    loader.kill();
    Server::on(data_dir, &FLAGS)
}

async fn load_and_kill(server: &mut Server, load: &mut Load, round: u64) {
    load.start(&[server.client()]);
    // Rewriting 8 MB at a time, so that some crashes land inside such a write.
    let client = server.client();
    let copying = tokio::spawn(async move {
        for _ in 0..100 {
            _ = client.merge("whale", "calf").await;
            _ = client.rpc().forget_user(ForgetUserRequest { user_id: "calf".into() }).await;
            _ = client.merge("whale", &format!("calf-{}", round % 4)).await;
        }
    });
    load.progress(fastrand::Rng::with_seed(round).u64(20..400)).await;
    server.kill();
    copying.abort();
    load.stop().await;
}

async fn nothing_is_lost(server: &Server, load: &Load, data_dir: &str) -> usize {
    assert!(server.client().unseen("whale", "dismissed", &whale()).await.is_empty());
    for calf in 0..4 {
        let described = server.client().describe(&format!("calf-{calf}")).await.unwrap();
        assert!(
            described.namespaces.iter().all(|namespace| namespace.mark_count == 1_000_000),
            "half a merge"
        );
    }
    assert_eq!(std::fs::read_dir(format!("{data_dir}/blobs")).unwrap().count(), 0, "sled never syncs a blob");
    load.answered().all_in(&server.client()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn kill_9_loses_no_answered_mark() {
    let (scratch, mut load) = (Scratch::new(), Load::default());
    let data_dir = scratch.path("data");
    let mut server = start_with_whale(&data_dir).await;
    for round in 1..=rounds(3) {
        load_and_kill(&mut server, &mut load, round).await;
        server = Server::on(&data_dir, &FLAGS);
        println!(
            "round {round}: all {} answered marks are there",
            nothing_is_lost(&server, &load, &data_dir).await
        );
    }
}

/// The file behind a loop device has what reached the disk, and nothing of what
/// the file system above it still held in memory. A copy of it is the disk after a power cut.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root, loop devices and mkfs.ext4"]
async fn a_power_cut_loses_no_answered_mark() {
    let (scratch, mut load) = (Scratch::new(), Load::default());
    let image = |round: u64| scratch.path(&format!("disk-{round}.img"));
    std::fs::File::create(image(0)).unwrap().set_len(2 << 30).unwrap();
    Command::new("mkfs.ext4")
        .args(["-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", &image(0)])
        .succeeds();
    // The journal is committed only when someone asks, so the image holds still while it is copied.
    let mount = |round| Mount::new(&["-o", "loop,commit=3600", &image(round)]);
    let mut disk = mount(0);
    let mut server = start_with_whale(&disk.path("data")).await;
    for round in 1..=rounds(2) {
        load_and_kill(&mut server, &mut load, round).await;
        Command::new("cp").args(["--sparse=always", &image(round - 1), &image(round)]).succeeds();
        disk = mount(round);
        std::fs::remove_file(image(round - 1)).unwrap();
        server = Server::on(&disk.path("data"), &FLAGS);
        println!(
            "round {round}: all {} answered marks are there",
            nothing_is_lost(&server, &load, &disk.path("data")).await
        );
    }
    drop(server);
}
