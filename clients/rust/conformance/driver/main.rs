//! Carries out the conformance suite's commands. `clients/conformance/README.md` has the protocol.

mod calls;
mod json;
mod requests;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use unseen_client::{Catalog, Client, Mark, MarkError, Marker, Snapshot, Tls};

use json::{Failure, Fields, JsonId, micros};

#[derive(Default)]
struct Driver {
    client: Option<Client>,
    snapshot: Option<Snapshot>,
    marker: Option<Marker>,
    waits_when_full: bool,
    refused: Arc<Mutex<Vec<Value>>>,
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let mut driver = Driver::default();
    // Blocking here stops nothing: the client's tasks run on the runtime's other threads.
    for line in std::io::stdin().lines() {
        let command = serde_json::from_str(&line?)?;
        match driver.carry_out(&command).await {
            Ok(answer) => println!("{answer}"),
            Err(Failure { code, message }) => {
                println!("{}", json!({"error": {"code": code, "message": message}}))
            }
        }
    }
    Ok(())
}

impl Driver {
    async fn carry_out(&mut self, command: &Value) -> Result<Value, Failure> {
        let timeout = Duration::from_millis(command["timeout_ms"].as_u64().unwrap_or(10_000));
        match command.text("op") {
            "connect" => self.client = Some(connect(command)?),
            "call" => {
                let client = with_timeout(self.client()?, command).with_fail_open(command.flag("fail_open"));
                return calls::call(&client, command.text("method"), &command["request"]).await;
            }
            "get_snapshot" => {
                self.snapshot =
                    Some(self.client()?.get_snapshot(requests::snapshot(&command["request"])).await?);
            }
            "load_snapshot" => {
                self.snapshot = Some(Snapshot::from_bytes(&hex::decode(command.text("hex"))?)?)
            }
            "save_snapshot" => {
                let snapshot = self.snapshot()?;
                return Ok(
                    json!({"hex": hex::encode(snapshot.to_bytes()), "taken_at": micros(snapshot.taken_at())}),
                );
            }
            "probe" => return probe(self.snapshot()?, command),
            "open_marker" => self.open_marker(command)?,
            "mark" => {
                for mark in command.list("marks").map(requests::mark) {
                    self.mark(mark).await?;
                }
            }
            "flush" => self.marker()?.flush(timeout).await?,
            "close_marker" => self.marker()?.close(timeout).await?,
            "refused" => return Ok(json!({"refused": *self.refused.lock().expect("no holder panics")})),
            "time_mask" => return Ok(time_mask(self.snapshot()?, command)),
            "time_marker" => return time_marker(self.client()?, command).await,
            other => return Err(Failure::misuse(format_args!("there is no command {other:?}"))),
        }
        Ok(json!({}))
    }

    fn client(&self) -> Result<&Client, Failure> {
        self.client.as_ref().ok_or_else(|| Failure::misuse("there is no client"))
    }

    fn snapshot(&self) -> Result<&Snapshot, Failure> {
        self.snapshot.as_ref().ok_or_else(|| Failure::misuse("there is no snapshot"))
    }

    fn marker(&self) -> Result<&Marker, Failure> {
        self.marker.as_ref().ok_or_else(|| Failure::misuse("there is no marker"))
    }

    fn open_marker(&mut self, command: &Value) -> Result<(), Failure> {
        let refused = self.refused.clone();
        let mut builder = self.client()?.marker().on_refusal(move |refusal| {
            let Mark { user_id, namespace, post_ids, .. } = refusal.mark;
            let code = refusal.error.code().to_string();
            let refusal =
                json!({"user_id": user_id, "namespace": namespace, "post_ids": post_ids, "code": code});
            refused.lock().expect("no holder panics").push(refusal);
        });
        if let Some(capacity) = command["capacity"].as_u64() {
            builder = builder.capacity(capacity as usize);
        }
        self.marker = Some(builder.start());
        self.waits_when_full = command.text("when_full") == "wait";
        Ok(())
    }

    async fn mark(&self, mark: Mark) -> Result<(), Failure> {
        let marker = self.marker()?;
        let queued: Result<(), MarkError> =
            if self.waits_when_full { marker.mark_or_wait(mark).await } else { marker.mark(mark) };
        Ok(queued?)
    }
}

fn connect(command: &Value) -> Result<Client, Failure> {
    let mut builder = Client::builder(command.texts("addresses"));
    if let Some(token) = command["token"].as_str() {
        builder = builder.token(token);
    }
    if let Some(files) = command.get("tls") {
        let mut tls = Tls::new();
        if let Some(ca) = files["ca"].as_str() {
            tls = tls.ca(std::fs::read(ca)?);
        }
        if let Some(cert) = files["cert"].as_str() {
            tls = tls.identity(std::fs::read(cert)?, std::fs::read(files.text("key"))?);
        }
        builder = builder.tls(tls);
    }
    Ok(with_timeout(&builder.build()?, command))
}

fn with_timeout(client: &Client, command: &Value) -> Client {
    match command["timeout_ms"].as_u64() {
        Some(timeout) => client.with_timeout(Duration::from_millis(timeout)),
        None => client.clone(),
    }
}

fn posts(command: &Value) -> Vec<Value> {
    let prefix = command["prefix"].as_str().unwrap_or("p");
    let id = |number| if prefix.is_empty() { json!(number) } else { json!(format!("{prefix}{number}")) };
    (0..command.number("posts")).map(id).collect()
}

fn probe(snapshot: &Snapshot, command: &Value) -> Result<Value, Failure> {
    let posts = posts(command);
    let catalog: Catalog = posts.iter().map(JsonId).collect();
    let (mask, rows) = if command["rows"].is_array() {
        let rows: Vec<usize> = serde_json::from_value(command["rows"].clone())?;
        (snapshot.hidden_rows(&catalog, &rows)?, rows)
    } else {
        (snapshot.hidden(&catalog), (0..posts.len()).collect())
    };
    let singly = rows.iter().map(|&row| snapshot.hides(JsonId(&posts[row]))).collect();
    let places = |mask: Vec<bool>| (0..mask.len()).filter(|&place| mask[place]).collect::<Vec<_>>();
    Ok(json!({"hidden": places(mask), "hides": places(singly)}))
}

fn time_mask(snapshot: &Snapshot, command: &Value) -> Value {
    let catalog: Catalog = posts(command).iter().map(JsonId).collect();
    let round = |_| {
        let started = Instant::now();
        std::hint::black_box(snapshot.hidden(&catalog));
        started.elapsed().as_nanos() as u64
    };
    json!({"nanoseconds": (0..command.number("rounds")).map(round).collect::<Vec<_>>()})
}

async fn time_marker(client: &Client, command: &Value) -> Result<Value, Failure> {
    let users = command.number("users");
    let posts_a_mark = command.number("posts_a_mark");
    let namespace = command.text("namespace");
    let marker = client.marker().start();
    let started = Instant::now();
    for number in 0..command.number("marks") {
        let posts = (0..posts_a_mark).map(|post| format!("p{}", number * posts_a_mark + post));
        marker.mark_or_wait(Mark::new(format!("u{}", number % users), posts).namespace(namespace)).await?;
    }
    marker.close(Duration::from_secs(600)).await?;
    Ok(json!({"seconds": started.elapsed().as_secs_f64()}))
}
