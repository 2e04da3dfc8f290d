package unseen.client;

/**
 * One namespace of the target of a merge, afterwards.
 *
 * @param skippedMarks the marks that {@code maxRateFactor} kept out
 */
public record MergedNamespace(String name, double estimatedFalsePositiveRate, int skippedMarks) {}
