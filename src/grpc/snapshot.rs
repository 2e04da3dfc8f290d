//! A snapshot as a message. `docs/snapshots.md` is its specification.

use super::timestamp;
use crate::bloom::PostHash;
use crate::history::{PartKeys, SnapshotNamespace, SnapshotPart, Time};
use crate::proto;

const SCHEME: u32 = 1;

pub fn snapshot(namespaces: Vec<SnapshotNamespace>, taken_at: Time) -> proto::Snapshot {
    let namespaces = namespaces.into_iter().map(|namespace| proto::SnapshotNamespace {
        name: namespace.name.to_string(),
        threshold: namespace.threshold.into(),
        mark_count: namespace.parts.iter().map(|part| part.keys.count() as u32).sum(),
        parts: namespace.parts.into_iter().map(part).collect(),
        estimated_false_positive_rate: namespace.false_positive_rate,
    });
    proto::Snapshot { scheme: SCHEME, taken_at: Some(timestamp(taken_at)), namespaces: namespaces.collect() }
}

fn part(SnapshotPart { counts, exceptions, keys }: SnapshotPart) -> proto::SnapshotPart {
    let mut part = proto::SnapshotPart { counts, exceptions: bytes(exceptions), ..Default::default() };
    match keys {
        PartKeys::Exact(keys) => part.keys = bytes(keys),
        PartKeys::Filter(filter) => {
            part.blocks.reserve_exact(filter.byte_len());
            filter.write_bits(&mut part.blocks);
            part.salt = filter.salt().0;
            part.seed = filter.seed().into();
        }
    }
    part
}

fn bytes(keys: Vec<PostHash>) -> Vec<u8> {
    keys.into_iter().map(|key| key.0.to_le_bytes()).collect::<Vec<_>>().into_flattened()
}
