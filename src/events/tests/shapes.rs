//! Lists, nesting, kinds of event and containers.

use super::*;

fn posts_of(cell: &str, flags: &[&str]) -> String {
    read(format!("user\tpost\ttime\nu\t{cell}\t{NOON}"), flags)
        .unwrap()
        .join(" ")
        .replace("u|", "")
        .replace("|0", "")
}

#[test]
fn a_list_in_a_cell_is_that_many_posts() {
    const GUID: &str = "{3f2504e0-4f89-11d3-9a0c-0305e82c3301}";
    for (cell, posts) in [
        ("[11, 12]", "11 12"),
        ("[11 12]", "11 12"),
        ("{21,22}", "21 22"),
        ("['a1', 'a2']", "a1 a2"),
        ("['a1' 'a2']", "a1 a2"),
        (r#"["a,1", "\u0062"]"#, "a,1 b"),
        ("[007]", "007"),
        ("[]", ""),
        (GUID, GUID),
        ("[1, NULL, 2]", "1 2"),
        ("ObjectId(64b0bb000000000000000002)", "64b0bb000000000000000002"),
        ("p1 p2", r"p1 p2 --post-pattern '[^\s,;|]+'"),
    ] {
        assert_eq!(posts_of(cell, &[]), posts);
    }
    assert_eq!(posts_of("p1  p2", &[r"--post-pattern=\S+"]), "p1 p2");
    assert_eq!(posts_of("N1-1 N2-0 N3-1", &[r"--post-pattern=(?<post>N\d+)-1"]), "N1 N3");
    for (cell, cause) in [("[1, ..., 9]", "cut short"), ("[{'id': 1}]", "path")] {
        refusal(format!("user\tpost\ttime\nu\t{cell}\t{NOON}"), &[], &["line 2", cause]);
    }
    refusal(format!("user;post;time\nu;{GUID};{NOON}\nu;{{a,b}};{NOON}"), &[], &["line 3", "--post-pattern"]);
}

#[test]
fn a_list_of_times_goes_with_the_posts_one_for_one() {
    let file = |posts: &str| {
        format!("{{\"user\":\"u\",\"post_ids\":{posts},\"timestamps\":[{NOON},\"2026-03-02\"]}}")
    };
    assert_eq!(read(file("[1,2]"), &[]).unwrap(), ["u|1|0", "u|2|43200"]);
    refusal(file("[1,2,3]"), &[], &["line 1", "2 times for 3 posts"]);
    refusal(file("1"), &[], &["2 times for 1 posts"]);
    assert_eq!(read(file("[null,2]"), &[]).unwrap(), ["u|2|43200"]);
}

#[test]
fn a_path_goes_through_objects_arrays_wrappers_and_cells() {
    let flags = ["--post-column=views.post", "--time-column=views.at"];
    let views = format!(r#"[{{"post":"a","at":{NOON}}},{{"post":["b","c"],"at":{{"$date":"2026-03-02"}}}}]"#);
    for file in [
        format!(r#"{{"user":{{"id":{{"$oid":"u"}}}},"views":{views}}}"#),
        format!(r#"{{"user":"u","views":{}}}"#, serde_json::to_string(&views).unwrap()),
        format!("user\tviews\nu\t{views}"),
    ] {
        assert_eq!(read(&file, &flags).unwrap(), ["u|a|0", "u|b|43200", "u|c|43200"], "{file}");
    }
    let own_name = format!(
        r#"{{"user":"u","views":{views},"views.post":{{"$numberLong":"9007199254740993"}},"views.at":{NOON}}}"#
    );
    assert_eq!(read(own_name, &flags).unwrap(), ["u|9007199254740993|0"]);
    refusal(
        format!(r#"{{"user":"u","views":[{{"post":"a","at":{NOON}}},{{"at":{NOON}}}]}}"#),
        &flags,
        &["has no \"post\""],
    );
    refusal(format!(r#"{{"user":"u","views":{views}}}"#), &[], &["\"views.post\"", "--post-column"]);
    let deep =
        format!(r#"{{"user":"u","ts":{NOON},"post":{}1{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    refusal(deep, &["--post-column=post"], &["post"]);
}

#[test]
fn rows_may_be_arrays_and_a_file_may_be_one_array() {
    let rows = [
        format!(r#"["007",-12,{NOON}]"#),
        r#"["bo",[9223372036854775807],"2026-03-01 12:00:01"]"#.to_owned(),
    ];
    for file in [
        rows.join("\n"),
        format!("[{}]", rows.join(",")),
        format!("[\"user\",\"post\",\"time\"]\n{}", rows.join("\r\n")),
    ] {
        assert_eq!(read(&file, &BY_NUMBER).unwrap(), EVENTS, "{file}");
    }
    let object = format!("{{\n  \"user\": \"a\\\"],\\\\\",\n  \"post\": 1,\n  \"ts\": {NOON}\n}}");
    let array = format!("\u{feff}[\n{}\n]\n", [&*object; 30_000].join(", "));
    assert_eq!(read(&array, &[]).unwrap(), vec!["a\"],\\|1|0"; 30_000]);
    refusal(&array[..array.len() - 3], &[], &["cut off"]);
    refusal(format!("[{object}, {{\"user\": 1}}]"), &[], &["row 2"]);
    assert_eq!(read("[]\n", &[]), Ok(Vec::new()));
}

#[test]
fn kinds_of_event_are_routed_or_passed_over() {
    let row = |kind: &str, more: &str| {
        format!("{{\"userId\":\"u\",\"event\":\"{kind}\",\"more\":{{{more}}},\"ts\":{NOON}}}\n")
    };
    let file =
        [row("Signed In", "").repeat(100), row("Opened", "\"post\":1"), row("a=b", "\"post\":2")].concat();
    let flags = [
        "--post-column=more.post",
        "--event-column=event",
        "--route=Opened=default",
        "--route=a=b=shown,recent",
    ];
    assert_eq!(read(&file, &flags).unwrap(), ["u|1|0", "u|2|0|recent", "u|2|0|shown", "100 Signed In"]);

    let file = format!("user,post,time,namespace\nu,1,{NOON},default\nu,2,{NOON},dismissed");
    assert_eq!(read(&file, &[]).unwrap(), ["u|1|0", "u|2|0", "--event-column"]);
    assert_eq!(read(&file, &["--event-column=namespace"]).unwrap(), ["u|1|0", "u|2|0|dismissed"]);
    refusal(file, &["--event-column=kind"], &["no column is called \"kind\"", "--event-column"]);
}

#[test]
fn a_folder_is_read_in_name_order_without_markers() {
    let (folder, zstd) = (tempfile::tempdir().unwrap(), zstd::encode_all(CLEAN.as_bytes(), 1).unwrap());
    assert!(read_path(folder.path(), &[]).unwrap_err().contains("no files"));
    let other = format!("user,post,time\nu,p,{NOON}");
    for (name, content) in [
        ("b.csv", other.as_bytes()),
        ("a/part-0.zst", &zstd),
        ("_SUCCESS", b"x"),
        ("a/.crc", b"x"),
        ("_log/0", b"x"),
    ] {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    assert_eq!(read_path(folder.path(), &[]).unwrap(), [EVENTS[0], EVENTS[1], "u|p|0"]);
    refusal(&zstd[..zstd.len() - 4], &[], &["cannot read"]);
}

#[test]
fn other_containers_are_named_with_the_way_to_convert_them() {
    for (start, causes) in [
        (&b"PK\x03\x04\x14\0log.csv"[..], ["zip", "unzip"]),
        (b"PK\x03\x04\x14\0[Content_Types].xml", ["spreadsheet", "CSV"]),
        (b"\xd0\xcf\x11\xe0", ["spreadsheet", "CSV"]),
        (b"\xfd7zXZ\0", ["xz", "xz -dc"]),
        (b"log.csv\0\0\0ustar\0", ["tar", "tar -xf"]),
    ] {
        refusal(start, &[], &causes);
    }
}

#[test]
fn routes_and_lists_hide_no_fault_and_break_no_sound_file() {
    let routed = ["--event-column=kind", "--route=view=default"];
    let titled = format!("Export of views\nuser,post,time,kind\nu,p,{NOON},view\n");
    assert_eq!(read(&titled, &routed).unwrap(), ["u|p|0"]);
    refusal(format!("{titled}u,p,{NOON}"), &routed, &["line 4", "ends before column 4"]);

    let late = r#"{"user":"u","ts":1772366400,"views":[]}"#.to_owned() + "\n";
    let late = late.repeat(100) + &late.replace("[]", r#"[{"post":1}]"#);
    assert_eq!(read(late, &["--post-column=views.post"]).unwrap(), ["u|1|0"]);
    refusal(r#"{"user":"u","post":false,"ts":1772366400}"#, &[], &["neither a string nor a number"]);
    let bracketed = "user,post,time\nu,p,[01/Mar/2026:12:00:00 +0000]";
    assert_eq!(read(bracketed, &["--time-format=[%d/%b/%Y:%H:%M:%S %z]"]).unwrap(), ["u|p|0"]);
    assert!(posts_of("[N1 N2]", &[]).contains("--post-pattern"));
}

#[test]
fn pythons_nan_and_infinity_are_nulls() {
    let row = |user: &str| {
        format!(r#"{{"user":{user},"post":"\"NaN","ts":{NOON},"dwell":[NaN,Infinity,-Infinity]}}"#)
    };
    assert_eq!(read(row("1"), &[]).unwrap(), ["1|\"NaN|0"]);
    refusal(row("NaN"), &[], &["line 1", "missing value"]);
    assert_eq!(read(format!("[1,2,{NOON},NaN]"), &BY_NUMBER).unwrap(), ["1|2|0"]);
    assert_eq!(posts_of(r#"{"id": 7, "dwell": NaN}"#, &["--post-column=post.id"]), "7");
}

#[test]
fn a_nested_field_that_looks_like_the_post_is_suggested() {
    let log = r#"{"user_id": "ann", "timestamp": 1772366400, "properties": {"post_id": "p1"}}"#;
    refusal(log, &[], &[r#"--post-column, perhaps "properties.post_id""#]);
    assert_eq!(read(log, &["--post-column", "properties.post_id"]).unwrap(), ["ann|p1|0"]);
}
