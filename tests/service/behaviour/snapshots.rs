//! Snapshots, as the Rust client reads them.

use prost::Message;
use tonic::Status;

use super::*;

async fn snapshot(client: &Client, request: GetSnapshotRequest) -> Result<unseen_client::Snapshot, Status> {
    let reply = client.rpc().max_decoding_message_size(32 << 20).get_snapshot(request).await?;
    Ok(unseen_client::Snapshot::from_bytes(&reply.into_inner().snapshot.unwrap().encode_to_vec()).unwrap())
}

fn of(user: &str, namespaces: &str) -> GetSnapshotRequest {
    GetSnapshotRequest { user_id: user.into(), namespaces: ids(namespaces), ..Default::default() }
}

pub async fn a_snapshot_hides_what_filter_does(Deployment { a, b, .. }: &mut Deployment) {
    a.mark("retriever", "", &numbered(0..5_000)).await;
    for first in [6_000, 6_010, 6_020] {
        a.mark("retriever", "shown", &numbered(first..6_030)).await;
    }
    let unmark =
        UnmarkSeenRequest { user_id: "retriever".into(), post_ids: numbered(0..7), ..Default::default() };
    a.rpc().unmark_seen(unmark).await.unwrap();

    let posts = numbered(0..40_000);
    let taken = snapshot(b, of("retriever", "default shown recent")).await.unwrap();
    let unseen: Vec<_> = posts.iter().filter(|&post| !taken.hides(post)).cloned().collect();
    assert_eq!(unseen, a.unseen("retriever", "default shown", &posts).await);
    assert!(unseen[..8] == numbered((0..7).chain([5_000])) && taken.hides("post-6020"));
    let told: Vec<_> =
        taken.namespaces().iter().map(|one| (one.name(), one.threshold(), one.mark_count())).collect();
    assert_eq!(told, [("default", 1, 5_000), ("shown", 3, 60), ("recent", 1, 0)]);

    let max_impressions = [("shown".to_owned(), 2)].into();
    let stricter =
        snapshot(b, GetSnapshotRequest { max_impressions, ..of("retriever", "shown") }).await.unwrap();
    assert_eq!(stricter.hidden(&posts.iter().collect()).iter().filter(|&&hidden| hidden).count(), 20);
    assert!(!snapshot(b, of("stranger", "")).await.unwrap().hides("post-9"));
}

pub async fn a_bad_request_for_a_snapshot_is_named(Deployment { a, .. }: &mut Deployment) {
    refused(snapshot(a, of("", "")).await, Code::InvalidArgument, "user_id: is empty");
    refused(snapshot(a, of("ann", "red")).await, Code::NotFound, "\"red\"");
    refused(snapshot(a, of("ann", &"shown ".repeat(33))).await, Code::InvalidArgument, "namespaces[32]");
    let look_back = [("recent".to_owned(), prost_types::Duration { seconds: 1, nanos: 0 })].into();
    let request = GetSnapshotRequest { look_back, ..of("ann", "") };
    refused(snapshot(a, request).await, Code::InvalidArgument, "look_back[\"recent\"]");
}
