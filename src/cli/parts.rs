//! The files of a backup that is split into parts.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::store::Part;

pub fn file_of(folder: &Path, part: Part) -> PathBuf {
    folder.join(format!("part-{:03}-of-{:03}.backup", part.number(), part.of()))
}

pub fn all(count: u32) -> impl Iterator<Item = Part> {
    (1..=count).filter_map(move |number| Part::new(number, count))
}

fn part_of(path: &Path) -> Option<Part> {
    let name = path.file_name()?.to_str()?;
    let (number, of) = name.strip_prefix("part-")?.strip_suffix(".backup")?.split_once("-of-")?;
    Part::new(number.parse().ok()?, of.parse().ok()?)
}

pub fn is_one_of_several(path: &Path) -> bool {
    part_of(path).is_some_and(|part| part != Part::WHOLE)
}

/// The parts whose files are in `folder`, in order.
pub fn found_in(folder: &Path) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        parts.extend(part_of(&path).filter(|&part| file_of(folder, part) == path));
    }
    parts.sort_unstable();
    Ok(parts)
}

/// The same, if they are one whole set.
pub fn set_in(folder: &Path) -> Result<Vec<Part>> {
    let parts = found_in(folder)?;
    let Some(count) = parts.first().map(|part| part.of()) else {
        bail!("it is a folder without the parts of a backup, such as part-001-of-016.backup")
    };
    ensure!(
        parts.iter().all(|part| part.of() == count),
        "it has the parts of two backups, which are split differently"
    );
    let missing: Vec<_> =
        all(count).filter(|part| !parts.contains(part)).map(|part| part.number().to_string()).collect();
    ensure!(
        missing.is_empty(),
        "of its {count} parts, these are missing: {}. `unseen export --parts {count} --resume` adds them",
        missing.join(", ")
    );
    Ok(parts)
}
