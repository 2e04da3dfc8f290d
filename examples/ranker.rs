//! A ranker that pages through a feed.
//!
//! ```sh
//! cargo run --release -- serve --config examples/unseen.toml
//! cargo run --manifest-path clients/rust/Cargo.toml --example ranker [HOST:PORT,...]
//! ```

use std::error::Error;
use std::time::Duration;

use unseen_client::{Client, FilterRequest, Mark, Marker, TakeRequest};

const PAGE: u32 = 5;

/// A feed with repeats is better than one that does not load.
const DEADLINE: Duration = Duration::from_millis(500);

/// How long the last marks may hold up the exit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

struct Candidate {
    id: String,
    repost_of: Option<String>,
}

/// Stands in for the model: the same ranking for every page, with one repost in it.
fn rank() -> Vec<Candidate> {
    (0..40)
        .map(|n| Candidate { id: format!("post-{n}"), repost_of: (n == 3).then(|| "post-0".into()) })
        .collect()
}

async fn next_page(
    client: &Client,
    marker: &Marker,
    user: &str,
    on_screen: &[String],
) -> Result<Vec<String>, Box<dyn Error>> {
    let candidates = rank();
    let mut filter = FilterRequest::new(user, candidates.iter().map(|candidate| &candidate.id))
        .namespaces(["default", "shown", "recent", "dismissed"])
        .limit(PAGE)
        .min_results(PAGE)
        .exclude_ids(on_screen);
    for candidate in &candidates {
        if let Some(original) = &candidate.repost_of {
            filter = filter.related(&candidate.id, [original]);
        }
    }

    let page = client.take(TakeRequest::new(filter, "served")).await?;
    if let Some(error) = &page.degraded {
        // Dismissed posts are among these. What must never be shown needs a hard filter in `rank` too.
        eprintln!("serving unfiltered candidates: {error}");
        // The service did not hold this page, so it could come again once the service is back.
        mark(marker, user, &page.post_ids, "served");
    }
    Ok([page.post_ids, page.refill_ids].concat())
}

/// A full queue, after a long outage, is no reason to fail a page.
fn mark(marker: &Marker, user: &str, posts: &[String], namespace: &str) {
    if let Err(error) = marker.mark(Mark::new(user, posts).namespace(namespace)) {
        eprintln!("not marked in {namespace}: {error}");
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let addresses = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:50051".into());
    let client = Client::builder(addresses.split(',')).build()?.with_timeout(DEADLINE).with_fail_open(true);
    let marker = client.marker().on_refusal(|refusal| eprintln!("mark refused: {}", refusal.error)).start();

    let user = format!("visitor-{}", fastrand::u64(..));
    let mut on_screen = Vec::new();
    for number in 1..=3 {
        let page = next_page(&client, &marker, &user, &on_screen).await?;
        println!("page {number}: {}", page.join(" "));
        // In production the consumer of impression events does this.
        for namespace in ["shown", "recent"] {
            mark(&marker, &user, &page, namespace);
        }
        on_screen.extend(page);
    }
    if let Err(left) = marker.close(CLOSE_TIMEOUT).await {
        eprintln!("impressions not recorded: {left}");
    }
    Ok(())
}
