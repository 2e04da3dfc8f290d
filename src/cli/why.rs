//! `unseen why`.

use anyhow::Result;
use serde::Serialize;

use super::client::{ReaderArgs, explain};
use super::terminal::{self, date, escape};
use crate::grpc::time_of;
use crate::proto::{CheckRequest, DescribeUserRequest, Hit, NamespaceSettings};

#[derive(clap::Args)]
pub struct Args {
    user: String,
    post: String,

    #[command(flatten)]
    reader: ReaderArgs,
}

/// What one namespace has of the post. The field names are the keys of `--json`.
#[derive(Serialize)]
struct Finding {
    namespace: String,
    hidden: bool,
    impressions: u32,
    max_impressions: Option<u32>,
    last_seen_after: String,
    last_seen_before: String,
    hidden_until: Option<String>,
    certain: bool,
    refill: bool,
}

impl Finding {
    fn new(hit: &Hit, settings: &NamespaceSettings) -> Self {
        Self {
            namespace: hit.namespace.clone(),
            hidden: hit.hidden,
            impressions: hit.impressions,
            max_impressions: (settings.max_impressions > 0).then_some(settings.max_impressions),
            last_seen_after: date(time_of(hit.last_seen_after)),
            last_seen_before: date(time_of(hit.last_seen_before)),
            hidden_until: hit.hidden_until.map(|until| date(time_of(Some(until)))),
            certain: hit.certain,
            refill: settings.refill,
        }
    }

    fn text(&self) -> String {
        let Self { last_seen_after: after, last_seen_before: before, impressions, .. } = self;
        let verdict = match (self.hidden, &self.hidden_until) {
            (true, Some(until)) => format!("hides it until {until}"),
            (true, None) => "hides it".to_owned(),
            (false, _) => "does not hide it".to_owned(),
        };
        let mut lines = vec![format!("{}: {verdict}", escape(&self.namespace))];
        lines.extend(
            self.max_impressions.map(|most| format!("impressions: {impressions}; {most} hide a post")),
        );
        lines.push(match after == before {
            true => format!("last seen at {after}"),
            false => format!("last seen between {after} and {before}"),
        });
        lines.push(match self.certain {
            true => "certain: it is in an exact list".to_owned(),
            false => "not certain: it rests on Bloom bits, which are rarely wrong".to_owned(),
        });
        lines.join("\n  ")
    }
}

pub async fn run(Args { user, post, reader }: Args) -> Result<()> {
    let (mut client, known) = reader.connect().await?;
    let namespaces: Vec<_> = known.iter().map(|one| one.name.clone()).collect();
    let request =
        CheckRequest { user_id: user.clone(), post_ids: vec![post.clone()], namespaces: namespaces.clone() };
    let hits = client.check(request).await.map_err(|status| explain(&status))?.into_inner().hits;
    let finding =
        |one: &NamespaceSettings| Some(Finding::new(hits.iter().find(|hit| hit.namespace == one.name)?, one));
    let findings: Vec<_> = known.iter().filter_map(finding).collect();

    let stored = client.describe_user(DescribeUserRequest { user_id: user.clone() }).await;
    let dormant = stored.map_err(|status| explain(&status))?.into_inner().dormant_namespaces;
    let dormant: Vec<_> = dormant.into_iter().map(|one| one.name).collect();

    let hidden = findings.iter().any(|finding| finding.hidden);
    let comes_back_after =
        hits.iter().filter_map(|hit| Some(time_of(Some(hit.hidden_until?)))).max().map(date);
    if reader.json {
        return terminal::print_json(&serde_json::json!({
            "user": user,
            "post": post,
            "hidden": hidden,
            "hidden_until": comes_back_after,
            "namespaces": findings,
            "dormant_namespaces": dormant,
        }));
    }
    let summary = match (hidden, comes_back_after) {
        (true, Some(until)) => {
            format!("{post:?} is hidden from {user:?} until {until}, unless it is marked again.")
        }
        (true, None) => format!("{post:?} is hidden from {user:?}."),
        (false, _) => format!("{post:?} is not hidden from {user:?}."),
    };
    let without = namespaces.iter().filter(|&name| !hits.iter().any(|hit| hit.namespace == *name));
    let mut parts = Vec::from_iter([summary].into_iter().chain(findings.iter().map(Finding::text)));
    parts.extend(listed(without).map(|names| format!("No live mark in: {names}")));
    parts.extend(listed(dormant.iter()).map(|names| {
        format!(
            "The user has dormant marks in: {names}. The post may be among them. They hide nothing, since \
             the namespace has left the config or its window is shorter now."
        )
    }));
    terminal::print(parts.join("\n\n"))
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> Option<String> {
    names.map(|name| escape(name)).reduce(|all, name| format!("{all}, {name}"))
}
