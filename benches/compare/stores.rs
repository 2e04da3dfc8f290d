//! The feed on Kvrocks beside Valkey, with far more data than Kvrocks caches.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::drive::{arrive, repeat};
use crate::feed::{PAGES_A_VISIT, Visitor, in_turn, visitors};
use crate::filter::IN_FLIGHT;
use crate::grpc::{Grpc, copy_name, prepare};
use crate::process::{FEED_CONFIG, Process, cpu, directory, disk_bytes, proc_value};
use crate::resp::{Pipeline, Resp};

const IDLE_USERS: usize = 130_000;

/// Those of `docs/replicas.md`, with 32 MiB of block cache and two write buffers of 16 MiB.
pub const KVROCKS: [[&str; 2]; 6] = [
    ["--rocksdb.write_options.sync", "yes"],
    ["--lua-strict-key-accessing", "yes"],
    ["--rocksdb.block_cache_size", "32"],
    ["--rocksdb.write_buffer_size", "16"],
    ["--rocksdb.max_write_buffer_number", "2"],
    ["--workers", "4"],
];

async fn row(name: &str, store: &Process, data: &Path) -> Result<()> {
    let (all, url, redis) = (visitors(1_000), store.url(), Resp::connect(store.address).await?);
    let flags = [&FEED_CONFIG[..], &["--store", &url, "--store-timeout", "10s"]].concat();
    prepare(data, &flags, all.iter().map(Visitor::history)).await?;
    let loader = Process::unseen(data, &flags)?;
    let grpc = Grpc::connect(loader.address).await?;
    grpc.copy(&all[0].id, IDLE_USERS).await?;
    let bytes = grpc.stored_bytes(&copy_name(0)).await?;
    let (live, started) = (f64::from(bytes) * (IDLE_USERS + all.len()) as f64, std::time::Instant::now());
    drop(loader);
    let mut disk = String::new();
    if name == "Kvrocks" {
        redis.call(Pipeline::default().and(&["COMPACT"])).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        while !redis
            .call(Pipeline::default().and(&["INFO"]))
            .await?
            .windows(16)
            .any(|text| text == b"is_compacting:no")
        {
            ensure!(started.elapsed().as_secs() < 1_800, "the compaction never ended");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        // The archive is the log that is kept for replicas, for a time that the config sets.
        disk = format!("{:.2}", (disk_bytes(data)? - disk_bytes(&data.join("db/archive"))?) as f64 / live);
    }

    let replica = Process::unseen(data, &flags)?;
    let (grpc, (paced, flat_out)) = (Grpc::connect(replica.address).await?, all.split_at(500));
    let pages = async |visitors, n| in_turn(visitors, n).0.page(&grpc, in_turn(visitors, n).1).await;
    let latencies =
        arrive(&async |n| pages(paced, n).await, 500.0, Duration::from_secs(PAGES_A_VISIT as u64)).await?;
    let (count, before) = (flat_out.len() * PAGES_A_VISIT, cpu(replica.pid())?);
    let run = repeat(&async |n| pages(flat_out, n).await, count, IN_FLIGHT, &[store.pid()]).await?;
    let own = (cpu(replica.pid())? - before).as_micros() / count as u128;
    let ([p50, p99], resident) = (
        [0.5, 0.99].map(|share| latencies.micros(share)),
        proc_value(store.pid(), "status", "VmRSS:")? >> 10,
    );
    println!(
        "| {name} | {:.0} | {resident} | {disk} | {p50} / {p99} | {:.0} | {own} | {:.0} |",
        live / 1_048_576.0,
        run.cpu,
        run.per_second
    );
    Ok(())
}

pub async fn run() -> Result<()> {
    println!(
        "\n| Store | Live, MiB | Resident, MiB | Disk, times live | Page p50 / p99, µs | Store's CPU, µs | Replica's CPU, µs | Pages a second |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let data = directory()?;
    row("Valkey", &Process::durable_valkey(data.path())?, data.path()).await?;
    let data = directory()?;
    row("Kvrocks", &Process::kvrocks(data.path(), KVROCKS.as_flattened())?, data.path()).await
}
