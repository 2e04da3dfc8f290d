//! A pipelining Redis client that sends bytes encoded in advance. The redis crate
//! takes longer to parse a reply of 1,000 values than the server takes to make it.

use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::{mpsc, oneshot};

/// Commands that are sent together.
#[derive(Clone, Default)]
pub struct Pipeline {
    parts: Vec<Bytes>,
    commands: usize,
}

pub fn encode(words: &[impl AsRef<str>]) -> Bytes {
    let mut bytes = Vec::new();
    words.iter().for_each(|word| _ = write!(bytes, "${}\r\n{}\r\n", word.as_ref().len(), word.as_ref()));
    bytes.into()
}

impl Pipeline {
    /// Adds the command `head`, followed by `count` words that are encoded already.
    pub fn with(mut self, head: &[&str], tail: Bytes, count: usize) -> Self {
        self.parts.extend([format!("*{}\r\n", head.len() + count).into(), encode(head), tail]);
        self.commands += 1;
        self
    }

    pub fn and(self, words: &[&str]) -> Self {
        self.with(words, Bytes::new(), 0)
    }
}

type Job = (Pipeline, oneshot::Sender<Bytes>);

/// One connection.
pub struct Resp(mpsc::UnboundedSender<Job>);

impl Resp {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let socket = tokio::net::TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let ((reader, writer), (jobs, mut queue)) = (socket.into_split(), mpsc::unbounded_channel::<Job>());
        let (sent, awaited) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut writer = BufWriter::with_capacity(1 << 16, writer);
            while let Some((pipeline, reply)) = queue.recv().await {
                _ = sent.send((pipeline.commands, reply));
                for part in pipeline.parts {
                    writer.write_all(&part).await?;
                }
                if queue.is_empty() {
                    writer.flush().await?;
                }
            }
            anyhow::Ok(())
        });
        tokio::spawn(async { read_replies(reader, awaited).await.inspect_err(|error| eprintln!("{error}")) });
        Ok(Self(jobs))
    }

    /// The replies, as they came.
    pub async fn call(&self, pipeline: Pipeline) -> Result<Bytes> {
        let (reply, replied) = oneshot::channel();
        _ = self.0.send((pipeline, reply));
        replied.await.context("the connection has failed")
    }

    pub async fn info(&self, field: &str) -> Result<u64> {
        let text = self.call(Pipeline::default().and(&["INFO"])).await?;
        let value =
            str::from_utf8(&text)?.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(value.with_context(|| format!("INFO has no {field}"))?.parse()?)
    }
}

async fn read_replies(
    mut reader: OwnedReadHalf,
    mut awaited: mpsc::UnboundedReceiver<(usize, oneshot::Sender<Bytes>)>,
) -> Result<()> {
    let mut buffer = BytesMut::new();
    while let Some((mut values_left, reply)) = awaited.recv().await {
        let mut end = 0;
        while values_left > 0 {
            if let Some((len, children)) = value(&buffer[end..])? {
                (end, values_left) = (end + len, values_left - 1 + children);
            } else {
                buffer.reserve(1 << 16);
                anyhow::ensure!(reader.read_buf(&mut buffer).await? > 0, "the server hung up");
            }
        }
        _ = reply.send(buffer.split_to(end).freeze());
    }
    Ok(())
}

/// The length of the value that `bytes` starts with, and how many follow as its
/// elements. `None` if it has not all arrived.
fn value(bytes: &[u8]) -> Result<Option<(usize, usize)>> {
    let Some(line) = bytes.iter().position(|&byte| byte == b'\n').map(|end| &bytes[..=end]) else {
        return Ok(None);
    };
    let number = || anyhow::Ok(str::from_utf8(&line[1..line.len() - 2])?.parse::<usize>()?);
    let (len, children) = match line {
        [b'-', ..] => bail!("the server answered {}", String::from_utf8_lossy(line)),
        [b'*', ..] => (line.len(), number()?),
        [b'$', b'0'..=b'9', ..] => (line.len() + number()? + 2, 0),
        _ => (line.len(), 0),
    };
    Ok((len <= bytes.len()).then_some((len, children)))
}

/// For replies that are each an array of `width` values: at which places any has a score or a 1.
pub fn any_present(mut replies: &[u8], width: usize) -> Result<Vec<bool>> {
    let (mut present, mut place) = (vec![false; width], 0);
    while let Some((len, children)) = value(replies)? {
        if children == 0 {
            present[place % width] |= !matches!(&replies[..len], b"$-1\r\n" | b":0\r\n");
            place += 1;
        }
        replies = &replies[len..];
    }
    anyhow::ensure!(place > 0 && place.is_multiple_of(width), "an answer has the wrong length");
    Ok(present)
}
