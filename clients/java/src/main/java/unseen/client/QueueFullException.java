package unseen.client;

/** A mark that was not queued, since the marker is full. Its cause is the last error, if any. */
public final class QueueFullException extends RuntimeException {
  private static final long serialVersionUID = 1;

  QueueFullException(int capacity, Throwable lastError) {
    super("the marker's queue of " + capacity + " post ids is full", lastError);
  }
}
