package unseen.client;

import java.util.List;

/**
 * The answer of a batch of filters or takes.
 *
 * @param results one for each entry, in order, and empty for an entry that failed
 */
public record BatchPages(List<Page> results, List<BatchFailure> failures) {}
