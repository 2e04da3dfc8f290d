package unseen.client;

/** A filter, and the namespace that holds the resulting page. */
public final class TakeRequest {
  final unseen.internal.TakeRequest message;

  private TakeRequest(unseen.internal.TakeRequest.Builder message) {
    this.message = message.build();
  }

  /** Returns a request that gets a random request id at each call. The filter must have a limit. */
  public static TakeRequest of(FilterRequest filter, String holdNamespace) {
    return new TakeRequest(
        unseen.internal.TakeRequest.newBuilder()
            .setFilter(filter.message)
            .setHoldNamespace(holdNamespace));
  }

  /** Returns this request with an id of the caller's. A repeat with that id gets the same page. */
  public TakeRequest withRequestId(String requestId) {
    return new TakeRequest(message.toBuilder().setRequestId(requestId));
  }
}
