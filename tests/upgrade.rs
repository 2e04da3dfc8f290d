//! A rolling upgrade and a rollback, with an earlier build and today's on one store, under load.
//! `docs/development.md` says how to run it.

#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

#[allow(dead_code, unused_imports, reason = "the service tests use the rest")]
#[path = "service/support/mod.rs"]
mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use futures_util::future::join_all;
use support::*;

const NAMESPACES: [&str; 3] = ["default", "shown", "served"];
const POSTS: u64 = 6_000;
const ACCOUNTS: u64 = 8;
const STEPS_A_STAGE: usize = 150;

/// One user's calls, one at a time and each on any replica, with the exact counts that they lead to.
struct Account {
    user: String,
    rng: fastrand::Rng,
    counts: BTreeMap<&'static str, BTreeMap<u64, u32>>,
    guests: u32,
    /// From then on its marks are not dated, since one from before an undo would not count.
    has_undone: bool,
}

impl Account {
    fn add(&mut self, namespace: &'static str, posts: impl IntoIterator<Item = u64>) {
        let counts = self.counts.entry(namespace).or_default();
        posts.into_iter().for_each(|post| *counts.entry(post).or_default() += 1);
    }

    async fn step(&mut self, client: &Client) {
        let (user_id, namespace) = (self.user.clone(), NAMESPACES[self.rng.usize(..3)]);
        // Now and then enough to seal a list.
        let count = if self.rng.u8(..40) == 0 { 4_500 } else { self.rng.u64(1..30) };
        let first = self.rng.u64(..POSTS - count);
        let (posts, post_ids) = (first..first + count, numbered(first..first + count));
        match self.rng.u8(..100) {
            0..50 => {
                // Some are in slices that have ended, which the sweeps seal.
                let is_late = namespace == "default" && !self.has_undone;
                let seen_at = ago(self.rng.i64(1..80) * 86_400).filter(|_| is_late);
                let outcome =
                    client.send(MarkSeenRequest { seen_at, ..mark(&user_id, namespace, &post_ids) }).await;
                assert_eq!(outcome.unwrap(), Outcome::Recorded);
                self.add(namespace, posts);
            }
            50..65 => {
                let page =
                    client.take(take(&user_id, &post_ids, 5, &self.rng.u64(..).to_string())).await.unwrap();
                let page: Vec<u64> = page.post_ids.iter().map(|id| id[5..].parse().unwrap()).collect();
                let has = |namespace, post| {
                    self.counts.get(namespace).is_some_and(|counts| counts.contains_key(post))
                };
                assert!(!page.iter().any(|post| has("default", post) || has("served", post)), "a repeat");
                self.add("served", page);
            }
            65..85 => {
                self.guests += 1;
                let guest = format!("{user_id}-guest-{}", self.guests);
                client.mark(&guest, namespace, &post_ids).await;
                for _ in 0..2 {
                    client.merge(&guest, &user_id).await.unwrap();
                }
                self.add(namespace, posts);
            }
            85..98 => {
                let request =
                    UnmarkSeenRequest { user_id, post_ids, namespaces: ids(namespace), ..Default::default() };
                client.rpc().unmark_seen(request).await.unwrap();
                self.counts.entry(namespace).or_default().retain(|post, _| !posts.contains(post));
                self.has_undone |= namespace == "default";
            }
            _ => {
                let request =
                    ClearNamespaceRequest { user_id, namespace: namespace.into(), ..Default::default() };
                client.rpc().clear_namespace(request).await.unwrap();
                self.counts.remove(namespace);
                self.has_undone |= namespace == "default";
            }
        }
    }

    /// Every count is there. One is too high only by a Bloom filter's error.
    async fn check(&self, client: &Client) {
        for namespace in NAMESPACES {
            let hits = client.check(&self.user, namespace, &numbered(0..POSTS)).await.unwrap();
            let (most, none) = (if namespace == "shown" { 3 } else { 1 }, BTreeMap::new());
            let found: BTreeMap<_, _> = hits.iter().map(|hit| (u64::from(hit.index), hit)).collect();
            let (counts, mut too_high) = (self.counts.get(namespace).unwrap_or(&none), 0);
            for post in BTreeSet::from_iter(counts.keys().chain(found.keys())) {
                let (wanted, hit) = (most.min(*counts.get(post).unwrap_or(&0)), found.get(post));
                let has = hit.map_or(0, |hit| most.min(hit.impressions));
                let is_right = has == wanted || (has > wanted && hit.is_some_and(|hit| !hit.certain));
                assert!(is_right, "{} has post {post} {has} times in {namespace}, not {wanted}", self.user);
                too_high += u64::from(has > wanted);
            }
            assert!(too_high < POSTS / 50, "{too_high} counts are too high in {namespace}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_earlier_build_and_todays_share_a_store_through_an_upgrade_and_a_rollback() {
    let earlier = std::env::var("EARLIER_BUILD").expect("EARLIER_BUILD must name the earlier binary");
    let today = env!("CARGO_BIN_EXE_unseen");
    for program in ["valkey-server", "kvrocks"] {
        let node = Node::start(program, &[]).await;
        let serve = |binary: &str| {
            let mut serve = without_settings(Command::new(binary));
            serve.args(["serve", "--store", &node.url(), "--config", CONFIG]);
            serve.args(["--sweep-interval", "200ms", "--store-timeout", "10s"]);
            Server::start(serve).unwrap()
        };
        let account = |seed| Account {
            user: format!("account-{seed}"),
            rng: fastrand::Rng::with_seed(seed),
            counts: BTreeMap::new(),
            guests: 0,
            has_undone: false,
        };
        let mut accounts: Vec<_> = (0..ACCOUNTS).map(account).collect();
        let (mut servers, mut load) = ([serve(&earlier), serve(&earlier)], Load::default());
        for (replaced, binary) in [(0, &*earlier), (0, today), (1, today), (0, &earlier), (1, &earlier)] {
            servers[replaced].stop();
            servers[replaced] = serve(binary);
            let clients = servers.each_ref().map(Server::client);
            load.start(&clients);
            let run = async |account: &mut Account| {
                for _ in 0..STEPS_A_STAGE {
                    let replica = account.rng.usize(..2);
                    account.step(&clients[replica]).await;
                }
            };
            join_all(accounts.iter_mut().map(run)).await;
            let has_swept = |server: &Server| server.metric("sweep_completed_timestamp_seconds") > 0.0;
            eventually("a sweep has ended", async || servers.iter().any(has_swept)).await;
            load.stop().await;
            for client in &clients {
                join_all(accounts.iter().map(|account| account.check(client))).await;
                load.answered().all_in(client).await;
            }
            assert!(servers.iter().all(|server| server.metric("damaged_records_total") == 0.0));
        }
    }
}
