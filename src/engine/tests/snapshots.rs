//! The test vectors of `docs/snapshots.md`, and the Rust client's reader.

use fastrand::Rng;
use prost::Message;
use serde_json::Value;
use unseen_client::{Catalog, Snapshot};

use super::*;
use crate::bloom::{BloomFilter, Salt, impression};

fn vectors(kind: &str) -> Vec<Value> {
    let all: Value =
        serde_json::from_str(include_str!("../../../tests/fixtures/snapshot-vectors.json")).unwrap();
    let items = all[kind].as_array().unwrap().clone();
    assert!(items.len() > 5);
    items
}

fn number(digits: &Value) -> u64 {
    u64::from_str_radix(digits.as_str().unwrap(), 16).unwrap()
}

fn bytes(vector: &Value) -> Vec<u8> {
    hex::decode(vector["snapshot"].as_str().unwrap()).unwrap()
}

fn numbers(list: &Value) -> Vec<usize> {
    serde_json::from_value(list.clone()).unwrap()
}

#[test]
fn keys_and_bloom_bits_are_those_of_the_vectors() {
    for vector in vectors("hashes") {
        let post = PostHash::of(vector["id"].as_str().unwrap().as_bytes());
        assert_eq!([1, 2, 3].map(|n| impression(post, n).0), [0, 1, 2].map(|n| number(&vector["keys"][n])));
    }
    for vector in vectors("bits") {
        let [seed, blocks, block] =
            ["seed", "blocks", "block"].map(|key| vector[key].as_u64().unwrap() as usize);
        let mut bits = vec![0; 64 * blocks];
        for (lane, bit) in numbers(&vector["bits"]).into_iter().enumerate() {
            bits[64 * block + 4 * lane + bit / 8] = 1 << (bit % 8);
        }
        let filter = BloomFilter::from_parts(Salt(number(&vector["salt"])), seed as u16, 1, 0.0, &bits);
        assert!(filter.unwrap().contains(PostHash(number(&vector["key"]))), "{vector}");
    }
}

#[test]
fn the_client_reads_and_refuses_what_the_vectors_say() {
    for vector in vectors("snapshots") {
        let ids: Vec<_> = (0..vector["posts"].as_u64().unwrap()).map(|n| format!("p{n}")).collect();
        let saved = Snapshot::from_bytes(&bytes(&vector)).unwrap().to_bytes();
        let snapshot = Snapshot::from_bytes(&saved).unwrap();
        let mask = snapshot.hidden(&ids.iter().collect());
        assert_eq!(Vec::from_iter((0..ids.len()).filter(|&row| mask[row])), numbers(&vector["hidden"]));
        assert!(ids.iter().map(|id| snapshot.hides(id)).eq(mask), "{}", vector["name"]);
        assert!((0..saved.len()).all(|len| Snapshot::from_bytes(&saved[..len]).is_err()), "a cut was read");
    }
    for vector in vectors("malformed") {
        assert!(Snapshot::from_bytes(&bytes(&vector)).is_err(), "{}", vector["name"]);
    }
}

#[test]
fn garbled_snapshots_are_refused_or_read_as_prost_reads_them() {
    let (sound, mut rng, mut read) = (vectors("snapshots"), Rng::with_seed(1), 0);
    let catalog: Catalog = (0..40).map(|n| format!("p{n}")).collect();
    for vector in sound.iter().cycle().take(5_000) {
        let mut bytes = bytes(vector);
        let at = rng.usize(..bytes.len().min([60, usize::MAX][rng.clone().usize(..2)]));
        bytes[at] = rng.u8(..);
        if let Ok(snapshot) = Snapshot::from_bytes(&bytes) {
            let by_prost = crate::proto::Snapshot::decode(&bytes[..]).unwrap().encode_to_vec();
            assert_eq!(snapshot.hidden(&catalog), Snapshot::from_bytes(&by_prost).unwrap().hidden(&catalog));
            read += 1;
        }
    }
    assert!((500..4_500).contains(&read), "{read} were read");
}

#[tokio::test]
async fn the_reference_users_snapshot_is_under_12_kb() {
    let rig = Rig::new(month()).await;
    for call in 0..300 {
        rig.wait(30 * DAY / 300);
        rig.mark("ann", "", &posts(10 * call..10 * call + 10), None).await;
        rig.sweep().await;
    }
    let snapshot = rig.snapshot(Filter { user: "ann", ..Filter::default() }).await;
    assert_eq!(snapshot.namespaces()[0].mark_count(), 3_000);
    assert!(snapshot.to_bytes().len() < 12_000, "{}", snapshot.to_bytes().len());
}
