package unseen.client;

import java.util.List;

/**
 * What became of a batch of marks.
 *
 * @param ignoredEntries those that were too old, or erased
 */
public record BatchMarkSeenResult(
    int recordedEntries, int ignoredEntries, List<BatchFailure> failures) {}
