//! `unseen import`.

mod upload;

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::client::ClientArgs;
use super::logs::{SourceArgs, days, notes, passed_over};
use super::terminal::{self, Unit, count, counted};
use super::tokens;
use crate::events::Notes;
use crate::proto::NamespaceSettings;
use upload::Upload;

#[derive(clap::Args)]
pub struct Args {
    /// The server, such as http://127.0.0.1:50051
    #[arg(long, env = "UNSEEN_SERVER", required_unless_present = "dry_run", value_name = "URL")]
    server: Option<String>,

    /// Show how the files are understood, and send nothing. With --server, also what is too old
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    client: ClientArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (client, known) = match &args.server {
        Some(server) => Some(args.client.seen_filter(server, tokens::CALLER_VARIABLE).await?),
        None => None,
    }
    .unzip();
    let source = args.source.open(|_| {})?;
    let logs = &source.logs;
    if !source.shift.is_zero() {
        terminal::note(format_args!("times are moved {} forward", days(source.shift)));
    }
    let Some(client) = client.filter(|_| !args.dry_run) else {
        let (contents, notes) = source.check(known)?;
        notes.ensure_rows()?;
        contents.warn_if_most_are_too_old();
        let (rows, skipped, dates) =
            (counted(contents.events, "row"), count(notes.skipped), contents.dates());
        let (passed_over, preview) = (passed_over(&notes) + &contents.horizons(), contents.preview());
        terminal::print(format_args!(
            "{rows} can be imported{dates}; {skipped} skipped{passed_over}\n{preview}"
        ))?;
        return ensure_some_are_left(contents.events, notes.skipped, &notes);
    };

    // Files are checked first, so that a bad row stops the import before it has begun.
    let unread = source.contents(known.clone())?;
    let checked = logs.total_bytes().map(|_| source.check(known.clone()));
    let checked = checked.transpose().context("nothing was imported")?.map(|(contents, _)| contents);
    let used = &checked.as_ref().unwrap_or(&unread).namespaces;
    let counts = |one: &&NamespaceSettings| {
        one.max_impressions > 0 && (used.is_empty() || used.contains_key(&one.name))
    };
    if source.seen_now || !source.shift.is_zero() {
        for NamespaceSettings { name, .. } in known.iter().flatten().filter(counts) {
            terminal::note(format_args!(
                "warning: namespace {name:?} counts impressions, and each run dates the rows anew, so a second run counts them again"
            ));
        }
    }

    let progress =
        terminal::progress("importing", checked.as_ref().map(|contents| contents.events), Unit::Rows);
    // The check has shown its notes already.
    let read_notes = if checked.is_some() { Notes::new(logs, |_| {}) } else { notes(logs, &progress) };
    let mut upload = Upload { client, refused: notes(logs, &progress), imported: 0, too_old: 0 };
    let started = Instant::now();
    let result = terminal::until_stopped(upload.run(&source, (unread, read_notes), &progress)).await;
    progress.finish_and_clear();
    let Upload { imported, too_old, refused, .. } = upload;
    let (contents, notes) =
        result.with_context(|| format!("the import stopped after {} rows", count(imported + too_old)))?;

    notes.ensure_rows()?;
    let skipped = notes.skipped + refused.skipped;
    let (rows, [old, bad]) = (counted(imported, "row"), [too_old, skipped].map(count));
    let seconds = started.elapsed().as_secs_f64();
    terminal::print(format_args!(
        "{rows} imported, {old} too old, {bad} skipped, in {seconds:.1} s{}{}",
        passed_over(&notes),
        contents.horizons()
    ))?;
    contents.warn_if_most_are_too_old();
    ensure!(imported > 0 || contents.horizons().is_empty(), "every row was too old");
    ensure!(
        imported > 0 || too_old == 0,
        "every row was too old for the window of {}, or older than its user's erasure{}",
        contents.windows(),
        contents.dates()
    );
    ensure_some_are_left(imported, skipped, &notes)
}

fn ensure_some_are_left(rows: u64, skipped: u64, notes: &Notes) -> Result<()> {
    let none_were_left_out = skipped == 0 && passed_over(notes).is_empty();
    ensure!(rows > 0 || none_were_left_out, "every row was skipped or passed over");
    Ok(())
}
