//! The reader of event logs that `import` and `replay` share.

mod cells;
mod columns;
mod json;
mod lines;
mod rows;
mod table;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use jiff::tz::TimeZone;

pub use columns::Times;

use super::terminal;
use crate::engine::Clock;
use crate::history::Time;
use cells::TimeReader;
use columns::{Column, Wanted};
use lines::Lines;

const STANDARD_INPUT: &str = "-";
const NOT_UTF8: &str = "it is not UTF-8 text: save it as UTF-8";

/// The skipped rows that are shown. The rest are only counted.
const SKIPS_SHOWN: u64 = 10;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Reading the logs")]
pub struct LogArgs {
    /// CSV, TSV, `;`- or `::`-separated files, or JSON Lines, plain or gzipped; - is standard input
    #[arg(required = true, value_name = "FILE", help_heading = None)]
    pub files: Vec<PathBuf>,

    /// The user's column: a name, or a number from 1 [default: found in the header]
    #[arg(long, value_name = "COLUMN")]
    user_column: Option<Column>,

    /// The post's column
    #[arg(long, value_name = "COLUMN")]
    post_column: Option<Column>,

    /// The time's column
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<Column>,

    /// What separates the cells, such as , or :: or \t [default: found in the file]
    #[arg(long, value_parser = delimiter, value_name = "TEXT")]
    delimiter: Option<String>,

    /// How times are written, as for strptime, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,

    /// The zone of times that name none, such as Europe/Berlin or +01:00
    #[arg(long, default_value = "UTC", value_parser = time_zone, allow_hyphen_values = true, value_name = "ZONE")]
    timezone: TimeZone,

    /// Count rows that cannot be used and go on, instead of stopping at the first
    #[arg(long)]
    pub skip_bad_rows: bool,
}

fn delimiter(text: &str) -> Result<String, String> {
    match text {
        "\\t" | "tab" => Ok("\t".to_owned()),
        _ if text.is_empty() || text.contains(['"', '\n', '\r']) => {
            Err("must not be empty, a quote or a line break".into())
        }
        _ => Ok(text.to_owned()),
    }
}

fn time_zone(name: &str) -> Result<TimeZone, jiff::Error> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name)
}

/// A cell for a message: escaped, and cut short if it is long.
fn quoted(text: &str) -> String {
    text.char_indices()
        .nth(60)
        .map_or_else(|| format!("{text:?}"), |(end, _)| format!("{:?}...", &text[..end]))
}

impl LogArgs {
    /// The files' total size. `None` if one is a stream, which can be read only once.
    pub fn total_bytes(&self) -> Option<u64> {
        let size = |path: &PathBuf| {
            let metadata =
                path.metadata().ok().filter(|metadata| metadata.is_file() && path != STANDARD_INPUT);
            metadata.map(|metadata| metadata.len())
        };
        self.files.iter().map(size).sum()
    }

    /// The name of the file at `index`, for a message.
    pub fn file_name(&self, index: usize) -> String {
        match &self.files[index] {
            path if path == STANDARD_INPUT => "standard input".to_owned(),
            path => terminal::escape(&path.to_string_lossy()),
        }
    }
}

/// One row of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    pub user: &'a str,
    pub post: &'a str,
    /// `None` only with [`Times::Ignored`].
    pub time: Option<Time>,
    /// The file's place among those given, and the line in it.
    pub source: (usize, u64),
}

/// A row's texts.
struct Cells<'a> {
    user: &'a str,
    post: &'a str,
    time: Option<&'a str>,
}

/// Counts rows that cannot be used, or stops at one.
pub struct BadRows {
    may_skip: bool,
    pub skipped: u64,
    progress: ProgressBar,
}

impl BadRows {
    /// Notes are kept clear of `progress`.
    pub fn new(args: &LogArgs, progress: &ProgressBar) -> Self {
        Self { may_skip: args.skip_bad_rows, skipped: 0, progress: progress.clone() }
    }

