//! What earlier releases stored opens whole. `tests/fixtures/README.md` says what the files hold.

use std::process::Command;

use super::*;
use crate::engine::backup::{Reader, restore};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// Some seconds after the fixture was made.
const THEN: Time = Time(1_798_230_336_000_000);

async fn holds_everything(directory: tempfile::TempDir) {
    let config = crate::cli::parse_config(include_str!("../../../examples/unseen.toml")).unwrap();
    let rig = Rig::open(directory, config.all().to_vec(), 16 << 20, Clock::stopped_at(THEN)).await;
    assert_eq!(rig.unseen("ann", "", &posts(0..5_010)).await, 0);
    assert_eq!(rig.unseen("ann", "", &posts(5_010..5_020)).await, 10);
    assert_eq!(rig.unseen("ann", "served", &posts(0..7_010)).await, 10);
    for (user, impressions) in [("ann", 3), ("guest", 1)] {
        assert_eq!(
            rig.engine.check(user, &["shown"], &posts([1])).await.unwrap()[0].sighting.impressions,
            impressions
        );
    }
    let query = Query { candidates: posts([1, 2, 3]), limit: 2, ..Query::default() };
    assert_eq!(rig.engine.take("pager", &[], query, "served", "page-1").await.unwrap().unseen, [0, 1]);
    assert_eq!(rig.mark("leaver", "", &posts([1]), Some(THEN.minus(HOUR))).await, Outcome::Erased);
    assert_eq!(
        rig.engine.costly_lists().of("default"),
        [crate::bloom::CostlyPost { post: posts([9])[0], cost: 2.5 }]
    );
    assert_eq!(rig.sweep().await.users, 4);
}

#[tokio::test]
async fn a_data_directory_of_format_1_opens_whole() {
    for name in ["data", "crashed"] {
        let (from, directory) = (format!("{FORMAT_1}/{name}/."), tempfile::tempdir().unwrap());
        assert!(Command::new("cp").args(["-R", &from]).arg(directory.path()).status().unwrap().success());
        holds_everything(directory).await;
    }
}

#[tokio::test]
async fn a_backup_of_format_1_restores_whole() {
    let directory = tempfile::tempdir().unwrap();
    let store = open_store(directory.path());
    let backup = std::fs::File::open(format!("{FORMAT_1}/backup")).unwrap();
    restore(&*store, Reader::new(backup).unwrap(), THEN).await.unwrap();
    store.close().await.unwrap();
    drop(store);
    holds_everything(directory).await;
}
