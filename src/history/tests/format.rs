//! The record format.

use super::*;
use crate::history::fuzzing::exercise_record;

const SALT: Salt = Salt(0x0123_4567_89ab_cdef);

fn posts(range: std::ops::Range<u32>) -> Vec<PostHash> {
    range.map(|n| post(&format!("post-{n}"))).collect()
}

fn shown() -> Namespace {
    Namespace {
        max_impressions: 3.try_into().ok(),
        exact: true,
        ..Namespace::new("shown", "7d".parse().unwrap())
    }
}

/// The two parts of a record in hex, each after its name.
fn parts(text: &str, [first, second]: [&str; 2]) -> (Vec<u8>, Vec<u8>) {
    let bytes = |text: &str| hex::decode(text.replace('\n', "")).unwrap();
    let (first, second) = text.strip_prefix(first).unwrap().split_once(second).unwrap();
    (bytes(first), bytes(second))
}

fn format_1() -> (Vec<u8>, Vec<u8>) {
    parts(include_str!("format-1.hex"), ["hot", "cold"])
}

/// Has one of everything that a base can hold, and an entry with every kind of change.
fn sample() -> User {
    let (base, entries) = parts(include_str!("format-2.hex"), ["base", "entries"]);
    let record = Record::decode(SALT, &base, &entries).unwrap();
    User { record, base, entries, now: START.plus(4 * DAY + HOUR / 60), ..User::new(SALT.0, reference()) }
}

/// The content of the one entry in `entries`, without its length and its checksum.
fn content(entries: &[u8]) -> &[u8] {
    postcard::from_bytes(entries).unwrap()
}

#[test]
fn golden_bytes_pin_the_record_format() {
    let user = sample();
    assert_eq!(user.hidden(&posts(0..130)), (2..120).collect::<Vec<_>>());

    let history = Record::decode(SALT, &user.base, &[]).unwrap().history;
    assert_eq!(record::encode(&history, Head::read(&user.base).unwrap().due, 0), user.base);
    let mut changes = Vec::new();
    let at = record::entry::read(content(&user.entries), &mut changes).unwrap();
    let mut checksum = u32::from_le_bytes(*user.base.last_chunk().unwrap());
    assert_eq!((at, record::entry::write(&changes, at, &mut checksum)), (user.now, user.entries));
}

#[test]
fn a_record_of_format_1_gives_the_same_answers_before_and_after_its_next_write() {
    let (hot, cold) = format_1();
    let record = Record::decode(SALT, &hot, &cold).unwrap();
    let mut user = User { record, now: START.plus(4 * DAY), ..User::new(SALT.0, reference()) };
    for _ in 0..2 {
        assert_eq!(user.hidden(&posts(0..60)), (0..51).collect::<Vec<_>>());
        let (shown, marked) = (shown(), posts(0..51));
        let (_, counted) = user.record.history.view(&shown, user.now).sightings(&marked).next().unwrap();
        assert_eq!((counted.impressions, counted.certain), (3, true));
        let (_, listed) = user.view().sightings(&marked).last().unwrap();
        assert_eq!(
            (listed.certain, listed.last_seen_after, listed.last_seen_before),
            (true, START, START.plus(HOUR).next())
        );

        assert_eq!(user.try_to_mark(&reference(), &marked, Some(START.minus(DAY))), Ok(Outcome::Erased));
        let query = Query { candidates: posts(0..301), ..Query::default() };
        let retry =
            Op::Take { rules: Rules::default(), query, id: RequestId::new(Rpc::Take, "page-1", || 0xfeed) };
        let page = Reply::Page(Page { unseen: vec![300], ..Page::default() });
        assert_eq!(user.apply(retry), Ok(Reply::Recalled(page.into())));
        assert_eq!(user.base[0], envelope::FORMAT);
        user.record = Record::decode(SALT, &user.base, &user.entries).unwrap();
    }
}

#[test]
fn every_flipped_bit_and_every_cut_is_damage() {
    let User { base, entries, .. } = sample();
    let is_damaged =
        |base: &[u8], rest: &[u8]| matches!(Record::decode(SALT, base, rest), Err(RecordError::Damaged(_)));
    for (base, rest) in [(base, entries), format_1()] {
        let whole = [base.clone(), rest.clone()].concat();
        for bit in 0..whole.len() * 8 {
            let mut flipped = whole.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(is_damaged(&flipped[..base.len()], &flipped[base.len()..]), "bit {bit}");
        }
        assert!((0..base.len()).all(|len| is_damaged(&base[..len], &rest)));
        assert!((1..rest.len()).all(|len| is_damaged(&base, &rest[..len])));
    }
}

#[test]
fn an_entry_that_is_missing_or_belongs_to_another_base_is_noticed() {
    let mut user = sample();
    let first = user.entries.clone();
    user.mark(&posts(200..201), None);
    let second = user.entries.strip_prefix(&first[..]).unwrap();
    assert_eq!(
        Record::decode(SALT, &user.base, &first).unwrap().with_entries(second).as_ref(),
        Ok(&user.record)
    );
    assert!(matches!(Record::decode(SALT, &user.base, second), Err(RecordError::Damaged(_))));
    assert!(matches!(Record::decode(SALT, &user.record.folded(), &first), Err(RecordError::Damaged(_))));
}

#[test]
fn a_later_format_flag_or_kind_is_not_called_damage() {
    let sealed = |mut bytes: Vec<u8>| {
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    };
    assert_eq!(Record::decode(SALT, &sealed(vec![3, 0xff]), &[]), Err(RecordError::Newer("format", 3)));
    assert_eq!(Record::decode(SALT, &sealed(vec![2, 0x80]), &[]), Err(RecordError::Newer("flags", 0x80)));
    let base = sample().base;
    let entry = record::entry::frame(&[0, 99], &mut u32::from_le_bytes(*base.last_chunk().unwrap()));
    assert_eq!(Record::decode(SALT, &base, &entry), Err(RecordError::Newer("a change of kind", 99)));
}

#[test]
fn no_content_under_a_right_checksum_causes_a_panic() {
    let (User { base, entries, .. }, (hot, cold)) = (sample(), format_1());
    // Without checksums, the entry's length, and the 7 bytes of format 1's stamp.
    for sound in [[&base[..base.len() - 4], content(&entries)], [&hot[..hot.len() - 11], &cold]] {
        assert!(exercise_record(sound[0], sound[1]));
        let (mut rng, mut decoded) = (Rng::with_seed(1), 0);
        for _ in 0..15_000 {
            let mut parts = sound.map(<[u8]>::to_vec);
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
        assert!((1_000..14_000).contains(&decoded), "{decoded} decoded");
    }
}
