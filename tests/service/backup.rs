//! Export and restore.

use std::process::Command;

use crate::support::*;

pub const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

pub fn export(server: &Server, file: &str) -> Command {
    let mut command = unseen();
    command.args(["export", "--server", &server.url(), file]);
    command
}

pub fn restore(file: &str, flags: &[&str]) -> Command {
    let mut command = unseen();
    command.args(["restore", file]).args(flags);
    command
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_made_under_load_holds_every_earlier_mark_and_erasure() {
    let (scratch, server, mut load) = (Scratch::new(), Server::fresh(&["--config", CONFIG]), Load::default());
    let erased = MarkSeenRequest { seen_at: ago(5), ..mark("leaver", "", &ids("p1")) };
    server.client().forget("leaver").await;
    server.client().mark("heavy", "", &numbered(0..200_000)).await;
    let unmark = UnmarkSeenRequest { user_id: "heavy".into(), post_ids: ids("post-7"), ..Default::default() };
    server.client().rpc().unmark_seen(unmark).await.unwrap();
    load.start(&[server.client()]);
    load.progress(500).await;
    let answered = load.answered();
    export(&server, &scratch.path("backup")).succeeds();
    load.stop().await;

    let into = ["--data-dir", &scratch.path("data")];
    restore(&scratch.path("backup"), &into).succeeds();
    restore(&scratch.path("backup"), &into).fails_with(&["already holds data"]);
    let restored = Server::with(&into);
    assert!(restored.log().contains("those that the store was last served under"), "{}", restored.log());
    answered.all_in(&restored.client()).await;
    assert_eq!(restored.client().unseen("heavy", "", &numbered(0..200_000)).await, ids("post-7"));
    assert_eq!(restored.client().send(erased).await.unwrap(), Outcome::Erased);
}

#[test]
fn a_bad_backup_is_refused_before_anything_is_written() {
    let scratch = Scratch::new();
    let sound = std::fs::read(format!("{FIXTURE}/backup")).unwrap();
    let changed = |at: usize, byte: u8| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    for (content, cause) in [
        (sound[..sound.len() - 1].to_vec(), "cut off"),
        (Vec::new(), "cut off"),
        (changed(900, !sound[900]), "damaged"),
        (changed(14, 4), "newer version"),
        (b"user,post,time\n1,2,3\n".to_vec(), "not an unseen backup"),
    ] {
        restore(&scratch.write("bad", content), &["--data-dir", &scratch.path("data")]).fails_with(&[cause]);
        assert!(!std::fs::exists(scratch.path("data")).unwrap());
    }
}

#[test]
fn a_failed_export_leaves_the_last_backup_alone() {
    let (scratch, mut server) = (Scratch::new(), Server::fresh(&[]));
    let file = scratch.write("backup", "yesterday's");
    server.kill();
    export(&server, &file).fails_with(&["cannot connect"]);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "yesterday's");
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_stopped_directory_is_exported_with_its_journal_and_a_running_one_is_not() {
    let scratch = Scratch::new();
    let (data_dir, file) = (scratch.path("data"), scratch.path("backup"));
    let offline = |data_dir: &str, file: &str| {
        let mut command = unseen();
        command.args(["export", "--data-dir", data_dir, file]);
        command
    };
    let mut server = Server::on(&data_dir, &[]);
    server.client().mark("ann", "", &ids("p1")).await;
    offline(&data_dir, &file).fails_with(&["in use by another process"]);
    server.kill();
    offline(&data_dir, &scratch.path("data/backup")).fails_with(&["outside the data directory"]);
    offline(&scratch.path("absent"), &file).fails_with(&["cannot find", "absent"]);
    assert!(offline(&data_dir, &file).succeeds().contains("exported 1 record "));
    std::fs::remove_file(scratch.path("data/db")).unwrap();
    offline(&data_dir, &scratch.path("rest")).fails_with(&["in doubt", "others may be gone"]);
    for name in ["data", "crashed"] {
        assert!(offline(&format!("{FIXTURE}/{name}"), &file).succeeds().contains("exported 5 records"));
    }
}

#[tokio::test]
async fn the_next_export_removes_the_draft_of_a_killed_one_but_not_of_a_running_one() {
    let (scratch, server, frozen) = (Scratch::new(), Server::fresh(&[]), Server::fresh(&[]));
    let entries = || std::fs::read_dir(scratch.path("")).unwrap().count();
    signal(frozen.pid(), "STOP");
    let mut stuck = export(&frozen, &scratch.path("backup")).spawn().unwrap();
    eventually("it has a draft", async || entries() == 1).await;
    export(&server, &scratch.path("backup")).succeeds();
    assert_eq!(entries(), 2);
    stuck.kill().unwrap();
    stuck.wait().unwrap();
    export(&server, &scratch.path("backup")).succeeds();
    assert_eq!(entries(), 1);
}

#[tokio::test]
async fn a_slow_export_outlives_the_age_of_its_connection() {
    let server = Server::fresh(&["--config", CONFIG, "--max-connection-age", "300ms"]);
    server.client().mark("heavy", "served", &numbered(0..50_000)).await;
    let mut admin = admin_client::AdminClient::new(server.narrow_channel());
    let (mut pieces, mut bytes) =
        (admin.export(ExportRequest::default()).await.unwrap().into_inner(), Vec::new());
    pause(2_500).await;
    while let Some(piece) = pieces.message().await.unwrap() {
        bytes.extend(piece.data);
    }
    let scratch = Scratch::new();
    assert!(
        restore(&scratch.write("backup", bytes), &["--data-dir", &scratch.path("data")])
            .succeeds()
            .contains("restored 1 record into")
    );
}

#[test]
fn a_restore_makes_no_directory_for_someone_who_has_named_a_server() {
    let (scratch, file) =
        (Scratch::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-3/backup"));
    let mut command = restore(file, &[]);
    command.current_dir(scratch.path("")).env("UNSEEN_SERVER", "127.0.0.1:1").fails_with(&["--server URL"]);
    assert!(!std::fs::exists(scratch.path("unseen-data")).unwrap());
    assert!(command.env_remove("UNSEEN_SERVER").succeeds().contains("into \"./unseen-data\""));
}

#[tokio::test]
async fn a_backup_in_parts_can_be_resumed_and_is_restored_only_whole() {
    let (scratch, server) = (Scratch::new(), Server::fresh(&[]));
    for user in 0..100 {
        server.client().mark(&user.to_string(), "", &ids("p1")).await;
    }
    let (folder, data_dir) = (scratch.path("parts"), scratch.path("data"));
    let part = |number: u32| format!("{folder}/part-00{number}-of-004.backup");
    let in_parts = |flags: &[&str]| {
        let mut command = export(&server, &folder);
        command.args(["--parts", "4"]).args(flags);
        command
    };
    let restore_all = || restore(&folder, &["--data-dir", &data_dir]);

    in_parts(&["--part", "1,4"]).succeeds();
    in_parts(&["--part", "5"]).fails_with(&["from 1 to 4"]);
    restore_all().fails_with(&["these are missing: 2, 3"]);
    restore(&part(1), &["--data-dir", &data_dir]).fails_with(&["one part of a backup"]);
    in_parts(&[]).fails_with(&["--resume"]);
    export(&server, &folder).args(["--parts", "3"]).fails_with(&["split differently"]);
    assert_eq!(in_parts(&["--resume"]).succeeds().lines().count(), 2);

    std::fs::copy(part(1), part(2)).unwrap();
    restore_all().fails_with(&["cannot read part 2", "it is part 1 of 4"]);
    let alone = scratch.write("alone", std::fs::read(part(1)).unwrap());
    restore(&alone, &["--data-dir", &data_dir]).fails_with(&["it is part 1 of 4"]);
    let other = Server::fresh(&[]);
    export(&other, &folder).args(["--parts", "4", "--resume"]).fails_with(&["another store"]);
    std::fs::write(part(3), "").unwrap();
    let (succeeded, _, notes) = in_parts(&["--resume"]).outcome();
    assert!(
        succeeded && notes.contains("part 2 is exported again") && notes.contains("part 3 is"),
        "{notes}"
    );
    in_parts(&["--resume"]).fails_with(&["nothing to resume"]);
    assert!(restore_all().succeeds().contains("restored 100 records"));
    let restored = Server::on(&data_dir, &[]);
    for user in 0..100 {
        assert!(restored.client().unseen(&user.to_string(), "", &ids("p1")).await.is_empty());
    }
}

#[tokio::test]
async fn parts_of_two_stores_are_no_backup() {
    let (scratch, servers) = (Scratch::new(), [Server::fresh(&[]), Server::fresh(&[])]);
    for (server, folder) in servers.iter().zip(["ours", "theirs"]) {
        export(server, &scratch.path(folder)).args(["--parts", "2"]).succeeds();
    }
    let [ours, theirs] =
        ["ours", "theirs"].map(|folder| scratch.path(&format!("{folder}/part-002-of-002.backup")));
    std::fs::copy(theirs, ours).unwrap();
    for into in [["--data-dir", &scratch.path("data")], ["--server", &servers[0].url()]] {
        restore(&scratch.path("ours"), &into).fails_with(&["different stores"]);
    }
}
