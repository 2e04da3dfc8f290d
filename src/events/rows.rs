//! Lines as rows of cells.
//!
//! The csv crate does the parsing. It gets the rows one at a time from `Feed`,
//! which adds what it lacks: a delimiter of several bytes, a space before an
//! opening quote, a bound on a row's size, and an error for a quote that is left open
//! or escaped in another way than it was told.

use std::io::{self, Read};

use csv::ByteRecord;

use super::lines::{Lines, MAX_LINE_BYTES};

/// What every delimiter becomes for the csv crate. It is never part of UTF-8.
const SEPARATOR: u8 = 0xff;

pub struct Rows<'a>(csv::Reader<Feed<'a>>);

impl<'a> Rows<'a> {
    pub fn new(lines: Lines<'a>, delimiter: &str, escape: Option<u8>) -> Self {
        let feed = Feed {
            lines,
            delimiter: delimiter.into(),
            escape,
            line: Vec::new(),
            row: io::Cursor::default(),
            first_line: 0,
        };
        let mut builder = csv::ReaderBuilder::new();
        builder
            .has_headers(false)
            .flexible(true)
            .delimiter(SEPARATOR)
            .terminator(csv::Terminator::Any(b'\n'));
        Self(builder.from_reader(feed))
    }

    /// Puts the next row that is not blank in `row`, and gives the line it starts on.
    pub fn next(&mut self, row: &mut ByteRecord) -> io::Result<Option<u64>> {
        while self.0.read_byte_record(row)? {
            if width(row) > 0 {
                return Ok(Some(self.0.get_ref().first_line));
            }
        }
        Ok(None)
    }
}

/// The number of cells up to the last that has something in it.
pub fn width(row: &ByteRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    CellStart,
    Bare,
    Quoted,
    /// A further quote makes this an escaped one.
    AfterQuote,
}

struct Feed<'a> {
    lines: Lines<'a>,
    delimiter: Vec<u8>,
    /// What comes before a quote inside quotes, if a flag has said so.
    escape: Option<u8>,
    line: Vec<u8>,
    row: io::Cursor<Vec<u8>>,
    first_line: u64,
}

impl Feed<'_> {
    /// Leaves `row` empty at the end.
    fn assemble(&mut self, row: &mut Vec<u8>) -> io::Result<()> {
        self.first_line = self.lines.number + 1;
        let mut place = Place::CellStart;
        let (mut has_backslash_quote, mut has_stray_quote) = (false, false);
        while row.len() <= MAX_LINE_BYTES && self.lines.next(&mut self.line)? {
            let mut rest = &self.line[..];
            while let [byte, after @ ..] = rest {
                if place != Place::Quoted && *byte == self.delimiter[0] && rest.starts_with(&self.delimiter) {
                    row.push(SEPARATOR);
                    (place, rest) = (Place::CellStart, &rest[self.delimiter.len()..]);
                    continue;
                }
                rest = after;
                if place == Place::Quoted && *byte != b'"' {
                    match after {
                        [next, later @ ..] if Some(*byte) == self.escape && [b'"', *byte].contains(next) => {
                            row.extend_from_slice(if *next == b'"' { b"\"\"" } else { &after[..1] });
                            rest = later;
                            continue;
                        }
                        [b'"', ..] => has_backslash_quote |= *byte == b'\\' && self.escape.is_none(),
                        _ => {}
                    }
                }
                if has_backslash_quote {
                    has_stray_quote |= match place {
                        Place::Bare => *byte == b'"',
                        Place::AfterQuote => !b"\" \t".contains(byte),
                        _ => false,
                    };
                }
                place = match (place, byte) {
                    (Place::CellStart, b' ' | b'\t') => continue,
                    (Place::CellStart | Place::AfterQuote, b'"') => Place::Quoted,
                    (Place::Quoted, b'"') => Place::AfterQuote,
                    (Place::Quoted, _) => Place::Quoted,
                    _ => Place::Bare,
                };
                // In a file that is not UTF-8 it stays one invalid byte, and no separator.
                row.push((*byte).min(SEPARATOR - 1));
            }
            row.push(b'\n');
            if place != Place::Quoted {
                break;
            }
        }
        // By itself `\"` may be a backslash at the end of a cell, as in a Windows path.
        if has_backslash_quote && (has_stray_quote || place == Place::Quoted) {
            let line = self.first_line;
            return Err(io::Error::other(format!(
                r#"the row at line {line} has \" inside quotes, as Spark writes a quote: give --escape '\'"#
            )));
        } else if place != Place::Quoted {
            return Ok(());
        }
        let within = if row.len() > MAX_LINE_BYTES { " within 1 MiB" } else { "" };
        Err(io::Error::other(format!(
            "the row at line {} opens a quote that is not closed{within}",
            self.first_line
        )))
    }
}

impl Read for Feed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row.position() == self.row.get_ref().len() as u64 {
            let mut row = std::mem::take(&mut self.row).into_inner();
            row.clear();
            self.assemble(&mut row)?;
            self.row = io::Cursor::new(row);
        }
        self.row.read(buffer)
    }
}
