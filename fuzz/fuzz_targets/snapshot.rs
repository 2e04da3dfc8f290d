//! The Rust client's reader of snapshots, and its two probes against each other.

#![no_main]

use unseen_client::Snapshot;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(snapshot) = Snapshot::from_bytes(data) {
        let saved = Snapshot::from_bytes(&snapshot.to_bytes()).unwrap();
        assert!((0..40).map(|post| saved.hides(post)).eq(snapshot.hidden(&(0..40).collect())));
    }
});
