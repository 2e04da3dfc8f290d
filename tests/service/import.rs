//! `unseen import`. The forms a file can take are tested beside the reader.

use std::process::{Command, Stdio};

use crate::support::*;

fn import(server: &Server, arguments: &[&str]) -> Command {
    let mut command = unseen();
    command.args(["import", "--server", &server.url()]).args(arguments);
    command
}

fn days_ago(days: i64) -> i64 {
    ago(days * 86_400).unwrap().seconds
}

#[tokio::test]
async fn files_and_standard_input_arrive_with_their_times_and_a_rerun_keeps_them() {
    let (scratch, server) = (Scratch::new(), Server::fresh(&[]));
    let (recent, old) = (days_ago(20), days_ago(40));
    let rows: String = (0..6_000).map(|n| format!("007;post-{n};{}\n", recent + n % 7)).collect();
    let table = scratch.write("a.csv", format!("userId;movieId;timestamp\n{rows}007;old;{old}\n"));
    let json = scratch
        .write("b.jsonl", format!("{{\"user\":-5,\"item\":9223372036854775807,\"ts\":{recent}000}}\n"));
    let run = || import(&server, &[&table, "-"]).stdin(std::fs::File::open(&json).unwrap()).succeeds();

    assert!(run().starts_with("6,001 rows imported, 1 too old, 0 skipped"));
    let client = server.client();
    assert!(client.unseen("007", "", &numbered(0..6_000)).await.is_empty());
    let hits = client.check("-5", "", &ids("9223372036854775807")).await.unwrap();
    assert_eq!(hits[0].last_seen_after.unwrap().seconds, recent);

    run();
    let hits = client.check("007", "", &numbered(0..6_000)).await.unwrap();
    let in_time = |hit: &Hit| (recent..recent + 8).contains(&hit.last_seen_before.unwrap().seconds);
    assert!(hits.len() == 6_000 && hits.iter().all(in_time));
}

#[tokio::test]
async fn a_bad_row_stops_the_import_before_it_begins_unless_skipped() {
    let (scratch, server) = (Scratch::new(), Server::fresh(&[]));
    let file = scratch.write(
        "log.csv",
        format!("user,post,time\nann,p1,{0}\nann,\x1b[2J,{1}\nNA,p3,{0}\n", days_ago(1), days_ago(-1)),
    );
    let error = import(&server, &[&file]).fails_with(&["nothing was imported", "log.csv, line 3", "future"]);
    assert!(!error.contains('\x1b'));
    unseen().args(["import", "--dry-run", &file]).fails_with(&["log.csv, line 3"]);
    let dry = import(&server, &[&file, "--dry-run", "--skip-bad-rows"]).succeeds();
    assert!(dry.starts_with("1 row can be imported") && dry.contains("2 skipped"), "{dry}");
    assert_eq!(server.client().describe("ann").await.unwrap().stored_bytes, 0);
    let all_bad = scratch.write("bad.csv", "user,post,time\nann,p1,01/02/2026\n");
    import(&server, &[&all_bad, "--dry-run", "--skip-bad-rows"]).fails_with(&["every row was skipped"]);

    assert!(
        import(&server, &[&file, "--skip-bad-rows"])
            .succeeds()
            .starts_with("1 row imported, 0 too old, 2 skipped")
    );
}

#[test]
fn an_import_that_achieves_nothing_says_why() {
    let (scratch, server) = (Scratch::new(), Server::fresh(&[]));
    let old = scratch.write("old.csv", "user,post,time\nann,p1,2013-02-28\n");
    import(&server, &[&old]).fails_with(&["every row was too old", "30.0 days", "2013-02-28"]);
    import(&server, &[&old, "--namespace", "red"]).fails_with(&["no namespace \"red\"", "default"]);
    let timeless = scratch.write("timeless.csv", "user,post\nann,p1\n");
    import(&server, &[&timeless]).fails_with(&["--time-column", "--seen-now"]);
    import(&server, &[&scratch.path("absent.csv")]).fails_with(&["absent.csv"]);
    let (header, empty) = (scratch.write("header.csv", "user,post,time\n"), scratch.write("empty.csv", ""));
    for flags in [&[][..], &["--dry-run"]] {
        import(&server, &[&header, &empty]).args(flags).fails_with(&["no rows"]);
        for all_left_out in
            [&[&timeless, "--seen-now", "--post-pattern=N"][..], &[&old, "--before=2013-01-01"]]
        {
            import(&server, all_left_out).args(flags).fails_with(&["every row was skipped or passed over"]);
        }
    }
    assert!(
        import(&server, &[&header, &old, &empty, "--shift-to-now"]).succeeds().starts_with("1 row imported")
    );
}

