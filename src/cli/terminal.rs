//! What the commands show a person. Text from files and servers is escaped on its way here.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::history::Time;

const REPORT_EVERY: std::time::Duration = std::time::Duration::from_secs(15);

/// Spells out whatever a terminal would act on or hide.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        // Ignoring the marks that `escape_debug` escapes only at the start of a string.
        let is_plain = "\"'\\".contains(c) || format!("a{c}").escape_debug().count() == 2;
        if is_plain { escaped.push(c) } else { escaped.extend(c.escape_debug()) }
    }
    escaped
}

/// Writes a command's result to standard output. A reader that has left is no error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// JSON with the control characters escaped that the format itself lets through.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value)?;
    let escape =
        |c: char| if c.is_control() && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    print(json.chars().map(escape).collect::<String>())
}

/// Writes to standard error.
pub fn note(text: impl Display) {
    let lines: Vec<_> = text.to_string().split('\n').map(escape).collect();
    _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

/// A number with its thousands set off.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// As in "1 mark" and "2,000 marks".
pub fn counted(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// In UTC, to the second.
pub fn date(time: Time) -> String {
    jiff::Timestamp::from_microsecond(time.0).map_or("?".to_owned(), |time| format!("{time:.0}"))
}

/// Two significant digits, written like the flag.
pub fn rate(rate: f64) -> String {
    if rate > 0.0 { format!("{rate:.*}", (1.0 - rate.log10().floor()) as usize) } else { "0".to_owned() }
}

pub fn cells<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

/// Rows in columns: the first flush left, the others flush right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| match (column, width(column).unwrap_or(0)) {
            (0, width) => format!("{cell:<width$}"),
            (_, width) => format!("  {cell:>width$}"),
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[derive(Clone, Copy)]
pub enum Unit {
    Bytes,
    Rows,
}

/// Gone once it is dropped. Off a terminal it is a line now and then.
pub fn progress(doing: impl Into<String>, total: Option<u64>, unit: Unit) -> ProgressBar {
    let template = match (total, unit) {
        (Some(_), Unit::Bytes) => "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
        (Some(_), Unit::Rows) => "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left",
        (None, Unit::Bytes) => "{spinner} {msg} {bytes}, {bytes_per_sec}",
        (None, Unit::Rows) => "{spinner} {msg} {human_pos} rows, {elapsed}",
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(doing.into()).with_finish(ProgressFinish::AndClear);
    if bar.is_hidden() {
        let watched = bar.downgrade();
        // The work goes on without its reports if there is no thread for them.
        _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(REPORT_EVERY);
            while let Some(line) =
                watched.upgrade().filter(|bar| !bar.is_finished()).map(|bar| report(&bar, unit))
            {
                note(line);
                std::thread::sleep(REPORT_EVERY);
            }
        });
    }
    bar
}

fn report(bar: &ProgressBar, unit: Unit) -> String {
    let amount = |number| match unit {
        Unit::Bytes => indicatif::HumanBytes(number).to_string(),
        Unit::Rows => format!("{} rows", count(number)),
    };
    let total = bar.length().map_or(String::new(), |total| format!(" of {}", amount(total)));
    format!("{}: {}{total}", bar.message(), amount(bar.position()))
}

/// Ends at Ctrl-C or SIGTERM, which from this call on no longer end the process.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Drops `work` at a stop signal, so that it removes its temporary files.
pub async fn until_stopped<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let stop = stop_signal()?;
    tokio::select! {
        result = work => result,
        () = stop => Err(anyhow!("interrupted")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_drive_a_terminal() {
        assert_eq!(super::escape("a\x1b[2J\r\n\u{9b}\u{202e}"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}");
        assert_eq!(super::escape("Zoe\u{308} \"李\" it's"), "Zoe\u{308} \"李\" it's");
    }
}