    pub fn add(&mut self, file: &str, line: u64, problem: &str) -> Result<()> {
        ensure!(
            self.may_skip,
            BadRow(format!("{file}, line {line}: {problem} (--skip-bad-rows passes over such rows)"))
        );
        self.skipped += 1;
        if self.skipped <= SKIPS_SHOWN {
            self.progress.suspend(|| terminal::note(format_args!("skipped {file}, line {line}: {problem}")));
        }
        Ok(())
    }
}

/// An error that names its file already.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadRow(String);

/// Where one file's rows go.
struct Sink<'a> {
    file: usize,
    name: String,
    has_events: bool,
    bad_rows: &'a mut BadRows,
    each: &'a mut dyn FnMut(Event<'_>) -> Result<()>,
}

impl Sink<'_> {
    fn note(&self, text: impl std::fmt::Display) {
        self.bad_rows.progress.suspend(|| terminal::note(text));
    }

    fn row(&mut self, reader: &Reader<'_>, line: u64, cells: Result<Cells<'_>, String>) -> Result<()> {
        match cells.and_then(|cells| Ok((reader.event(&cells)?, cells.time))) {
            Ok((event, time)) => {
                if !std::mem::replace(&mut self.has_events, true)
                    && let Some(Err(problem)) = time.map(|text| reader.times.check_first(text))
                {
                    bail!("line {line}: {problem}");
                }
                (self.each)(Event { source: (self.file, line), ..event })
            }
            Err(problem) => self.bad_rows.add(&self.name, line, &problem),
        }
    }
}

pub struct Reader<'a> {
    args: &'a LogArgs,
    need: Times,
    times: TimeReader,
}

impl<'a> Reader<'a> {
    /// With a `clock`, a time in its future makes a bad row.
    pub fn new(args: &'a LogArgs, need: Times, clock: Option<Clock>) -> Self {
        Self {
            args,
            need,
            times: TimeReader { zone: args.timezone.clone(), format: args.time_format.clone(), clock },
        }
    }

    /// Gives every event of every file to `each`, and advances `bytes_read`.
    pub fn read(
        &self,
        bytes_read: &ProgressBar,
        bad_rows: &mut BadRows,
        mut each: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        for (file, path) in self.args.files.iter().enumerate() {
            let name = self.args.file_name(file);
            let mut sink = Sink { file, name: name.clone(), has_events: false, bad_rows, each: &mut each };
            match open(path).and_then(|input| self.read_file(bytes_read.wrap_read(input), &mut sink)) {
                Err(error) if !error.is::<BadRow>() => {
                    return Err(error).context(format!("cannot read {name}"));
                }
                result => result?,
            }
        }
        Ok(())
    }

    fn read_file(&self, input: impl Read, sink: &mut Sink<'_>) -> Result<()> {
        let mut lines = Lines::new(input)?;
        let sample = lines.sample()?;
        match sample.first().map(|line| line.trim_ascii()) {
            None => {
                sink.note(format_args!("warning: {} is empty", sink.name));
                Ok(())
            }
            Some(line) if line.contains(&0) => bail!(NOT_UTF8),
            Some([b'['] | [b'[', b'{', ..]) => {
                bail!("it is a JSON array: turn it into JSON Lines, as with `jq -c '.[]'`")
            }
            Some(_) if json::is_json(&sample) => self.read_json(lines, &sample, sink),
            Some(_) => self.read_table(lines, &sample, sink),
        }
    }

    fn wanted(&self) -> Wanted<'_> {
        let LogArgs { user_column, post_column, time_column, .. } = self.args;
        Wanted {
            user: user_column.as_ref(),
            post: post_column.as_ref(),
            time: time_column.as_ref(),
            times: self.need,
        }
    }

    fn event<'c>(&self, cells: &Cells<'c>) -> Result<Event<'c>, String> {
        Ok(Event {
            user: cells::id(cells.user, "user")?,
            post: cells::id(cells.post, "post")?,
            time: cells.time.map(|text| self.times.read(text)).transpose()?,
            source: (0, 0),
        })
    }
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    Ok(if path == STANDARD_INPUT { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) })
}
