//! A million users with heavy-tailed histories, on the default cache size.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::drive::arrive;
use crate::grpc::{Grpc, Sweeper, histories, history};
use crate::mark::{POSTS_A_MARK, WRITERS, marks};
use crate::process::{Build, Process, cpu, directory, disk_bytes, peak_memory};
use crate::workload::{self, post_id};

const USERS: usize = 1_000_000;
const MORE_MARKS: usize = 5_000_000;

/// Pareto with shape 1.1: a median of 15 marks, and at most 20,000.
fn activity(user: usize) -> usize {
    let luck = Rng::with_seed(user as u64).f64();
    ((8.0 / (1.0 - luck).powf(1.0 / 1.1)) as usize).min(20_000)
}

/// Kills the server, and times the next one until it has answered.
async fn restart(
    server: Process,
    data_dir: &Path,
    probe: &[workload::User],
    after: &str,
) -> Result<(Process, Grpc)> {
    println!("| peak memory, {after} | {} MiB |", peak_memory(server.pid())?);
    drop(server);
    let started = Instant::now();
    let server = Process::unseen(data_dir, &[])?;
    let grpc = Grpc::connect(server.address).await?;
    grpc.filters(probe).await.map(drop)?;
    println!("| ready after `kill -9`, {after} | {:.1} s |", started.elapsed().as_secs_f64());
    Ok((server, grpc))
}

pub async fn run() -> Result<()> {
    let (data, probe) = (directory()?, workload::users("probe", 1, 3_000, 1_000));
    println!("\n| 1,000,000 users, {} marks | |\n|---|---|", (0..USERS).map(activity).sum::<usize>());
    let server = Process::unseen(data.path(), &[])?;
    let (mut rng, mut users) = (Rng::with_seed(1), (0..USERS).peekable());
    let batches = std::iter::from_fn(|| {
        let (mut batch, mut ids) = (Vec::new(), 0);
        while let Some(user) = users.next_if(|_| ids < 25_000) {
            let posts: Vec<_> = (0..activity(user)).map(|_| post_id(&mut rng)).collect();
            ids += posts.len();
            batch.extend(history(&format!("user-{user}"), &posts, (posts.len() / 16).max(4)));
        }
        (ids > 0).then_some(batch)
    });
    Grpc::connect(server.address).await?.load(histories(&probe).chain(batches)).await?;
    drop(restart(server, data.path(), &probe, "loading").await?);

    let (sweeper, started) = (Sweeper::start(data.path(), &[])?, Instant::now());
    sweeper.swept().await?;
    println!("| first sweep, which seals the backfill | {:.0} s |", started.elapsed().as_secs_f64());
    let (server, grpc) = restart(sweeper.process, data.path(), &probe, "sweeping").await?;

    // Users mark as often as they did before.
    let mut totals: Vec<_> = (0..USERS).map(activity).collect();
    (1..USERS).for_each(|user| totals[user] += totals[user - 1]);
    let mark = marks(&grpc, |rng| {
        let lot = rng.usize(..totals[USERS - 1]);
        format!("user-{}", totals.partition_point(|&total| total <= lot))
    });
    let (calls, started) = (MORE_MARKS / POSTS_A_MARK, Instant::now());
    stream::iter(0..calls).map(|n| mark(n)).buffer_unordered(WRITERS).try_collect::<()>().await?;
    println!("| durable MarkSeen calls a second | {:.0} |", calls as f64 / started.elapsed().as_secs_f64());
    let disk = disk_bytes(data.path())? as f64;
    drop(restart(server, data.path(), &probe, "5 million more marks").await?);

    let sweeper = Sweeper::of(&Build::today(), "5s", data.path(), &[])?;
    Grpc::connect(sweeper.process.address).await?.describe(&probe[0]).await?;
    let (before, started) = (cpu(sweeper.process.pid())?, Instant::now());
    sweeper.swept().await?;
    let used = (cpu(sweeper.process.pid())? - before).as_secs_f64();
    println!("| a later sweep | {used:.1} s of CPU, in {:.0} s |", started.elapsed().as_secs_f64() - 5.0);
    let live = sweeper.metric("stored_bytes")?;
    println!(
        "| disk | {:.0} MB, {:.1} times the {:.0} MB that are live |",
        disk / 1e6,
        disk / live,
        live / 1e6
    );
    drop(sweeper);
    for (name, interval) in [("alone", "1h"), ("beside a sweep", "1ms")] {
        let sweeper = Sweeper::of(&Build::today(), interval, data.path(), &[])?;
        let grpc = Grpc::connect(sweeper.process.address).await?;
        let latencies = arrive(&grpc.filters(&probe).await?.1, 2_000.0, Duration::from_secs(5)).await?;
        println!("| Filter's p99 at 2,000 calls a second, {name} | {} µs |", latencies.micros(0.99));
    }
    Ok(())
}
