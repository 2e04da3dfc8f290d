package unseen.client;

import java.util.List;

/** Marks that are sent together, and always under the same request id. */
record Batch(String requestId, List<QueuedMark> entries) {
  unseen.internal.BatchMarkSeenRequest request() {
    var request =
        unseen.internal.BatchMarkSeenRequest.newBuilder().setRequestId(requestId).setPartial(true);
    entries.forEach(entry -> request.addMarks(entry.message));
    return request.build();
  }
}
