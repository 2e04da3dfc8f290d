//! Caps, quotas, look-backs, indexes and explanations.

use futures_util::future::join_all;

use super::*;

/// No `posts` are all.
pub fn quota(namespace: &str, key: &str, posts: &str) -> Quota {
    Quota {
        namespace: namespace.into(),
        key: key.into(),
        post_ids: ids(posts),
        all_posts: posts.is_empty(),
        max_impressions: 0,
    }
}

fn capped(request: FilterRequest, namespace: &str, most: u32) -> FilterRequest {
    FilterRequest { max_impressions: [(namespace.to_owned(), most)].into(), ..request }
}

fn looking_back(request: FilterRequest, namespace: &str, seconds: i64) -> FilterRequest {
    let time = prost_types::Duration { seconds, nanos: 0 };
    FilterRequest { look_back: [(namespace.to_owned(), time)].into(), ..request }
}

fn held(filter: FilterRequest) -> TakeRequest {
    TakeRequest { filter: Some(FilterRequest { limit: 9, ..filter }), ..take("", &[], 0, "") }
}

pub async fn a_hold_that_counts_caps_racing_takes(Deployment { a, b, .. }: &mut Deployment) {
    let request = TakeRequest { hold_namespace: "capped".into(), ..take("target", &ids("ad"), 1, "") };
    let pages = join_all((0..32).map(|n| [&a, &b][n % 2].take(request.clone()))).await;
    assert_eq!(pages.into_iter().flat_map(|page| page.unwrap().post_ids).count(), 5);
}

pub async fn quotas_cap_a_user_and_each_author(deployment: &mut Deployment) {
    let Deployment { a, b, .. } = &deployment;
    let quotas = vec![quota("pushes", "push", ""), quota("pushes_by_author", "author:1", "a1 a2")];
    let request = FilterRequest { quotas, ..filter("pushed", "", &ids("a1 a2 b c d")) };
    assert_eq!(a.filter(request.clone()).await.unwrap().post_ids, ids("a1 b c"));

    let mut one = held(request.clone());
    one.filter.as_mut().unwrap().limit = 1;
    let pages = join_all((0..16).map(|n| [&a, &b][n % 2].take(one.clone()))).await;
    let mut sent: Vec<_> = pages.into_iter().flat_map(|page| page.unwrap().post_ids).collect();
    sent.sort();
    assert_eq!(sent, ids("a1 b c"));
    deployment.crash();
    let refilling = held(FilterRequest { min_results: 9, ..request });
    assert_eq!(deployment.b.take(refilling).await.unwrap(), TakeResponse::default());
}

pub async fn a_call_and_a_quota_can_have_caps_of_their_own(Deployment { a, b, .. }: &mut Deployment) {
    for posts in ["once twice often", "twice often", "often", "often"] {
        a.mark("arm", "shown", &ids(posts)).await;
    }
    let request = filter("arm", "shown", &ids("once twice often"));
    for (most, unseen) in [(1, ""), (2, "once"), (4, "once twice"), (255, "once twice often")] {
        assert_eq!(b.filter(capped(request.clone(), "shown", most)).await.unwrap().post_ids, ids(unseen));
    }

    let mut campaign = TakeRequest { hold_namespace: "capped".into(), ..take("arm", &ids("ad"), 1, "") };
    campaign.filter = campaign.filter.map(|filter| capped(filter, "capped", 7));
    let pages = join_all((0..16).map(|n| [&a, &b][n % 2].take(campaign.clone()))).await;
    assert_eq!(pages.into_iter().flat_map(|page| page.unwrap().post_ids).count(), 7);

    let pushes = |max_impressions, request_id: &str| {
        let quotas = vec![Quota { max_impressions, ..quota("pushes", "push", "") }];
        let filter = FilterRequest { quotas, ..filter("arm", "", &numbered(0..20)) };
        TakeRequest { request_id: request_id.into(), ..held(filter) }
    };
    assert_eq!(a.take(pushes(5, "first")).await.unwrap().post_ids.len(), 5);
    refused(b.take(pushes(6, "first")).await, Code::InvalidArgument, "request_id");
    assert_eq!(b.take(pushes(0, "second")).await.unwrap().post_ids.len(), 0);
    assert_eq!(b.take(pushes(6, "third")).await.unwrap().post_ids.len(), 1);
}

