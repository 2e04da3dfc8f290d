package unseen.client;

/** A snapshot that is damaged, or of a scheme that this version of the client does not know. */
public final class InvalidSnapshotException extends RuntimeException {
  private static final long serialVersionUID = 1;

  InvalidSnapshotException(String problem) {
    super("invalid snapshot: " + problem);
  }
}
