//! `unseen top`.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::client::{ClientArgs, explain};
use super::terminal::{self, count};
use super::tokens;
use crate::proto::admin_client::AdminClient;
use crate::proto::{self, GetTrafficRequest};
use crate::traffic::{Incompatible, MAX_TOP, Period, Tally};

#[derive(clap::Args)]
pub struct Args {
    /// A server, such as http://127.0.0.1:50051. Give each replica once
    #[arg(long, env = "UNSEEN_SERVER", required = true, value_delimiter = ',', value_name = "URL")]
    server: Vec<String>,

    /// The length of each list
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u8).range(1..=MAX_TOP as i64), value_name = "N")]
    limit: u8,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    client: ClientArgs,
}

pub async fn run(mut args: Args) -> Result<()> {
    args.server.sort();
    args.server.dedup();
    let replies = try_join_all(args.server.iter().map(|server| ask(&args.client, server))).await?;
    let (mut minutes, mut hour) = (Period::default(), Period::default());
    for (server, reply) in args.server.iter().zip(replies) {
        let merged = merge(&mut minutes, reply.last_minutes).and_then(|()| merge(&mut hour, reply.last_hour));
        merged.with_context(|| format!("cannot use the reply of {server}"))?;
    }

    let limit = args.limit.into();
    if args.json {
        terminal::print_json(
            &json!({ "last_minutes": as_json(&minutes, limit), "last_hour": as_json(&hour, limit) }),
        )
    } else {
        terminal::print(format_args!(
            "{}\n\n{}",
            as_text("Last minutes", &minutes, limit),
            as_text("Last hour", &hour, limit)
        ))
    }
}

async fn ask(client: &ClientArgs, server: &str) -> Result<proto::GetTrafficResponse> {
    let mut request = tonic::Request::new(GetTrafficRequest { limit: 1, include_sketches: true });
    request.set_timeout(Duration::from_secs(10));
    let reply =
        AdminClient::new(client.connect(server, tokens::ADMIN_VARIABLE).await?).get_traffic(request).await;
    Ok(reply.map_err(|status| explain(&status)).with_context(|| format!("cannot ask {server}"))?.into_inner())
}

/// Adds one replica's part of the same stretch of time.
fn merge(all: &mut Period, part: Option<proto::Period>) -> Result<(), Incompatible> {
    let part = part.ok_or(Incompatible)?;
    all.seconds = all.seconds.max(part.seconds);
    for (tally, activity) in [(&mut all.users, part.users), (&mut all.posts, part.posts)] {
        let sketches = activity.and_then(|activity| activity.sketches).ok_or(Incompatible)?;
        tally.merge(&Tally::from_parts(
            &sketches.count_min,
            &sketches.hyper_log_log,
            &sketches.candidates,
        )?)?;
    }
    Ok(())
}

fn as_json(period: &Period, limit: usize) -> Value {
    let activity = |tally: &Tally| {
        let top: Vec<_> =
            tally.top(limit).into_iter().map(|(id, count)| json!({ "id": id, "count": count })).collect();
        json!({
            "total": tally.total(),
            "top": top,
            "count_error": tally.count_error(),
            "distinct": tally.distinct(),
            "distinct_error": tally.distinct_error(),
        })
    };
    json!({ "seconds": period.seconds, "users": activity(&period.users), "posts": activity(&period.posts) })
}

fn as_text(title: &str, period: &Period, limit: usize) -> String {
    let section = |tally: &Tally, ids: &str, events: &str| {
        let (total, distinct) = (count(tally.total()), count(tally.distinct()));
        let mut text =
            format!("{total} {events}, about {distinct} distinct {ids}s ({})", tally.distinct_error());
        let rows = tally
            .top(limit)
            .into_iter()
            .map(|(id, n)| vec![format!("  {}", terminal::escape(&id)), count(n)]);
        let rows: Vec<_> = [vec![format!("  {ids}"), events.to_owned()]].into_iter().chain(rows).collect();
        if rows.len() > 1 {
            text += &format!("\n{}\n  ({})", terminal::table(&rows), tally.count_error());
        }
        text
    };
    format!(
        "== {title} ({}) ==\n{}\n\n{}",
        humantime::format_duration(Duration::from_secs(period.seconds.into())),
        section(&period.users, "user", "calls"),
        section(&period.posts, "post", "marks"),
    )
}
