//! Tokens and TLS.

use std::process::Command;

use crate::support::*;

fn serve(scratch: &Scratch, flags: &[&str]) -> Command {
    let mut command = unseen();
    command.args(["serve", "--data-dir", &scratch.path("data")]).args(flags);
    command
}

fn import(scratch: &Scratch, url: &str) -> Command {
    let mut command = unseen();
    command.args(["import", "--seen-now", "--server", url, &scratch.write("log.csv", "user,post\nann,p1\n")]);
    command
}

#[tokio::test]
async fn tokens_come_from_files_and_variables_and_stay_out_of_the_log() {
    let scratch = Scratch::new();
    let file = scratch.write("tokens", "\u{feff}secret-old\r\n# since May\r\nsecret-new\r\n");
    let mut command = serve(&scratch, &["--token-file", &file, "--log-level", "debug"]);
    command.env("UNSEEN_TOKEN", "secret-a,secret-b").env("UNSEEN_ADMIN_TOKEN", "secret-root");
    let mut server = Server::start(command).unwrap();

    assert!(server.is_healthy().await);
    refused(server.client().describe("ann").await, Code::Unauthenticated, "Bearer");
    for token in ["secret-old", "secret-new", "secret-a", "secret-b"] {
        import(&scratch, &server.url()).env("UNSEEN_TOKEN", token).succeeds();
    }
    import(&scratch, &server.url()).args(["--token-file", &file]).succeeds();
    import(&scratch, &server.url())
        .env("UNSEEN_TOKEN", "secret-guess")
        .fails_with(&["token is missing or was refused"]);
    let top = |token| {
        unseen().args(["top", "--server", &server.url()]).env("UNSEEN_ADMIN_TOKEN", token).outcome().0
    };
    assert!(top("secret-root") && !top("secret-a"));

    server.stop();
    assert!(server.log().contains("UNAUTHENTICATED") && !server.log().contains("secret"), "{}", server.log());
}

#[test]
fn listening_beyond_loopback_needs_tokens_certificates_or_the_flag() {
    let (scratch, tls) = (Scratch::new(), Certificates::new());
    // The data directory is a file, so a start that passes the guard still never serves.
    scratch.write("data", "");
    let serve = |flags: &[&str]| serve(&scratch, &[&["--listen", "0.0.0.0:0"], flags].concat());
    let (guarded, passed) = (["--allow-unauthenticated"], ["not a directory"]);
    let encrypted = ["--tls-cert", &tls.cert, "--tls-key", &tls.key];
    serve(&[]).fails_with(&guarded);
    serve(&encrypted).fails_with(&guarded);
    serve(&[]).env("UNSEEN_ADMIN_TOKEN", "root").fails_with(&guarded);
    serve(&[]).env("UNSEEN_ALLOW_UNAUTHENTICATED", "false").fails_with(&guarded);
    serve(&[]).env("UNSEEN_TOKEN", "").fails_with(&["UNSEEN_TOKEN", "no token"]);
    serve(&["--token-file", &scratch.write("empty", "\n")]).fails_with(&["no token"]);

    serve(&["--allow-unauthenticated"]).fails_with(&passed);
    serve(&[]).env("UNSEEN_TOKEN", "secret").fails_with(&passed);
    serve(&encrypted).args(["--tls-client-ca", &tls.ca]).fails_with(&passed);
}

#[test]
fn tls_and_mutual_tls_admit_only_who_they_should() {
    let (scratch, ours, strangers) = (Scratch::new(), Certificates::new(), Certificates::new());
    let encrypted = ["--tls-cert", &ours.cert, "--tls-key", &ours.key];
    let import_to = |server: &Server, ca: &str| {
        let mut command = import(&scratch, &format!("https://{}", server.address));
        command.args(["--tls-ca", ca]);
        command
    };

    let server = Server::fresh(&encrypted);
    import_to(&server, &ours.ca).succeeds();
    import_to(&server, &strangers.ca).fails_with(&["certificate"]);
    import_to(&Server::fresh(&[]), &ours.ca).fails_with(&["try http://"]);
    import(&scratch, &server.url()).fails_with(&["https://"]);

    let server = Server::fresh(&[&encrypted[..], &["--tls-client-ca", &ours.ca]].concat());
    import_to(&server, &ours.ca).args(encrypted).succeeds();
    import_to(&server, &ours.ca).fails_with(&["connect"]);
    import_to(&server, &ours.ca)
        .args(["--tls-cert", &strangers.cert, "--tls-key", &strangers.key])
        .fails_with(&["connect"]);

    serve(&scratch, &["--tls-cert", &ours.cert, "--tls-key", &strangers.key])
        .fails_with(&["key.pem", "cert.pem"]);
    serve(&scratch, &["--tls-cert", &ours.key, "--tls-key", &ours.key]).fails_with(&["no PEM certificate"]);
}
