//! Five times the load that the server can take.
//!
//! The server is held to one core, and the calls are for a user with a million
//! marks. They are then so much dearer to answer than to send that one other core
//! can send five times too many. Run it under `taskset -c 1`, to keep the sender there.

use std::cell::Cell;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::drive::{arrive, saturate, typical};
use crate::filter::IN_FLIGHT;
use crate::grpc::{Grpc, filter_request, histories, prepare};
use crate::process::{Process, UNSEEN, directory, peak_memory};
use crate::workload::{self, CANDIDATES};

/// Together they can have more calls open than the server admits.
const CONNECTIONS: usize = 32;

pub async fn run(time: Duration) -> Result<()> {
    let (whales, reference) = (workload::users("whale", 1, 1_000_000, CANDIDATES), workload::reference());
    let data = directory()?;
    prepare(data.path(), &[], histories(&whales).chain(histories(&reference))).await?;

    println!(
        "\n| Load | Sent a second | Answered a second | Of the peak | Peak memory, MiB |\n|---|---|---|---|---|"
    );
    for (name, users, is_by_rate) in [("largest user", &whales, true), ("reference users", &reference, false)]
    {
        let mut pinned = Command::new("taskset");
        pinned.args(["--cpu-list", "0", UNSEEN]);
        let server = Process::serve(pinned, data.path(), &[])?;
        let connections = try_join_all((0..CONNECTIONS).map(|_| Grpc::connect(server.address))).await?;
        let (_, checked) = connections[0].filters(users).await?;
        let peak = typical(&checked, IN_FLIGHT, time, server.pid()).await?.per_second;
        let row = |load: &str, sent: f64, answered: f64| {
            let (share, memory) = (100.0 * answered / peak, peak_memory(server.pid())?);
            println!("| {name}, {load} | {sent:.0} | {answered:.0} | {share:.0}% | {memory} |");
            anyhow::Ok(())
        };
        row("16 in flight", peak, peak)?;

        let requests: Vec<_> = users.iter().map(filter_request).collect();
        let (sent, answered) = (Cell::new(0.0), Cell::new(0.0));
        let call = async |n: usize| {
            let reply =
                connections[n % CONNECTIONS].try_call("Filter", requests[n % requests.len()].clone()).await?;
            sent.set(sent.get() + 1.0);
            answered.set(answered.get() + f64::from(reply.is_some()));
            Ok(())
        };
        let started = Instant::now();
        let load = if is_by_rate {
            arrive(&call, 5.0 * peak, 3 * time).await.map(|_| "5 times the peak rate")?
        } else {
            saturate(&call, 5 * 1_024, 3 * time, server.pid()).await.map(|_| "5 times the limit in flight")?
        };
        let seconds = started.elapsed().as_secs_f64();
        ensure!(answered.get() > 0.0, "nothing was answered");
        row(load, sent.get() / seconds, answered.get() / seconds)?;

        let after = saturate(&checked, IN_FLIGHT, Duration::from_secs(1), server.pid()).await?.per_second;
        row("the second after", after, after)?;
    }
    Ok(())
}
