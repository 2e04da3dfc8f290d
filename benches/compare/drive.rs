//! Sending load, and measuring it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;

use crate::process::cpu;

/// Makes call number `n`, and checks its answer.
pub trait Call: AsyncFn(usize) -> Result<()> {}
impl<F: AsyncFn(usize) -> Result<()>> Call for F {}

#[derive(Clone, Copy)]
pub struct Throughput {
    pub per_second: f64,
    /// Microseconds a call.
    pub cpu: f64,
}

/// Keeps `in_flight` calls going for `time`, and charges the CPU of process `pid` to them.
pub async fn saturate(call: &impl Call, in_flight: usize, time: Duration, pid: u32) -> Result<Throughput> {
    let (calls, cpu_before, started) = (Cell::new(0), cpu(pid)?, Instant::now());
    let caller = async |_| {
        while started.elapsed() < time {
            call(calls.replace(calls.get() + 1)).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..in_flight).map(caller)).await?;
    let calls = calls.get() as f64;
    Ok(Throughput {
        per_second: calls / started.elapsed().as_secs_f64(),
        cpu: (cpu(pid)? - cpu_before).as_secs_f64() * 1e6 / calls,
    })
}

/// Makes `count` calls, `in_flight` at a time, and charges the CPU of all `pids` to them.
pub async fn repeat(call: &impl Call, count: usize, in_flight: usize, pids: &[u32]) -> Result<Throughput> {
    let used = || cpu_of_all(pids);
    let (calls, cpu_before, started) = (Cell::new(0), used()?, Instant::now());
    let caller = async |_| {
        while calls.get() < count {
            call(calls.replace(calls.get() + 1)).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..in_flight).map(caller)).await?;
    let count = count as f64;
    Ok(Throughput {
        per_second: count / started.elapsed().as_secs_f64(),
        cpu: (used()? - cpu_before).as_secs_f64() * 1e6 / count,
    })
}

pub fn cpu_of_all(pids: &[u32]) -> Result<Duration> {
    pids.iter().map(|&pid| cpu(pid)).sum()
}

pub fn check(is_right: bool) -> Result<()> {
    anyhow::ensure!(is_right, "an answer is wrong");
    Ok(())
}

pub fn middle(mut runs: Vec<f64>) -> f64 {
    runs.sort_by(f64::total_cmp);
    runs[runs.len() / 2]
}

/// Prints each system's middle figures, and how they stand to the first system's in the same runs.
pub fn compare(title: &str, names: &[&str], runs: &[Vec<Throughput>]) {
    println!("\n| {title} | CPU, µs | Times less | A second | Times as many |\n|---|---|---|---|---|");
    for (index, name) in names.iter().enumerate() {
        let of = |value: fn(Throughput, Throughput) -> f64| {
            middle(runs.iter().map(|run| value(run[0], run[index])).collect())
        };
        let (cpu, less) = (of(|_, own| own.cpu), of(|first, own| first.cpu / own.cpu));
        let (rate, more) = (of(|_, own| own.per_second), of(|first, own| own.per_second / first.per_second));
        println!("| {name} | {cpu:.1} | {less:.2} | {rate:.0} | {more:.2} |");
    }
}

/// The middle of three runs, by CPU.
pub async fn typical(call: &impl Call, in_flight: usize, time: Duration, pid: u32) -> Result<Throughput> {
    let mut runs = Vec::new();
    for _ in 0..3 {
        runs.push(saturate(call, in_flight, time, pid).await?);
    }
    runs.sort_by(|a, b| a.cpu.total_cmp(&b.cpu));
    Ok(runs[1])
}

/// Sorted.
pub struct Latencies(Vec<Duration>);

impl Latencies {
    pub fn micros(&self, quantile: f64) -> u128 {
        self.0[((self.0.len() - 1) as f64 * quantile) as usize].as_micros()
    }
}

/// Starts `rate` calls a second for `time`, whatever the answers do. Each is timed
/// from when it was due, so that a stall counts against every call it delays.
pub async fn arrive(call: &impl Call, rate: f64, time: Duration) -> Result<Latencies> {
    let (sender, mut due) = tokio::sync::mpsc::unbounded_channel();
    // A thread, because the runtime's timer ticks only once a millisecond.
    std::thread::spawn(move || {
        let started = Instant::now();
        (0..(rate * time.as_secs_f64()) as usize).try_for_each(|n| {
            let at = started + Duration::from_secs_f64(n as f64 / rate);
            std::thread::sleep(at.saturating_duration_since(Instant::now()));
            sender.send((n, at))
        })
    });
    let (mut in_flight, mut latencies) = (FuturesUnordered::new(), Vec::new());
    loop {
        tokio::select! {
            Some((n, at)) = due.recv() => in_flight.push(async move { call(n).await.map(|()| at.elapsed()) }),
            Some(latency) = in_flight.next() => latencies.push(latency?),
            else => break,
        }
    }
    latencies.sort_unstable();
    Ok(Latencies(latencies))
}
