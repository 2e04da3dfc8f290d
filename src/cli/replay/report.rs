//! What a replay found, for a person or a program.

use super::events::Log;
use super::trial::{Findings, Misses, ratio};
use super::valkey;
use crate::cli::logs::passed_over;
use crate::cli::terminal::{count, escape, rate, table};
use crate::history::Namespace;

const HEAVIEST: usize = 100;

/// The field names are the keys of `--json`.
#[derive(serde::Serialize)]
pub struct Report {
    namespace: String,
    window: String,
    slices: u8,
    configured_false_positive_rate: f64,
    events: u64,
    users: u64,
    skipped_rows: u64,
    passed_over: std::collections::BTreeMap<String, u64>,
    repeats: u64,
    seen_candidates: u64,
    hidden_unseen: u64,
    unseen_candidates: u64,
    false_positive_rate: f64,
    heaviest_users_false_positive_rate: f64,
    worst_heavy_user_false_positive_rate: f64,
    stored_users: u64,
    stored_bytes: u64,
    bytes_per_user_median: u64,
    bytes_per_user_p99: u64,
    valkey_bytes: u64,
    valkey_bytes_as_sorted_sets: u64,
    bits_per_mark: f64,
    bloom_share: f64,
    candidates_per_second: u64,
    #[serde(flatten)]
    costly: Option<CostlyReport>,
}

#[derive(serde::Serialize)]
struct CostlyReport {
    cost_weighted_rate: f64,
    cost_weighted_rate_without_list: f64,
    stored_bytes_without_list: u64,
}

fn stored_bytes(findings: &Findings) -> u64 {
    findings.users.iter().map(|user| user.bytes).sum()
}

impl Report {
    /// `unlisted` is the same run without the list of costly posts.
    pub fn new(log: &Log, namespace: &Namespace, findings: &Findings, unlisted: Option<&Findings>) -> Self {
        let misses: Misses = findings.users.iter().map(|user| user.misses).sum();
        let mut heaviest: Vec<_> = findings.users.iter().collect();
        heaviest.sort_by_key(|user| std::cmp::Reverse(user.events));
        let heaviest = || heaviest.iter().take(HEAVIEST).map(|user| user.misses);
        let mut sizes: Vec<_> =
            findings.users.iter().map(|user| user.bytes).filter(|&bytes| bytes > 0).collect();
        sizes.sort_unstable();
        let percentile = |percent: usize| sizes.get(sizes.len() * percent / 100).copied().unwrap_or(0);
        Self {
            namespace: namespace.name.to_string(),
            window: namespace.window.to_string(),
            slices: namespace.slices,
            configured_false_positive_rate: if namespace.exact { 0.0 } else { namespace.false_positive_rate },
            events: findings.users.iter().map(|user| user.events).sum(),
            users: findings.users.iter().filter(|user| user.events > 0).count() as u64,
            skipped_rows: log.notes.skipped,
            passed_over: log.notes.passed_over.clone(),
            repeats: findings.repeats,
            seen_candidates: findings.seen,
            hidden_unseen: misses.hidden,
            unseen_candidates: misses.unseen,
            false_positive_rate: misses.rate(),
            heaviest_users_false_positive_rate: heaviest().sum::<Misses>().rate(),
            worst_heavy_user_false_positive_rate: heaviest().map(Misses::rate).fold(0.0, f64::max),
            stored_users: sizes.len() as u64,
            stored_bytes: stored_bytes(findings),
            bytes_per_user_median: percentile(50),
            bytes_per_user_p99: percentile(99),
            valkey_bytes: sizes.iter().map(|&bytes| valkey::record(bytes)).sum(),
            valkey_bytes_as_sorted_sets: findings.sorted_set_bytes,
            bits_per_mark: ratio(8.0 * stored_bytes(findings) as f64, findings.marks as f64),
            bloom_share: ratio(findings.sealed_marks as f64, findings.marks as f64),
            candidates_per_second: ratio(findings.candidates as f64, findings.filtering.as_secs_f64()) as u64,
            costly: unlisted.map(|unlisted| CostlyReport {
                cost_weighted_rate: ratio(findings.hidden_cost, findings.unseen_cost),
                cost_weighted_rate_without_list: ratio(unlisted.hidden_cost, unlisted.unseen_cost),
                stored_bytes_without_list: stored_bytes(unlisted),
            }),
        }
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![
            ("namespace", escape(&self.namespace)),
            ("events", count(self.events)),
            ("window", self.window.clone()),
            ("slices", self.slices.to_string()),
            ("false-positive rate allowed", self.configured_false_positive_rate.to_string()),
            ("", String::new()),
            ("repeats let through", count(self.repeats)),
            ("  of seen candidates", count(self.seen_candidates)),
            ("unseen posts hidden", count(self.hidden_unseen)),
            ("  of unseen candidates", count(self.unseen_candidates)),
            ("false-positive rate measured", rate(self.false_positive_rate)),
            ("  for the 100 heaviest users", rate(self.heaviest_users_false_positive_rate)),
            ("  for the unluckiest of those", rate(self.worst_heavy_user_false_positive_rate)),
            ("", String::new()),
            ("users stored at the peak", count(self.stored_users)),
            ("bytes stored", count(self.stored_bytes)),
            ("bytes a user, median", count(self.bytes_per_user_median)),
            ("bytes a user, p99", count(self.bytes_per_user_p99)),
            ("Valkey's memory, projected", count(self.valkey_bytes)),
            ("  with a sorted set for each user", count(self.valkey_bytes_as_sorted_sets)),
            ("bits a mark, with headers", format!("{:.1}", self.bits_per_mark)),
            ("marks held as Bloom bits", format!("{:.1}%", 100.0 * self.bloom_share)),
            ("candidates a second", count(self.candidates_per_second)),
        ];
        if let Some(costly) = &self.costly {
            lines.extend([
                ("", String::new()),
                ("cost-weighted rate", rate(costly.cost_weighted_rate)),
                ("  without the list", rate(costly.cost_weighted_rate_without_list)),
                ("bytes stored without the list", count(costly.stored_bytes_without_list)),
            ]);
        }
        lines
    }
}

/// One column for each report.
pub fn side_by_side(log: &Log, reports: &[Report]) -> String {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for report in reports {
        for (index, (label, value)) in report.lines().into_iter().enumerate() {
            if index == rows.len() {
                rows.push(vec![label.to_owned()]);
            }
            rows[index].push(value);
        }
    }
    let [events, users, posts] =
        [log.events.iter().map(Vec::len).sum(), log.users.len(), log.posts.len()].map(|n| count(n as u64));
    let skipped = if log.notes.skipped > 0 {
        format!(" ({} rows skipped)", count(log.notes.skipped))
    } else {
        String::new()
    };
    format!(
        "{events} events, {users} users, {posts} posts{skipped}{}\n\n{}",
        passed_over(&log.notes),
        table(&rows)
    )
}
