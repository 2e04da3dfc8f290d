package unseen.client;

import java.time.Duration;
import java.util.Optional;

/**
 * A namespace, as the server's config has it.
 *
 * @param maxImpressions 0 if it does not count impressions
 * @param minImpressionGap absent if every mark counts
 */
public record NamespaceSettings(
    String name,
    Duration window,
    int slices,
    double falsePositiveRate,
    boolean exact,
    int maxImpressions,
    boolean refill,
    Optional<Duration> minImpressionGap) {}