#[tokio::test]
async fn crashes_of_the_server_count_no_impression_twice() {
    let (scratch, mut server) = (Scratch::new(), Server::fresh(&["--config", CONFIG]));
    let rows: String = (0..12_000).map(|n| format!("user-{},p1\n", n % 6_000)).collect();
    let file = scratch.write("log.csv", format!("user,post\n{rows}"));
    let mut command = import(&server, &[&file, "--seen-now", "--namespace", "shown", "--rate", "8000"]);
    let running = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    for _ in 0..3 {
        // Some of a batch's users are then written, and the rest are not.
        let started = std::time::Instant::now();
        while server.metric("commit_duration_seconds_count") < 2.0 && started.elapsed().as_secs() < 20 {}
        server.crash_and_restart();
    }
    let output = running.wait_with_output().unwrap();
    assert!(output.stdout.starts_with(b"12,000 rows imported"), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("a second run counts them again"), "{output:?}");
    let client = server.client();
    for user in 0..6_000 {
        assert_eq!(client.impressions(&format!("user-{user}"), "p1").await, 2);
    }
}

#[tokio::test]
async fn an_import_that_is_killed_and_run_again_counts_each_row_once() {
    let (scratch, server) =
        (Scratch::new(), Server::fresh(&["--config", CONFIG, "--sweep-interval", "100ms"]));
    // Each post is shown twice. For the odd users both rows have one time, as under bare dates.
    let (first, second) = (days_ago(3), days_ago(2));
    let rows = (0..20).flat_map(|user| (0..150).map(move |post| (user, post))).map(|(user, post)| {
        format!(
            "u{user},post-{post},{first}\nu{user},post-{post},{}\n",
            if user % 2 == 0 { second } else { first }
        )
    });
    let file = scratch.write("log.csv", format!("user,post,time\n{}", String::from_iter(rows)));
    let arguments = [&file, "--namespace", "shown"];
    let verify = || {
        let mut command = unseen();
        command.args(["verify", "--server", &server.url()]).args(arguments);
        command
    };

    let mut killed =
        import(&server, &arguments).args(["--rate", "1000"]).stderr(Stdio::null()).spawn().unwrap();
    eventually("it has begun", async || server.metric(r#"marks_total{seen_namespace="shown"}"#) > 1_000.0)
        .await;
    killed.kill().unwrap();
    killed.wait().unwrap();
    verify().fails_with(&["lacks"]);
    for _ in 0..2 {
        import(&server, &arguments).succeeds();
        verify().succeeds();
    }
    let client = server.client();
    for user in 0..20 {
        let hits = client.check(&format!("u{user}"), "shown", &numbered(0..150)).await.unwrap();
        assert!(
            hits.len() == 150 && hits.iter().filter(|hit| hit.impressions == 2).count() >= 149,
            "{hits:?}"
        );
    }

    client
        .send(MarkSeenRequest { seen_at: ago(4 * 86_400), ..mark("u1", "shown", &numbered(0..150)) })
        .await
        .unwrap();
    verify().fails_with(&["150 posts", "--allow-extra-marks"]);
    verify().arg("--allow-extra-marks").succeeds();
}

#[tokio::test]
async fn a_longer_window_takes_no_rows_from_before_its_horizon_unless_it_is_told_to() {
    let scratch = Scratch::new();
    let serve = |keys: &str| {
        let config = scratch.write("unseen.toml", format!("[namespaces.default]\n{keys}"));
        Server::on(&scratch.path("data"), &["--config", &config])
    };
    let mut server = serve("window = '1s'");
    pause(1_100).await;
    server.stop();
    let file = scratch.write("log.csv", format!("user,post,time\nann,p1,{}\n", days_ago(40)));

    server = serve("window = '90d'");
    let (succeeded, summary, _) = import(&server, &[&file]).outcome();
    assert!(
        !succeeded && summary.contains("horizon") && summary.contains("accept_older_marks = true"),
        "{summary}"
    );
    unseen().args(["verify", "--server", &server.url(), &file]).fails_with(&["horizon"]);
    assert!(server.log().contains("has a window of 90d now, and had 1s"));
    server.stop();
    server = serve("window = '90d'\naccept_older_marks = true");
    assert!(import(&server, &[&file]).succeeds().starts_with("1 row imported"));
}

#[tokio::test]
async fn kinds_of_event_fill_several_namespaces_and_a_dry_run_shows_how() {
    let (scratch, server) = (Scratch::new(), Server::fresh(&["--config", EXAMPLE_CONFIG]));
    let rows = format!(
        "user;posts;time;kind\nann;[p1, p2];{0};shown\nann;p1;{0};open\nann;;{0};\x1b[2J\n",
        days_ago(2)
    );
    let file = scratch.write("log.csv", rows);
    let routed = |flags: &[&str]| import(&server, &[&[&file, "--event-column=kind"], flags].concat());
    routed(&["--skip-bad-rows"]).fails_with(&["nothing was imported", "line 3", "no namespace \"open\""]);
    routed(&["--route=open=red"]).fails_with(&["no namespace \"red\""]);

    let routes = ["--route=open=default", "--route=shown=shown,recent"];
    let dry = routed(&routes).arg("--dry-run").succeeds().split_whitespace().collect::<Vec<_>>().join(" ");
    for part in
        ["5 rows can be", "about 1 user and 2 posts", "default 1 0 recent 2 2 shown 2 0", "\"ann\" \"p2\" 20"]
    {
        assert!(dry.contains(part), "{part} in {dry}");
    }
    assert_eq!(server.client().describe("ann").await.unwrap().stored_bytes, 0);

    let summary = routed(&routes).succeeds();
    assert!(
        summary.starts_with("3 rows imported, 2 too old") && summary.contains(r#"no --route: 1 "\u{1b}[2J""#),
        "{summary}"
    );
    assert_eq!(server.client().unseen("ann", "", &ids("p1 p2")).await, ids("p2"));
    assert_eq!(server.client().impressions("ann", "p2").await, 1);
}

#[tokio::test]
async fn events_that_pass_through_temporary_files_all_arrive() {
    let (scratch, server) = (Scratch::new(), Server::fresh(&[]));
    let post = |n: u32| format!("{n:0250}");
    // One user's events overflow a pile, so the buffer is emptied midway.
    let rows: String = (0..70_000).map(|n| format!("ann,{}\n", post(n))).collect();
    let file = scratch.write("log.csv", format!("user,post\n{rows}"));
    import(&server, &[&file, "--seen-now"]).env("TMPDIR", scratch.path("absent")).fails_with(&["TMPDIR"]);
    assert!(import(&server, &[&file, "--seen-now"]).succeeds().starts_with("70,000 rows imported"));
    assert!(
        server.client().unseen("ann", "", &Vec::from_iter((0..70_000).step_by(7).map(post))).await.is_empty()
    );
}

fn verify_shifted(server: &Server, file: &str) -> Command {
    let mut command = unseen();
    command.args(["verify", "--server", &server.url(), "--shift-to-now", file]);
    command
}

/// A log whose newest possible row is at `end`, of posts with their ages in hours.
fn log_until(end: i64, posts: &[(String, i64)]) -> String {
    let rows = posts.iter().map(|(post, hours)| format!("ann,{post},{}\n", end - hours * 3_600));
    format!("user,post,time\n{}", String::from_iter(rows))
}

#[test]
fn verify_with_a_shift_finds_a_missing_post_at_the_far_end_of_the_window() {
    let (scratch, server) = (Scratch::new(), Server::fresh(&["--window", "90d"]));
    let posts = [("new".to_owned(), 0), ("old".to_owned(), 90 * 24 - 1)];
    let part = scratch.write("part.csv", log_until(1_600_000_000, &posts[..1]));
    let whole = scratch.write("whole.csv", log_until(1_600_000_000, &posts));
    verify_shifted(&server, &whole).fails_with(&["none of the newest rows", "lacks 2 posts"]);
    import(&server, &[&part, "--shift-to-now"]).succeeds();
    verify_shifted(&server, &whole).fails_with(&["lacks 1 post"]);
    import(&server, &[&whole, "--shift-to-now"]).succeeds();
    verify_shifted(&server, &whole).succeeds();
}

#[tokio::test]
async fn verify_with_a_shift_passes_an_import_of_long_ago_and_checks_all_that_is_left() {
    // The larger log is sealed into Bloom filters, which keep times only roughly.
    for posts_an_hour in [1, 40] {
        let (scratch, server) = (Scratch::new(), Server::fresh(&["--window", "30d"]));
        let posts =
            Vec::from_iter((0..30 * 24 * posts_an_hour).map(|n| (format!("p{n}"), n / posts_an_hour)));
        // This leaves what an import with a shift would have, 20 days and half an hour ago.
        import(&server, &[&scratch.write("then.csv", log_until(days_ago(20) - 1_800, &posts))]).succeeds();
        server.client().mark("ann", "", &ids("p0 p1")).await;

        let log = scratch.write("log.csv", log_until(1_600_000_000, &posts));
        let report = verify_shifted(&server, &log).arg("--json").succeeds();
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert!(report["missing"] == 0 && report["checked"] == 10 * 24 * posts_an_hour, "{report}");
    }
}

#[test]
fn stray_late_rows_are_pointed_out_with_the_date_that_leaves_them_out() {
    let (scratch, server) = (Scratch::new(), Server::fresh(&[]));
    let rows = String::from_iter((1..=20).map(|day| format!("ann,p{day},2020-03-{day:02}\n")));
    let file = scratch.write("log.csv", format!("user,post,time\n{rows}ann,stray,2020-09-01\n"));
    for flags in [&["--dry-run"][..], &[]] {
        let (succeeded, _, notes) = import(&server, &[&file, "--shift-to-now"]).args(flags).outcome();
        let parts = ["20 of 21 rows", "184.0 days", "2020-03-01", "--before 2020-03-21, about 20 rows"];
        assert!(succeeded && parts.iter().all(|part| notes.contains(part)), "{notes}");
    }
    let (_, summary, notes) = import(&server, &[&file, "--shift-to-now", "--before=2020-03-21"]).outcome();
    assert!(
        summary.starts_with("20 rows imported, 0 too old") && summary.contains("--before: 1 row"),
        "{summary}"
    );
    assert!(!notes.contains("warning"), "{notes}");
    verify_shifted(&server, &file).arg("--before=2020-03-21").succeeds();
    import(&server, &[&file]).fails_with(&["21 of 21 rows", "184.0 days", "--shift-to-now", "longer window"]);
}
