//! A log's bytes as numbered lines of bounded length.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::sync::LazyLock;

use bytes::Bytes;
use regex::bytes::Regex;
use serde::de::IgnoredAny;

pub const MAX_LINE_BYTES: usize = 1 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How much of a file's start is looked at to find its layout.
const SAMPLE_LINES: usize = 64;

static OBJECTS_TOUCH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\}[ \t]*\{").expect("the pattern is valid"));

pub fn may_have_several_objects(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"{") && OBJECTS_TOUCH.is_match(line)
}

/// Where the first of several JSON objects ends, if they are back to back as Firehose writes them.
fn end_of_first_object(line: &[u8]) -> Option<usize> {
    if !may_have_several_objects(line) {
        return None;
    }
    let mut objects = serde_json::Deserializer::from_slice(line).into_iter::<IgnoredAny>();
    objects.next()?.ok()?;
    Some(objects.byte_offset()).filter(|&end| line[end..].trim_ascii_start().starts_with(b"{"))
}

/// A JSON object that another follows directly counts as a line.
pub struct Lines<'a> {
    input: Box<dyn BufRead + 'a>,
    /// Lines that were read for the sample, and are still to be given out.
    ahead: VecDeque<Vec<u8>>,
    after_carriage_return: bool,
    /// What has been read past the last object that was given out, and whether that ends a line.
    rest: (Bytes, bool),
    /// That of the last line given out, from 1.
    pub number: u64,
}

impl<'a> Lines<'a> {
    pub fn new(input: Box<dyn BufRead + 'a>) -> Self {
        Self {
            input,
            ahead: VecDeque::new(),
            after_carriage_return: false,
            rest: Default::default(),
            number: 0,
        }
    }

    /// Lines that give what `sample` holds.
    pub fn over(sample: &[Vec<u8>]) -> Self {
        Self { ahead: sample.iter().cloned().collect(), ..Self::new(Box::new(io::empty())) }
    }

    /// The first lines that are not blank and a few more, which `next` then gives again.
    pub fn sample(&mut self) -> io::Result<Vec<Vec<u8>>> {
        let (mut sample, mut line, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut blank_lines = 0;
        while sample.len() < SAMPLE_LINES && bytes < MAX_LINE_BYTES && self.next(&mut line)? {
            if sample.is_empty() && line.trim_ascii().is_empty() {
                blank_lines += 1;
            } else {
                bytes += line.len();
                sample.push(line.clone());
            }
        }
        self.ahead = sample.iter().cloned().collect();
        self.number = blank_lines;
        Ok(sample)
    }

    /// Puts the next line in `line`, without its LF, CRLF or CR. False at the end.
    pub fn next(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        if let Some(ahead) = self.ahead.pop_front() {
            *line = ahead;
        } else if !self.read(line)? {
            return Ok(false);
        }
        self.number += 1;
        Ok(true)
    }

    fn read(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        line.clear();
        if end_of_first_object(&self.rest.0).is_none() {
            let (rest, is_whole) = std::mem::take(&mut self.rest);
            line.extend_from_slice(&rest);
            let is_whole = is_whole || self.read_on(line)?;
            if end_of_first_object(line).is_none() {
                return self.within_limit(line).map(|()| is_whole || !line.is_empty());
            }
            self.rest = (std::mem::take(line).into(), is_whole);
        }
        let end = end_of_first_object(&self.rest.0).unwrap_or_default();
        line.extend_from_slice(&self.rest.0.split_to(end));
        self.within_limit(line).map(|()| true)
    }

    fn within_limit(&self, line: &[u8]) -> io::Result<()> {
        if line.len() > MAX_LINE_BYTES {
            let or = if may_have_several_objects(line) { ", or starts with invalid JSON" } else { "" };
            return Err(io::Error::other(format!("line {} is over 1 MiB long{or}", self.number + 1)));
        }
        Ok(())
    }

    /// Adds to `line` until it ends, or is too long for one. Gives whether a line break ended it.
    fn read_on(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            let buffer = self.input.fill_buf()?;
            if std::mem::take(&mut self.after_carriage_return) && buffer.first() == Some(&b'\n') {
                self.input.consume(1);
                continue;
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let taken = end.unwrap_or(buffer.len());
            line.extend_from_slice(&buffer[..taken]);
            if end.is_some() || buffer.is_empty() || line.len() > MAX_LINE_BYTES {
                self.after_carriage_return = buffer.get(taken) == Some(&b'\r');
                self.input.consume(taken + usize::from(end.is_some()));
                // On any line, since files are often joined with `cat`.
                if line.starts_with(BYTE_ORDER_MARK) {
                    line.drain(..BYTE_ORDER_MARK.len());
                }
                return Ok(end.is_some());
            }
            self.input.consume(taken);
        }
    }
}
