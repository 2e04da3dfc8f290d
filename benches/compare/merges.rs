//! What many guests cost the account that they were merged into.

use std::time::{Duration, Instant};

use anyhow::Result;
use prost::Message;
use unseen::proto::*;

use crate::drive::{check, typical};
use crate::filter::IN_FLIGHT;
use crate::grpc::{Grpc, frame, judged};
use crate::process::{Build, FEED_CONFIG, directory, peak_memory};
use crate::workload::{self, CANDIDATES};

const MARKS_A_GUEST: usize = 5;

fn shown(user: &str, posts: &[String]) -> Mark {
    Mark { user_id: user.into(), post_ids: posts.into(), namespace: "shown".into(), seen_at: None }
}

/// Gives `account` the marks of `posts`, by way of a guest for each few of them.
async fn gather(grpc: &Grpc, account: &str, posts: &[String]) -> Result<()> {
    for (number, posts) in posts.chunks(MARKS_A_GUEST).enumerate() {
        let guest = format!("{account}-guest-{number}");
        grpc.load([vec![shown(&guest, posts)]].into_iter()).await?;
        grpc.merge(&guest, account).await?;
    }
    Ok(())
}

pub async fn run(build: &Build, time: Duration) -> Result<()> {
    let data = directory()?;
    let server = build.serve(data.path(), &[&FEED_CONFIG[..], &["--cache-size", "32MiB"]].concat())?;
    let (grpc, pid) = (Grpc::connect(server.address).await?, server.pid());
    println!("\n| Merges by {} | |\n|---|---|", build.name);

    let user = workload::users("user", 1, 1_000 * MARKS_A_GUEST, CANDIDATES).remove(0);
    gather(&grpc, "account", &user.marks).await?;
    grpc.load([vec![shown("alone", &user.marks)]].into_iter()).await?;
    for (name, user_id) in [("one user's 5,000 marks", "alone"), ("1,000 guests of 5 marks", "account")] {
        let (post_ids, namespaces) = (user.candidates.clone(), vec!["shown".into()]);
        let request = FilterRequest { user_id: user_id.into(), post_ids, namespaces, ..Default::default() };
        // One impression hides nothing there.
        let judge = |_, reply| check(FilterResponse::decode(reply)?.post_ids.len() > CANDIDATES - 10);
        let filter = judged(&grpc, "Filter", vec![frame(&request)], judge).await?;
        println!("| Filter on {name} | {:.1} µs |", typical(&filter, IN_FLIGHT, time / 3, pid).await?.cpu);
    }

    let posts = workload::users("user", 2, 1_500 * MARKS_A_GUEST + 50_000, 0).remove(1).marks;
    let (marked, unmarked) = posts.split_at(1_500 * MARKS_A_GUEST);
    gather(&grpc, "source", marked).await?;
    for posts in unmarked.chunks(10_000) {
        let (post_ids, namespaces) = (posts.into(), vec!["shown".into()]);
        let request =
            UnmarkSeenRequest { user_id: "source".into(), post_ids, namespaces, ..Default::default() };
        grpc.call("UnmarkSeen", frame(&request)).await?;
    }
    let (before, started) = (peak_memory(pid)?, Instant::now());
    let outcome = match grpc.merge("source", "target").await {
        Ok(()) => format!("{} KB", grpc.stored_bytes("target").await? / 1_000),
        Err(_) => "an error".to_owned(),
    };
    println!(
        "| A merge of 1,500 guests and 50,000 unmarks, {} KB | {outcome} in {} ms; peak memory from {before} to {} MiB |",
        grpc.stored_bytes("source").await? / 1_000,
        started.elapsed().as_millis(),
        peak_memory(pid)?
    );
    Ok(())
}
