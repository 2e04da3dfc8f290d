use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use tokio::task::JoinSet;
use unseen_client::*;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn each_tasks_flush_covers_its_own_marks() {
    let server = Server::start(&[]);
    let client = server.client();
    let marker = Arc::new(client.marker().capacity(200).start());
    let tasks = (0..8).map(|task| {
        let (client, marker) = (client.clone(), marker.clone());
        async move {
            let user = format!("user-{task}");
            for post in 0..300 {
                marker.mark_or_wait(Mark::new(&user, [post])).await.unwrap();
            }
            marker.flush(PATIENCE).await.unwrap();
            seen(&client, &user, 300).await
        }
    });
    assert_eq!(JoinSet::from_iter(tasks).join_all().await, [300; 8]);
}

#[tokio::test]
async fn a_callback_that_panics_stops_nothing() {
    let server = Server::start(&[]);
    let client = server.client();
    let (sender, refusals) = mpsc::channel();
    let report = move |refusal: Refusal| {
        sender.send(refusal.mark.namespace).unwrap();
        // Unlike `panic!`, this prints nothing.
        std::panic::resume_unwind(Box::new(()));
    };
    let marker = client.marker().on_refusal(report).start();
    for namespace in ["misspelt", "also-misspelt", "default"] {
        marker.mark(Mark::new("ann", [0]).namespace(namespace)).unwrap();
        marker.flush(PATIENCE).await.unwrap();
    }
    assert_eq!(Vec::from_iter(refusals.try_iter()), ["misspelt", "also-misspelt"]);
    assert_eq!(seen(&client, "ann", 1).await, 1);
}

#[tokio::test(start_paused = true)]
async fn closing_wakes_those_who_wait_and_hands_the_marks_over_once() {
    let (_listener, silent) = silent_address();
    let marker = Client::new(silent).unwrap().marker().capacity(2).start();
    let now = SystemTime::now();
    let [sent, queued, late] = [1, 2, 3].map(|post| Mark::new("ann", [post]).seen_at(now));
    marker.mark(sent.clone()).unwrap();
    assert_eq!(marker.flush(Duration::from_secs(1)).await.unwrap_err().marks, []);
    marker.mark(queued.clone()).unwrap();
    assert_eq!(marker.mark(late.clone()), Err(MarkError::QueueFull(late.clone())));

    let (waited, flushed, closed) =
        tokio::join!(marker.mark_or_wait(late.clone()), marker.flush(Duration::MAX), marker.close(PATIENCE));
    assert_eq!(waited, Err(MarkError::Closed(late)));
    assert_eq!(flushed.unwrap_err().count, 2);
    let left = closed.unwrap_err();
    assert_eq!(left.marks, [sent, queued]);
    assert!(left.last_error.is_some());
    assert_eq!(marker.close(PATIENCE).await.unwrap_err().marks, []);
}

#[tokio::test]
async fn a_dropped_marker_sends_what_it_has_and_ends() {
    let server = Server::start(&[]);
    let client = server.client();
    // The worker owns the callback, so this channel closes when the worker ends.
    let (sender, mut refusals) = tokio::sync::mpsc::unbounded_channel();
    let marker = client.marker().on_refusal(move |refusal| sender.send(refusal).unwrap()).start();
    marker.mark(Mark::new("ann", 0..5)).unwrap();
    drop(marker);
    assert_eq!(tokio::time::timeout(PATIENCE, refusals.recv()).await, Ok(None));
    assert_eq!(seen(&client, "ann", 5).await, 5);
}