pub async fn a_look_back_shortens_one_call(Deployment { a, b, .. }: &mut Deployment) {
    for (post, days) in [("old", 20), ("new", 2)] {
        a.send(MarkSeenRequest { seen_at: ago(days * DAY), ..mark("weekly", "", &ids(post)) }).await.unwrap();
    }
    for (days, unseen) in [(1, "old new"), (7, "old"), (1_000, "")] {
        let request = looking_back(filter("weekly", "", &ids("old new")), "default", days * DAY);
        assert_eq!(b.filter(request).await.unwrap().post_ids, ids(unseen));
    }
}

pub async fn indexes_and_drops_name_candidates_by_place(Deployment { a, b, .. }: &mut Deployment) {
    a.mark("puzzled", "", &ids("original")).await;
    let related = |post: &str, to| Related { post_id: post.into(), related_ids: ids(to) };
    let request = FilterRequest {
        min_results: 2,
        exclude_ids: ids("r"),
        related: vec![related("repost", "original"), related("r", "o")],
        quotas: vec![quota("pushes_by_author", "author:1", "a1 a2")],
        indexes_only: true,
        ..filter("puzzled", "", &ids("repost a1 a1 a2 r o"))
    };
    let mut page = b.filter(FilterRequest { explain: true, ..request.clone() }).await.unwrap();
    let drops = std::mem::take(&mut page.drops);
    let drops: Vec<_> =
        drops.iter().map(|d| (d.index, d.reason(), &*d.id, &*d.namespace, d.certain)).collect();
    assert_eq!(
        drops,
        [
            (0, DropReason::Seen, "original", "default", true),
            (2, DropReason::Duplicate, "a1", "", true),
            (3, DropReason::Quota, "author:1", "pushes_by_author", true),
            (4, DropReason::Excluded, "r", "", true),
            (5, DropReason::Excluded, "o", "", true),
        ]
    );
    assert_eq!(page, FilterResponse { indexes: vec![1], refill_indexes: vec![0], ..Default::default() });
    let taken = a.take(held(request)).await.unwrap();
    assert_eq!(taken, TakeResponse { indexes: vec![1], refill_indexes: vec![0], ..Default::default() });
}

pub async fn a_bad_option_is_named_and_changes_nothing(Deployment { a, .. }: &mut Deployment) {
    let good = || filter("fumbler", "", &ids("p1"));
    let with = |quotas| FilterRequest { quotas, ..good() };
    let push = quota("pushes", "push", "");
    for (request, cause) in [
        (looking_back(good(), "default", 0), r#"filter.look_back["default"]: must be above 0"#),
        (looking_back(good(), "recent", 1), "is not among the namespaces"),
        (looking_back(good(), "served", 1), "is the hold_namespace"),
        (with(vec![push.clone(), quota("shown", "k", "")]), "filter.quotas[1].namespace: must be exact"),
        (with(vec![push.clone(), push.clone()]), "filter.quotas[1].key"),
        (with(vec![quota("pushes", "", "")]), "filter.quotas[0].key: is empty"),
        (with(vec![Quota { all_posts: false, ..push.clone() }]), "filter.quotas[0]: needs either"),
        (capped(good(), "served", 0), r#"filter.max_impressions["served"]: is 0"#),
        (capped(good(), "served", 256), "is 256; it must be from 1 to 255"),
        (capped(good(), "served", 2), "does not count impressions"),
        (capped(good(), "shown", 2), "is not among the namespaces"),
        (with(vec![Quota { max_impressions: 256, ..push.clone() }]), "filter.quotas[0].max_impressions"),
        (with(vec![push; 1_001]), "quotas[1000]"),
        (FilterRequest { explain: true, ..good() }, "filter.explain"),
    ] {
        refused(a.take(held(request)).await, Code::InvalidArgument, cause);
    }
    let long = FilterRequest { explain: true, ..filter("fumbler", "", &numbered(0..10_001)) };
    refused(a.filter(long).await, Code::InvalidArgument, "post_ids[10000]");
    assert_eq!(a.describe("fumbler").await.unwrap().stored_bytes, 0);
}
