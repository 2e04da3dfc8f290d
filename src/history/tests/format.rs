//! The record format.

use super::*;
use crate::history::fuzzing::exercise_record;

const SALT: Salt = Salt(0x0123_4567_89ab_cdef);

/// Has one of everything a record can hold.
fn sample() -> History {
    let posts = |range: std::ops::Range<u32>| range.map(|n| post(&format!("post-{n}"))).collect::<Vec<_>>();
    let shown = Namespace {
        max_impressions: 3.try_into().ok(),
        exact: true,
        ..Namespace::new("shown", "7d".parse().unwrap())
    };
    let later = START.plus(4 * DAY);

    let mut history = History::new(SALT);
    history.erase(START.minus(DAY), reference().window);
    history.mark(&reference(), &posts(0..40), None, START).unwrap();
    history.seal_ended(later, HOUR, &|_| &[]);
    history.mark(&reference(), &posts(40..51), Some(START.plus(HOUR)), later).unwrap();
    history.compact(&|_| &[]);
    history.mark(&shown, &posts(0..1), None, later).unwrap();
    history.mark(&shown, &posts(0..1), None, later).unwrap();
    let mut guest = History::new(Salt(7));
    guest.mark(&shown, &posts(0..1), None, later).unwrap();
    history.merge(&guest, later).unwrap();
    history.remember(Request::new(Rpc::Take, "page-1", 0xfeed), [1, 300].into(), later);
    history
}

fn encoded() -> (Vec<u8>, Vec<u8>) {
    let (_, Encoded { hot, cold }) = Record::absent(SALT).succeed(sample());
    (hot, cold.unwrap())
}

fn hex(bytes: &[u8]) -> String {
    bytes
        .chunks(40)
        .map(|line| line.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "\n")
        .collect()
}

#[test]
fn golden_bytes_pin_the_record_format() {
    let (hot, cold) = encoded();
    let found = format!("hot\n{}cold\n{}", hex(&hot), hex(&cold));
    assert!(found == include_str!("format-1.hex"), "the format changed to\n{found}");
    assert_eq!(Record::decode(SALT, &hot, &cold).unwrap().history, sample());
}

#[test]
fn every_flipped_bit_and_every_cut_is_damage() {
    let (hot, cold) = encoded();
    let whole = [hot.clone(), cold.clone()].concat();
    let is_damaged =
        |hot: &[u8], cold: &[u8]| matches!(Record::decode(SALT, hot, cold), Err(RecordError::Damaged(_)));
    for bit in 0..whole.len() * 8 {
        let mut flipped = whole.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(is_damaged(&flipped[..hot.len()], &flipped[hot.len()..]), "bit {bit}");
    }
    assert!((0..hot.len()).all(|len| is_damaged(&hot[..len], &cold)));
    assert!((0..cold.len()).all(|len| is_damaged(&hot, &cold[..len])));
}

#[test]
fn a_later_format_is_not_called_damage() {
    let mut hot = vec![FORMAT + 1, 0xff];
    hot.extend(crc32fast::hash(&hot).to_le_bytes());
    assert_eq!(Record::decode(SALT, &hot, &[]), Err(RecordError::Newer(FORMAT + 1)));
}

#[test]
fn no_content_under_a_right_checksum_causes_a_panic() {
    let (hot, cold) = encoded();
    // Without the format, and the 7 bytes of the stamp and 4 of the checksum.
    let content = &hot[1..hot.len() - 11];
    assert!(exercise_record(content, &cold));

    let mut rng = Rng::with_seed(1);
    let mut decoded = 0;
    for _ in 0..20_000 {
        let mut parts = [content.to_vec(), cold.clone()];
        for _ in 0..rng.usize(1..4) {
            let part = &mut parts[rng.usize(..2)];
            let at = rng.usize(..part.len());
            match rng.u8(..4) {
                0 => _ = part.remove(at),
                1 => part.insert(at, 0xff),
                _ => part[at] = rng.u8(..),
            }
        }
        decoded += usize::from(exercise_record(&parts[0], &parts[1]));
    }
    assert!((1_000..19_000).contains(&decoded), "{decoded} decoded");
}

#[test]
fn a_mark_rewrites_only_the_hot_part() {
    let (hot, cold) = encoded();
    let record = Record::decode(SALT, &hot, &cold).unwrap();
    let mut history = record.history.clone();
    history.mark(&reference(), &[post("new")], None, START.plus(5 * DAY)).unwrap();
    let (next, encoded) = record.succeed(history);
    assert_eq!(encoded.cold, None);
    assert_eq!(record.with_hot(&encoded.hot).as_ref(), Ok(&next));
    assert_eq!(Record::decode(SALT, &encoded.hot, &cold), Ok(next));
}
