//! Sending the events while the files are still being read.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;
use tokio::sync::mpsc;
use tonic::Code;

use super::batches::{Batch, Buffer, MAX_BATCH_ROWS};
use super::contents::Contents;
use super::{Args, reader, send};
use crate::cli::client::Connection;
use crate::events::{Logs, Notes};
use crate::proto::BatchMarkSeenRequest;
use crate::proto::seen_filter_client::SeenFilterClient;

const CALLS_AT_ONCE: usize = 3;

pub struct Upload {
    pub client: SeenFilterClient<Connection>,
    /// Only a namespace that counts can tell a repeated mark, and only there is it worth a
    /// receipt in each user's record.
    pub counting: Vec<String>,
    pub imported: u64,
    /// The server does not tell these from rows before an erasure.
    pub too_old: u64,
    /// The rows that the server refused.
    pub refused: Notes,
}

impl Upload {
    /// Gives `contents` and `notes` back, with what the files held.
    pub async fn run(
        &mut self,
        args: &Args,
        logs: &Logs,
        (mut contents, mut notes): (Contents, Notes),
        progress: &ProgressBar,
    ) -> Result<(Contents, Notes)> {
        let (sender, mut batches) = mpsc::channel(CALLS_AT_ONCE);
        // A tenth of a second's rows, so that a throttled import is smooth.
        let batch_rows =
            args.rate.map_or(MAX_BATCH_ROWS, |rate| (rate.get() as usize / 10).clamp(1, MAX_BATCH_ROWS));
        let (read, seen_now) = (logs.clone(), args.seen_now);
        let reading = tokio::task::spawn_blocking(move || {
            let send = |batch| sender.blocking_send(batch).map_err(|_| anyhow!("the upload has stopped"));
            let mut buffer = Buffer::new(batch_rows);
            reader(&read, seen_now).read(&ProgressBar::hidden(), &mut notes, |event| {
                contents.add(event)?;
                if buffer.push(event)? { buffer.drain(send) } else { Ok(()) }
            })?;
            buffer.drain(send).map(|()| (contents, notes))
        });

        let paced = stream::unfold((&mut batches, tokio::time::Instant::now()), async |(batches, due)| {
            let batch: Batch = batches.recv().await?;
            let Some(rate) = args.rate else { return Some((batch, (batches, due))) };
            let next = due.max(tokio::time::Instant::now())
                + Duration::from_secs(batch.marks.len() as u64) / rate.get();
            tokio::time::sleep_until(due).await;
            Some((batch, (batches, next)))
        });
        let (client, counting) = (&self.client, &self.counting);
        let calls = paced.map(async |Batch { marks, sources }| {
            let counts = marks.iter().any(|mark| counting.contains(&mark.namespace));
            let request_id = if counts { format!("import-{:x}", fastrand::u128(..)) } else { String::new() };
            let request = BatchMarkSeenRequest { marks, request_id, ..Default::default() };
            let call = async || client.clone().batch_mark_seen(request.clone()).await;
            (send::retrying(progress, call).await, sources)
        });

        let mut replies = std::pin::pin!(calls.buffer_unordered(CALLS_AT_ONCE));
        while let Some((reply, sources)) = replies.next().await {
            let reply = reply?;
            self.imported += u64::from(reply.recorded_entries);
            self.too_old += u64::from(reply.ignored_entries);
            progress.inc(sources.len() as u64);
            for failure in reply.failures {
                let &source =
                    sources.get(failure.index as usize).context("the server's reply fits no row")?;
                let problem =
                    format!("the server answered {:?}: {}", Code::from(failure.code), failure.message);
                self.refused.bad_row(&logs.place(source), &problem)?;
            }
        }
        reading.await?
    }
}
