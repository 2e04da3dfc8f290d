//! The reader of event logs that `import`, `replay` and `verify` share.

mod cells;
mod columns;
mod container;
mod delta;
mod folders;
mod ids;
mod json;
mod lines;
mod parquet;
mod paths;
mod rows;
mod sink;
mod spread;
mod table;
#[cfg(test)]
mod tests;
mod times;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use jiff::tz::TimeZone;
use regex::Regex;

pub use columns::{Column, Times};
pub use folders::{LogFile, files};
pub use sink::Notes;
pub use times::time_zone;

use crate::history::Time;
use columns::Wanted;
use container::Container;
use folders::Partition;
use lines::Lines;
use sink::{BadRow, Sink};
use times::TimeReader;

const STANDARD_INPUT: &str = "-";
const NOT_UTF8: &str = "it is not UTF-8 text: save it as UTF-8";

/// Which files to read, and whatever they do not tell themselves.
#[derive(Clone)]
pub struct Logs {
    pub files: Vec<LogFile>,
    pub user_column: Option<Column>,
    /// For the rows without a user.
    pub guest_column: Option<Column>,
    pub post_column: Option<Column>,
    pub time_column: Option<Column>,
    pub event_column: Option<Column>,
    /// The namespaces of each kind of event. Without any, a kind is the name of its namespace.
    pub routes: BTreeMap<String, BTreeSet<String>>,
    /// Where events go without an `event_column`.
    pub namespace: String,
    pub post_pattern: Option<Regex>,
    pub delimiter: Option<String>,
    pub escape: Option<u8>,
    pub time_format: Option<String>,
    /// The zone of times that name none.
    pub timezone: TimeZone,
    pub skip_bad_rows: bool,
    pub max_id_bytes: usize,
}

/// A cell for a message: escaped, and cut short if it is long.
fn quoted(text: &str) -> String {
    text.char_indices()
        .nth(60)
        .map_or_else(|| format!("{text:?}"), |(end, _)| format!("{:?}...", &text[..end]))
}

impl Logs {
    /// The files' total size. `None` if one is a stream, which can be read only once.
    pub fn total_bytes(&self) -> Option<u64> {
        let size = |LogFile { path, .. }: &LogFile| {
            let metadata =
                path.metadata().ok().filter(|metadata| metadata.is_file() && path != STANDARD_INPUT);
            metadata.map(|metadata| metadata.len())
        };
        self.files.iter().map(size).sum()
    }

    /// The namespaces that the flags name.
    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.routes.values().flatten().chain(self.event_column.is_none().then_some(&self.namespace))
    }

    fn file_name(&self, index: usize) -> String {
        match &self.files[index].path {
            path if path == STANDARD_INPUT => "standard input".to_owned(),
            path => path.to_string_lossy().replace('\n', "\\n"),
        }
    }

    /// For a message.
    pub fn place(&self, source: Source) -> String {
        format!("{}, {source}", self.file_name(source.file))
    }
}

/// Where a row is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Source {
    /// A place among the files.
    file: usize,
    /// From 1. It counts rows if the file has no lines.
    number: u64,
    has_lines: bool,
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", if self.has_lines { "line" } else { "row" }, self.number)
    }
}

/// One post of a row, for one namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    pub user: &'a str,
    pub post: &'a str,
    /// `None` only with [`Times::Ignored`].
    pub time: Option<Time>,
    pub namespace: &'a str,
    pub source: Source,
}

pub struct Reader<'a> {
    logs: &'a Logs,
    need: Times,
    times: TimeReader,
}

impl<'a> Reader<'a> {
    /// A time after what `latest` gives makes a bad row.
    pub fn new(logs: &'a Logs, need: Times, latest: fn() -> Time) -> Self {
        Self {
            logs,
            need,
            times: TimeReader { zone: logs.timezone.clone(), format: logs.time_format.clone(), latest },
        }
    }

    /// Gives every event of every file to `each`, and advances `bytes_read`.
    pub fn read(
        &self,
        bytes_read: &ProgressBar,
        notes: &mut Notes,
        mut each: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        for (file, LogFile { path, partition }) in self.logs.files.iter().enumerate() {
            let reader = FileReader { logs: self.logs, need: self.need, times: &self.times, partition };
            let read = container::open(path, bytes_read).and_then(|container| {
                let source = Source { file, number: 0, has_lines: matches!(container, Container::Lines(_)) };
                let mut sink = Sink::new(self.logs, source, notes, &mut each);
                match container {
                    Container::Parquet(file) => reader.read_parquet(file, bytes_read, &mut sink),
                    Container::Lines(input) | Container::Array(input) => {
                        reader.read_lines(Lines::new(input), &mut sink)
                    }
                }
                .map(|()| sink.finish(self.logs))
            });
            match read {
                Err(error) if !error.is::<BadRow>() => {
                    return Err(error).context(format!("cannot read {}", self.logs.file_name(file)));
                }
                result => result?,
            }
        }
        Ok(())
    }
}

/// Reads one of the files.
struct FileReader<'a> {
    logs: &'a Logs,
    need: Times,
    times: &'a TimeReader,
    partition: &'a Partition,
}

impl FileReader<'_> {
    fn read_lines(&self, mut lines: Lines<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let sample = lines.sample()?;
        match sample.first() {
            None => {
                sink.note(format_args!("warning: {} is empty", sink.name));
                Ok(())
            }
            Some(line) if line.contains(&0) => bail!(NOT_UTF8),
            Some(_) if json::has_objects(&sample) => self.read_objects(lines, &sample, sink),
            Some(_) if json::has_arrays(&sample) => self.read_arrays(lines, &sample, sink),
            Some(_) => self.read_table(lines, &sample, sink),
        }
    }

    fn wanted(&self) -> Wanted<'_> {
        Wanted {
            user: self.logs.user_column.as_ref(),
            guest: self.logs.guest_column.as_ref(),
            post: self.logs.post_column.as_ref(),
            time: self.logs.time_column.as_ref(),
            event: self.logs.event_column.as_ref(),
            times: self.need,
            partition: self.partition,
        }
    }
}
