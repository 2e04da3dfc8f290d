//! Five times the load that the server can take.
//!
//! The server is held to one core. Run this under `taskset -c 1`, to keep the sender
//! on another.

use std::cell::Cell;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;

use crate::drive::{arrive, saturate};
use crate::grpc::{Grpc, filter_request, histories, prepare};
use crate::process::{Process, UNSEEN, directory, peak_memory};
use crate::workload::{self, CANDIDATES};

/// Together they can have more calls open than the server admits.
const CONNECTIONS: usize = 32;

/// The defaults of `--max-in-flight` and `--max-streams`.
const ADMITTED: usize = 1_024;
const STREAMS: usize = 256;

pub async fn run(time: Duration) -> Result<()> {
    let (whales, reference) = (workload::users("whale", 1, 1_000_000, CANDIDATES), workload::reference());
    let data = directory()?;
    prepare(data.path(), &[], histories(&whales).chain(histories(&reference))).await?;

    println!("\n| Load | Answered a second | Of the peak | Refused or late | Not sent | Peak memory, MiB |");
    println!("|---|---|---|---|---|---|");
    for (name, users) in [("largest user", &whales), ("reference users", &reference)] {
        let mut pinned = Command::new("taskset");
        pinned.args(["--cpu-list", "0", UNSEEN]);
        let server = Process::serve(pinned, data.path(), &[])?;
        let connections = try_join_all((0..CONNECTIONS).map(|_| Grpc::connect(server.address))).await?;
        let (_, checked) = connections[0].filters(users).await?;
        let (mut peak, mut best) = (0.0, 0);
        for in_flight in [16, 64, 256] {
            let rate = saturate(&checked, in_flight, time, server.pid()).await?.per_second;
            if rate > peak {
                (peak, best) = (rate, in_flight);
            }
        }
        let row = |load: &str, [answered, refused, not_sent]: [f64; 3]| {
            let (share, memory) = (100.0 * answered / peak, peak_memory(server.pid())?);
            println!(
                "| {name}, {load} | {answered:.0} | {share:.0}% | {refused:.0} | {not_sent:.0} | {memory} |"
            );
            anyhow::Ok(())
        };
        row(&format!("the peak, at {best} in flight"), [peak, 0.0, 0.0])?;

        let requests: Vec<_> = users.iter().map(filter_request).collect();
        for (load, rate, timeout) in [
            ("5 times the limit in flight", None, None),
            ("5 times the peak rate", Some(5.0 * peak), None),
            ("the same with a deadline of 1 s", Some(5.0 * peak), Some("1S")),
        ] {
            row(load, flood(&connections, &requests, rate, timeout, 3 * time, server.pid()).await?)?;
            let after = saturate(&checked, best, Duration::from_secs(1), server.pid()).await?;
            row("the second after", [after.per_second, 0.0, 0.0])?;
        }
    }
    Ok(())
}

/// Calls at `rate`, or else from callers that each call again at once. Gives how many
/// calls a second were answered, were refused or late, and found all streams in use.
async fn flood(
    connections: &[Grpc],
    requests: &[Bytes],
    rate: Option<f64>,
    timeout: Option<&str>,
    time: Duration,
    pid: u32,
) -> Result<[f64; 3]> {
    let (started, counts) = (Instant::now(), <[Cell<f64>; 3]>::default());
    let [answered, refused, not_sent] = &counts;
    let open = vec![Cell::new(0); CONNECTIONS];
    let call = async |n: usize| {
        let (connection, open) = (&connections[n % CONNECTIONS], &open[n % CONNECTIONS]);
        let count = if rate.is_some() && open.get() == STREAMS {
            not_sent
        } else {
            open.update(|open| open + 1);
            let reply = connection.try_call("Filter", requests[n % requests.len()].clone(), timeout).await?;
            open.update(|open| open - 1);
            if reply.is_some() { answered } else { refused }
        };
        // What is left when the load ends is no longer under overload.
        if started.elapsed() <= time {
            count.update(|count| count + 1.0 / time.as_secs_f64());
        }
        Ok(())
    };
    if let Some(rate) = rate {
        // One call for each connection at a time: waking for every call would take much of the core.
        let round =
            async |n: usize| try_join_all((n * CONNECTIONS..).take(CONNECTIONS).map(&call)).await.map(drop);
        arrive(&round, rate / CONNECTIONS as f64, time).await?;
    } else {
        saturate(&call, 5 * ADMITTED, time, pid).await?;
    }
    ensure!(refused.get() > 0.0, "the server was not overloaded");
    Ok(counts.each_ref().map(Cell::get))
}
