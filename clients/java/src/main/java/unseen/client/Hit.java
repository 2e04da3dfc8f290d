package unseen.client;

import java.time.Instant;
import java.util.Optional;

/**
 * What one namespace knows of one post.
 *
 * @param index the post's place among those checked
 * @param impressions the live marks if the namespace counts them, and otherwise 1
 * @param hidden whether a filter would drop the post for this namespace
 * @param certain false if this rests on Bloom bits, and so could be a false positive
 * @param lastSeenAfter a lower bound on the post's latest mark
 * @param lastSeenBefore an upper bound on it
 * @param hiddenUntil the last moment at which the post is hidden, unless it is marked again
 */
public record Hit(
    int index,
    String namespace,
    int impressions,
    boolean hidden,
    boolean certain,
    Instant lastSeenAfter,
    Instant lastSeenBefore,
    Optional<Instant> hiddenUntil) {}
