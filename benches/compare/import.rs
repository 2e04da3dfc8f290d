//! `unseen import` of a shuffled log into a durable server.

use std::io::{BufWriter, Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::process::{Process, UNSEEN, directory, peak_memory};
use crate::workload::{post_id, seen_at};

pub async fn run() -> Result<()> {
    println!(
        "\n| Events | Users | Seconds | Events a second | Times the first | Import's peak memory, MiB |"
    );
    println!("|---|---|---|---|---|---|");
    let mut first = None;
    for (events, users) in [(1_000_000, 100_000), (10_000_000, 100_000), (10_000_000, 1_000_000)] {
        let (data, mut rng) = (directory()?, Rng::with_seed(1));
        let path = data.path().join("log.csv");
        let mut log = BufWriter::new(std::fs::File::create(&path)?);
        writeln!(log, "user_id,post_id,timestamp")?;
        for _ in 0..events {
            let time = seen_at(rng.usize(..events), events).duration_since(UNIX_EPOCH)?.as_secs();
            writeln!(log, "user-{},{},{time}", rng.usize(..users), post_id(&mut rng))?;
        }
        log.into_inner()?.sync_all()?;

        let server = Process::unseen(&data.path().join("data"), &[])?;
        let (started, mut memory) = (Instant::now(), 0);
        let mut import = Command::new(UNSEEN);
        let mut import = import
            .args(["import", "--server", &server.address.to_string()])
            .arg(path)
            .stdout(Stdio::piped())
            .spawn()?;
        while import.try_wait()?.is_none() {
            memory = peak_memory(import.id()).unwrap_or(memory);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let (seconds, mut summary) = (started.elapsed().as_secs_f64(), String::new());
        import.stdout.context("no output")?.read_to_string(&mut summary)?;
        ensure!(summary.replace(',', "").starts_with(&format!("{events} rows imported")), "{summary}");
        let (rate, times) = (events as f64 / seconds, seconds / *first.get_or_insert(seconds));
        println!("| {events} | {users} | {seconds:.1} | {rate:.0} | {times:.1} | {memory} |");
    }
    Ok(())
}
