//! No answered mark is lost to `kill -9` or a power cut. `ROUNDS` sets how many.

use std::process::Command;

use crate::backup::FIXTURE;
use crate::disk::Mount;
use crate::support::*;

/// Sweeps often and caches little, so that crashes meet seals and reads from disk too.
const FLAGS: [&str; 6] = ["--config", CONFIG, "--sweep-interval", "200ms", "--cache-size", "32MiB"];

/// One mark short of the largest user allowed, in the largest form: an exact list.
fn whale() -> Vec<String> {
    numbered(0..999_999)
}

/// Those that the whale is merged into. Each has a mark of its own, so it cannot vanish unnoticed.
fn calves() -> impl Iterator<Item = String> {
    (0..4).map(|calf| format!("calf-{calf}"))
}

async fn start_with_whale(data_dir: &str) -> Server {
    let scratch = Scratch::new();
    let config = "[namespaces.dismissed]\nwindow = '365d'\nexact = true";
    let mut loader = Server::on(data_dir, &["--config", &scratch.write("exact.toml", config)]);
    loader.client().mark("whale", "dismissed", &whale()).await;
    for calf in calves() {
        loader.client().mark(&calf, "dismissed", &ids("own")).await;
    }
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
    for calf in calves() {
        let described = server.client().describe(&calf).await.unwrap();
        let marks: u32 = described.namespaces.iter().map(|namespace| namespace.mark_count).sum();
        assert!([1, 1_000_000].contains(&marks), "half a merge, or a user lost: {marks} marks");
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

/// An ext4 image. The file behind a loop device has what reached the disk, and nothing
/// that the file system still held in memory, so a copy is the disk after a power cut.
struct Disk {
    mount: Mount,
    image: Scratch,
}

impl Disk {
    fn new() -> Self {
        let image = Scratch::new();
        std::fs::File::create(image.path("disk")).unwrap().set_len(2 << 30).unwrap();
        let eager = "lazy_itable_init=0,lazy_journal_init=0";
        Command::new("mkfs.ext4").args(["-q", "-E", eager, &image.path("disk")]).succeeds();
        Self::mount(image)
    }

    /// The journal is committed only when someone asks, so the image holds still while it is copied.
    fn mount(image: Scratch) -> Self {
        Self { mount: Mount::new(&["-o", "loop,commit=3600", &image.path("disk")]), image }
    }

    fn after_a_power_cut(self) -> Self {
        let copy = Scratch::new();
        Command::new("cp").args(["--sparse=always", &self.image.path("disk"), &copy.path("disk")]).succeeds();
        Self::mount(copy)
    }

    fn data_dir(&self) -> String {
        self.mount.path("data")
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root, loop devices and mkfs.ext4"]
async fn a_power_cut_loses_no_answered_mark() {
    let (mut disk, mut load) = (Disk::new(), Load::default());
    let mut server = start_with_whale(&disk.data_dir()).await;
    for round in 1..=rounds(2) {
        load_and_kill(&mut server, &mut load, round).await;
        disk = disk.after_a_power_cut();
        server = Server::on(&disk.data_dir(), &FLAGS);
        println!(
            "round {round}: all {} answered marks are there",
            nothing_is_lost(&server, &load, &disk.data_dir()).await
        );
    }
}

/// The largest user leaves room behind in the files, and writes there can survive this
/// simulation without a sync. Writes that lengthen a file do not.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root, loop devices and mkfs.ext4"]
async fn a_power_cut_loses_no_answered_mark_while_the_files_grow() {
    for round in 1..=rounds(2) {
        let (disk, mut load) = (Disk::new(), Load::default());
        let mut server = Server::on(&disk.data_dir(), &["--config", CONFIG]);
        load.start(&[server.client()]);
        // Even rounds last until the journal has been written over, so that sled's sync counts too.
        pause(if round % 2 == 0 { 11_000 } else { 0 }).await;
        load.progress(100 * round).await;
        server.kill();
        load.stop().await;
        let disk = disk.after_a_power_cut();
        load.answered().all_in(&Server::on(&disk.data_dir(), &["--config", CONFIG]).client()).await;
    }
}

/// The first writes to a released directory move its records to today's format.
#[tokio::test(flavor = "multi_thread")]
async fn kill_9_soon_after_an_upgrade_loses_nothing() {
    for (round, name) in (1..=rounds(2)).zip(["data", "crashed"].into_iter().cycle()) {
        let (scratch, mut load) = (Scratch::new(), Load::default());
        let data_dir = scratch.path("data");
        Command::new("cp").args(["-r", &format!("{FIXTURE}/{name}"), &data_dir]).succeeds();
        let mut server = Server::on(&data_dir, &FLAGS);
        let before = server.client().check("ann", "", &numbered(0..5_010)).await.unwrap().len();
        load.start(&[server.client()]);
        server.client().mark("ann", "", &ids("new")).await;
        load.progress(20 * round).await;
        server.crash_and_restart();
        load.stop().await;
        load.answered().all_in(&server.client()).await;
        let posts = [numbered(0..5_010), ids("new")].concat();
        assert_eq!(server.client().check("ann", "", &posts).await.unwrap().len(), before + 1);
    }
}
