use std::collections::BTreeMap;

use fastrand::Rng;

use super::backlog::{Lap, Patch};
use super::journal::Journal;
use super::layout::CHUNK;
use super::*;

fn key(number: u16) -> Key {
    Key(u128::from(number).to_be_bytes())
}

fn filled(rng: &mut Rng, lengths: &[usize]) -> Vec<u8> {
    let mut bytes = vec![0; lengths[rng.usize(..lengths.len())]];
    rng.fill(&mut bytes);
    bytes
}

/// A hot part shares its first chunk with one more byte.
const AROUND_CHUNKS: [usize; 7] = [1, 300, CHUNK - 2, CHUNK - 1, CHUNK, 2 * CHUNK - 1, 3 * CHUNK];

fn any_change(rng: &mut Rng, lengths: &[usize]) -> Change {
    let cold = match rng.u8(..5) {
        0 => return Change::Delete,
        1 => Some(Vec::new()),
        2 => Some(filled(rng, lengths)),
        _ => None,
    };
    Change::Put { hot: filled(rng, lengths), cold, needed_for: None }
}

async fn agrees(store: &SledStore, model: &BTreeMap<Key, (Vec<u8>, Vec<u8>)>, keys: u16) {
    for key in (0..keys).map(key) {
        let whole = |(hot, cold)| Loaded::Whole { version: Version::default(), hot, cold };
        assert!(
            store.load(key, None).await.unwrap() == model.get(&key).cloned().map_or(Loaded::Absent, whole)
        );
    }
    let (mut cursor, mut scanned) = (Some(Cursor::default()), Vec::new());
    while let Some(from) = cursor {
        let page = store.scan(from).await.unwrap();
        cursor = page.next;
        scanned.extend(page.records);
    }
    assert!(scanned.iter().map(|(key, _)| key).eq(model.keys()));
    assert!(scanned.iter().all(|(key, start)| !start.is_empty() && model[key].0.starts_with(start)));
}

/// The first case fills laps by their bytes, and the second takes several pages of a scan.
#[tokio::test]
async fn reads_and_scans_give_the_latest_write_wherever_it_is() {
    for (keys, lengths) in [(40, &AROUND_CHUNKS[..]), (1_500, &[1, 40][..])] {
        let (directory, mut rng, mut model) =
            (tempfile::tempdir().unwrap(), Rng::with_seed(1), BTreeMap::new());
        for _restart in 0..2 {
            let store = SledStore::open(directory.path(), 1, Durability::Buffered, 1 << 20).unwrap();
            agrees(&store, &model, keys).await;
            for _ in 0..8 {
                for _ in 0..keys.max(100) {
                    let (key, change) = (key(rng.u16(..keys)), any_change(&mut rng, lengths));
                    let old_cold = model.remove(&key).map(|(_, cold)| cold).unwrap_or_default();
                    if let Change::Put { hot, cold, .. } = &change {
                        model.insert(key, (hot.clone(), cold.clone().unwrap_or(old_cold)));
                    }
                    store.commit(key, None, change).await.unwrap();
                }
                agrees(&store, &model, keys).await;
            }
            store.close().await.unwrap();
        }
    }
}

#[test]
fn a_patch_that_a_crash_interrupted_anywhere_is_finished_by_applying_it_again() {
    let (db, mut rng) = (sled::Config::new().temporary(true).open().unwrap(), Rng::with_seed(2));
    let contents = || db.iter().collect::<sled::Result<Vec<_>>>().unwrap();
    for _ in 0..60 {
        let (before, patch) = (contents(), Patch::from(any_change(&mut rng, &AROUND_CHUNKS)));
        let watcher = db.watch_prefix([]);
        layout::write(&db, key(1), &patch).unwrap();
        let after = contents();
        db.insert("end", "").unwrap();
        let steps: Vec<_> = watcher.take_while(|step| *step.key() != "end").collect();

        for done in 0..=steps.len() {
            db.clear().unwrap();
            before.iter().for_each(|(name, value)| _ = db.insert(name, value).unwrap());
            for step in &steps[..done] {
                match step {
                    sled::Event::Insert { key, value } => db.insert(key, value).unwrap(),
                    sled::Event::Remove { key } => db.remove(key).unwrap(),
                };
            }
            layout::write(&db, key(1), &patch).unwrap();
            assert!(contents() == after, "after {done} of {} steps", steps.len());
        }
    }
    layout::write(&db, key(1), &Change::Delete.into()).unwrap();
    assert!(db.is_empty());
}

#[test]
fn a_journal_that_is_cut_or_flipped_anywhere_gives_the_commits_before_that_place() {
    let (directory, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(3));
    let (mut journal, _) = Journal::open(directory.path()).unwrap();
    let (mut lap, mut expected) = (Lap::default(), vec![(0, Vec::new())]);
    for number in 5..15 {
        for _ in 0..rng.u8(1..4) {
            let (key, patch) = (key(rng.u16(..4)), Patch::from(any_change(&mut rng, &[1, 9])));
            journal.add(key, &patch);
            lap.add(key, patch);
        }
        journal.sync(number).unwrap();
        expected.push((journal.lap_bytes() as usize, vec![(5..=number, lap.clone())]));
    }
    let path = directory.path().join("journal-0");
    let whole = std::fs::read(&path).unwrap();
    for place in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[place] ^= 1 << rng.u8(..8);
        for bytes in [&whole[..place], &flipped] {
            std::fs::write(&path, bytes).unwrap();
            let (_, laps) = expected.iter().rfind(|(end, _)| *end <= place).unwrap();
            assert_eq!(Journal::open(directory.path()).unwrap().1, *laps);
        }
    }
}

#[test]
fn what_an_earlier_lap_left_in_a_file_is_not_read() {
    let directory = tempfile::tempdir().unwrap();
    let (mut journal, _) = Journal::open(directory.path()).unwrap();
    for numbers in [1..=3, 4..=5, 6..=6] {
        for number in numbers {
            journal.add(key(number as u16), &Change::Delete.into());
            journal.sync(number).unwrap();
        }
        journal.start_lap();
    }
    let (_, laps) = Journal::open(directory.path()).unwrap();
    assert_eq!(laps.into_iter().map(|(numbers, _)| numbers).collect::<Vec<_>>(), [4..=5, 6..=6]);
}
