//! What earlier releases stored opens whole. `tests/fixtures/README.md` says what the files hold.

use std::path::Path;

use super::*;
use crate::bloom::CostlyPost;
use crate::engine::backup::{Reader, restore};
use crate::store::contract::servers::Node;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Each with its format.
const FOLDERS: [(&str, u8); 3] = [("format-1", 1), ("format-2", 2), ("format-2-ae107e4", 2)];

/// Some seconds after the marks in the fixtures.
const THEN: Time = Time(1_798_230_336_000_000);

async fn open(place: Place) -> Rig {
    Rig::open(place, example(), 16 << 20, Clock::stopped_at(THEN)).await
}

fn first_page(request_id: &str) -> Take<'_> {
    take("pager", &[], Query { candidates: posts([1, 2, 3]), limit: 2, ..Query::default() }, request_id)
}

async fn holds_everything(rig: &Rig, format: u8) {
    assert_eq!(rig.unseen("ann", "", &posts(0..5_010)).await, 0);
    assert_eq!(rig.unseen("ann", "", &posts(5_010..5_020)).await, 10);
    assert_eq!(rig.unseen("ann", "served", &posts(0..7_010)).await, 10);
    assert_eq!(
        (rig.impressions("ann", "shown", 1).await, rig.impressions("guest", "shown", 1).await),
        (3, 1)
    );
    for (namespace, hidden) in [("default", 5_010), ("served", 7_000), ("shown", 1)] {
        let filter = Filter { user: "ann", namespaces: &[namespace], ..Filter::default() };
        assert!(rig.snapshot_agrees(filter, 20_000).await >= hidden);
    }
    assert_eq!(rig.engine.take(first_page("page-1")).await.unwrap().unseen, [0, 1]);
    assert_eq!(rig.mark("leaver", "", &posts([1]), Some(THEN.minus(HOUR))).await, Outcome::Erased);
    assert_eq!(rig.engine.costly_lists().of("default"), [CostlyPost { post: posts([9])[0], cost: 2.5 }]);
    if format >= 2 {
        assert_eq!(rig.unseen("undoer", "", &posts(0..5_010)).await, 2);
        assert_eq!(rig.mark("undoer", "recent", &posts([1]), Some(THEN.minus(HOUR))).await, Outcome::Erased);
    }
    // The guest's count is known again, and is not added twice.
    rig.merge("guest", "ann").await;
    assert_eq!(rig.impressions("ann", "shown", 1).await, 3);
    assert_eq!(rig.engine.0.records.check(Part::WHOLE, Pace::Full).await, Ok(Default::default()));
}

/// As it was stored, and again once the sweep has written it anew.
async fn opens_whole(place: Place, format: u8) {
    let rig = open(place).await;
    holds_everything(&rig, format).await;
    assert_eq!(rig.sweep().await.users, 3 + u64::from(format));
    holds_everything(&rig.restart().await, format).await;
}

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for file in std::fs::read_dir(from).unwrap().map(Result::unwrap).filter(|file| file.path().is_file()) {
        std::fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

#[tokio::test]
async fn a_data_directory_of_each_format_opens_whole() {
    for ((folder, format), name) in FOLDERS.into_iter().flat_map(|one| [(one, "data"), (one, "crashed")]) {
        let directory = tempfile::tempdir().unwrap();
        copy(format!("{FIXTURES}/{folder}/{name}").as_ref(), directory.path());
        opens_whole(Place::Sled(directory.into()), format).await;
    }
}

#[tokio::test]
async fn a_backup_of_each_format_restores_whole() {
    for (folder, format) in FOLDERS {
        let (store, backup) =
            (MemoryStore::new(true), std::fs::read(format!("{FIXTURES}/{folder}/backup")).unwrap());
        restore(&*store, &[Part::WHOLE], |_, _| Reader::new(&backup[..]), THEN).await.unwrap();
        opens_whole(Place::Memory(store), format).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server and valkey-cli"]
async fn the_valkey_keys_of_each_format_open_whole() {
    for (folder, format) in FOLDERS {
        let node = Node::valkey(&[]).await;
        let commands = std::fs::File::open(format!("{FIXTURES}/{folder}/valkey")).unwrap();
        let mut pipe = std::process::Command::new("valkey-cli");
        assert!(
            pipe.args(["-p", &node.port.to_string(), "--pipe"])
                .stdin(commands)
                .output()
                .unwrap()
                .status
                .success()
        );
        opens_whole(Place::Server(node.url()), format).await;
        let keys: Vec<String> = node.run(&["KEYS", "unseen:????????????????????????????????"]);
        let has_cold =
            |key: &String| !key.ends_with("00000001") && node.run::<bool>(&["HEXISTS", key, "cold"]);
        assert!(keys.len() > 4 && !keys.iter().any(has_cold), "the sweep left a part of format 1 behind");
    }
}

/// Writes what the fixtures hold, where `WRITE_FIXTURES` is set and else to a place that is
/// thrown away. A new format's fixtures are made with it, once.
#[tokio::test]
#[ignore = "needs valkey-server and valkey-cli"]
async fn todays_format_opens_whole() {
    let (scratch, node) = (tempfile::tempdir().unwrap(), Node::valkey(&[]).await);
    let out = std::env::var_os("WRITE_FIXTURES").map_or(scratch.path().to_owned(), Into::into);
    for place in [Place::new_sled(), Place::Server(node.url())] {
        let rig = open(place.clone()).await;
        rig.clock.set(THEN.minus(MINUTE));
        for user in ["ann", "undoer"] {
            rig.mark(user, "", &posts(0..5_000), None).await;
            rig.mark(user, "", &posts(5_000..5_010), None).await;
        }
        rig.mark("ann", "served", &posts(0..7_000), None).await;
        rig.mark("guest", "shown", &posts([1]), None).await;
        rig.merge("guest", "ann").await;
        for ago in [HOUR, 2 * HOUR] {
            rig.mark("ann", "shown", &posts([1]), Some(THEN.minus(ago))).await;
        }
        rig.engine.take(first_page("page-1")).await.unwrap();
        rig.engine.forget("leaver").await.unwrap();
        rig.engine.clear("undoer", "recent", "clear-1").await.unwrap();
        rig.unmark("undoer", "", &posts([0, 5_000]), None).await;
        rig.engine.set_costly("", vec![CostlyPost { post: posts([9])[0], cost: 2.5 }]).await.unwrap();

        if let Place::Sled(directory) = &place {
            std::fs::write(out.join("backup"), super::backup::export(&rig.engine).await).unwrap();
            // Buffered writes reach the journal within this time.
            tokio::time::sleep(Duration::from_millis(500)).await;
            copy(directory.path(), &out.join("crashed"));
            rig.engine.close().await.unwrap();
            copy(directory.path(), &out.join("data"));
        } else {
            let keys: Vec<String> = node.run(&["KEYS", "*"]);
            let hset = |key: &String| {
                redis::cmd("HSET")
                    .arg(key)
                    .arg(node.run::<Vec<Vec<u8>>>(&["HGETALL", key]))
                    .get_packed_command()
            };
            std::fs::write(out.join("valkey"), keys.iter().flat_map(hset).collect::<Vec<_>>()).unwrap();
        }
        drop(rig);
        opens_whole(place, 2).await;
    }
}
