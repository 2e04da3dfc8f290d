package unseen.client;

import java.util.Collection;

/** A cap on the posts that it covers, such as one author's, across all of a user's pages. */
public final class Quota {
  final unseen.internal.Quota message;

  private Quota(unseen.internal.Quota.Builder message) {
    this.message = message.build();
  }

  /** Returns a quota that covers these candidates, and is counted under the key. */
  public static Quota of(String namespace, String key, Collection<String> postIds) {
    return new Quota(start(namespace, key).addAllPostIds(Arguments.texts("post_ids", postIds)));
  }

  /** Returns a quota that covers every candidate, and is counted under the key. */
  public static Quota allPosts(String namespace, String key) {
    return new Quota(start(namespace, key).setAllPosts(true));
  }

  /** Returns this quota with a cap of its own, up to 255, in place of its namespace's. */
  public Quota withMaxImpressions(int maxImpressions) {
    return new Quota(
        message.toBuilder()
            .setMaxImpressions(Arguments.unsigned("max_impressions", maxImpressions)));
  }

  private static unseen.internal.Quota.Builder start(String namespace, String key) {
    return unseen.internal.Quota.newBuilder()
        .setNamespace(namespace)
        .setKey(Arguments.text("key", key));
  }
}
