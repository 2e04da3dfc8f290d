//! The real binary beside its alternatives, over loopback. Linux only, since CPU
//! and memory come from /proc. `docs/benchmarks.md` gives the method.

mod drive;
mod filter;
mod grpc;
mod import;
mod mark;
mod overload;
mod process;
mod resp;
mod scale;
mod workload;

use std::time::Duration;

use anyhow::Result;
use clap::Parser;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Filter beside a sorted set and RedisBloom, and on a shared store
    Filter,
    /// Filter with a cold cache, many candidates, or a heavy user
    Shapes,
    /// Filter's latency while marks and a sweep run
    Interference,
    /// Durable marks beside a sorted set
    Mark,
    /// Five times the load that the server can take
    Overload,
    /// A million users (some minutes)
    Scale,
    /// `unseen import` of 1 and 10 million events (some minutes)
    Import,
}

#[derive(Parser)]
struct Args {
    #[arg(default_values = ["filter", "shapes", "interference", "mark"])]
    parts: Vec<Part>,

    /// A server of your own that has the BF commands. Keys under `unseen-bench:` are made and removed
    #[arg(long, value_name = "127.0.0.1:PORT")]
    redisbloom: Option<std::net::SocketAddr>,

    /// The length of one measurement
    #[arg(long, default_value_t = 3)]
    seconds: u64,

    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// One thread, which leaves the other cores to the server under test.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let time = Duration::from_secs(args.seconds);
    for part in args.parts {
        match part {
            Part::Filter => filter::beside_the_alternatives(args.redisbloom, time).await?,
            Part::Shapes => filter::shapes(time).await?,
            Part::Interference => mark::interference(time).await?,
            Part::Mark => mark::beside_a_sorted_set(time).await?,
            Part::Overload => overload::run(time).await?,
            Part::Scale => scale::run().await?,
            Part::Import => import::run().await?,
        }
    }
    Ok(())
}
