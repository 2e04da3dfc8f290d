use fastrand::Rng;
use prost::encoding::{WireType, encode_key};

use super::oracle::agree_with_prost;
use super::*;
use crate::proto;

fn text(rng: &mut Rng) -> String {
    let len = [0, 1, 12, 12, 12, 31, 127, 128, 300][rng.usize(..9)];
    let is_ascii = rng.u8(..4) > 0;
    (0..len).map(|_| if is_ascii { rng.alphanumeric() } else { rng.char(..) }).collect()
}

fn several<T>(rng: &mut Rng, item: impl Fn(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..5)).map(|_| item(rng)).collect()
}

fn filter(rng: &mut Rng) -> proto::FilterRequest {
    proto::FilterRequest {
        user_id: text(rng),
        post_ids: several(rng, text),
        namespaces: several(rng, text),
        limit: rng.u32(..),
        exclude_ids: several(rng, text),
        related: several(rng, |rng| proto::Related { post_id: text(rng), related_ids: several(rng, text) }),
        min_results: rng.u32(..3),
    }
}

fn mark(rng: &mut Rng) -> proto::Mark {
    let seen_at = rng.bool().then(|| Timestamp { seconds: rng.i64(..), nanos: rng.i32(..) });
    proto::Mark { user_id: text(rng), post_ids: several(rng, text), namespace: text(rng), seen_at }
}

fn request(kind: u8, rng: &mut Rng) -> Vec<u8> {
    let costly = |rng: &mut Rng| proto::CostlyPost { post_id: text(rng), cost: f64::from_bits(rng.u64(..)) };
    match kind {
        0 => mark(rng).encode_to_vec(),
        1 => proto::BatchMarkSeenRequest { marks: several(rng, mark), request_id: text(rng) }.encode_to_vec(),
        2 => filter(rng).encode_to_vec(),
        3 => {
            proto::TakeRequest { filter: Some(filter(rng)), hold_namespace: text(rng), request_id: text(rng) }
                .encode_to_vec()
        }
        _ => {
            proto::SetCostlyPostsRequest { namespace: text(rng), posts: several(rng, costly) }.encode_to_vec()
        }
    }
}

#[test]
fn random_requests_read_as_prost_reads_them() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2_000 {
        // Two messages in a row are one, and fields from the future are passed over.
        let kind = rng.u8(..5);
        let mut bytes = request(kind, &mut rng);
        for (wire_type, value) in [
            (WireType::Varint, &[1][..]),
            (WireType::ThirtyTwoBit, &[0; 4]),
            (WireType::StartGroup, &[]),
            (WireType::EndGroup, &[]),
        ] {
            encode_key(99, wire_type, &mut bytes);
            bytes.extend(value);
        }
        bytes.extend(request(kind, &mut rng));
        assert!(agree_with_prost(&bytes).unwrap() > 0);
    }
}

#[test]
fn broken_requests_are_refused_where_prost_refuses_them() {
    let mut rng = Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..10_000 {
        let mut bytes = [request(rng.u8(..5), &mut rng), vec![0x78, 0]].concat();
        let reach = if rng.bool() { 40 } else { usize::MAX };
        let at = rng.usize(..bytes.len().min(reach));
        if rng.u8(..4) == 0 {
            bytes.truncate(at)
        } else {
            bytes[at] = rng.u8(..)
        }
        refused += usize::from(agree_with_prost(&bytes).unwrap() == 0);
    }
    assert!((1_000..9_000).contains(&refused), "{refused}");
}

#[test]
fn a_page_is_written_as_prost_writes_it() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..2_000 {
        let request =
            proto::FilterRequest { post_ids: (0..9).map(|_| text(&mut rng)).collect(), ..filter(&mut rng) };
        let page = Page {
            unseen: (0..9).filter(|_| rng.u8(..4) > 0).collect(),
            refills: several(&mut rng, |rng| rng.u32(..9)),
            ..Page::default()
        };
        let ids =
            |indexes: &[u32]| indexes.iter().map(|&index| request.post_ids[index as usize].clone()).collect();
        let expected = proto::FilterResponse { post_ids: ids(&page.unseen), refill_ids: ids(&page.refills) };
        let bytes = request.encode_to_vec();
        assert_eq!(encode_page(&Filter::parse(&bytes).unwrap().post_ids, &page), expected.encode_to_vec());
    }
}

#[test]
fn reading_stops_at_the_first_entry_past_a_limit() {
    // Whatever follows is not even looked at: here it is not protobuf.
    let flood = |key: u8| [[key, 0].repeat(50_001), vec![0xff; 20]].concat();
    for (refusal, place) in [
        (Filter::parse(&flood(0x12)).err(), "post_ids[50000]"),
        (Filter::parse(&flood(0x1a)).err(), "namespaces[32]"),
        (Filter::parse(&flood(0x2a)).err(), "exclude_ids[50000]"),
        (Filter::parse(&flood(0x32)).err(), "related[50000]"),
        (Filter::parse_check(&flood(0x12)).err(), "post_ids[10000]"),
        (Mark::parse(&flood(0x12)).err(), "post_ids[50000]"),
        (Batch::parse(&flood(0x0a)).err(), "marks[50000]"),
        (Costly::parse(&flood(0x12)).err(), "posts[10000]"),
    ] {
        let refusal = refusal.unwrap();
        assert!(refusal.message().starts_with(place), "{refusal}");
    }
}
