package unseen.client;

import static java.util.Objects.requireNonNull;

import io.grpc.CallCredentials;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.concurrent.Executor;
import java.util.function.Supplier;

/** Sends the token with each call, with TLS or without, since a mesh may do the encrypting. */
final class BearerToken extends CallCredentials {
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);

  private final Supplier<String> token;

  BearerToken(Supplier<String> token) {
    this.token = token;
  }

  /** Drops the line end that a file leaves, and refuses what a header cannot carry. */
  static String checked(String token) {
    String stripped = requireNonNull(token, "token").strip();
    if (stripped.isEmpty() || !stripped.chars().allMatch(c -> c >= ' ' && c <= '~')) {
      throw new IllegalArgumentException("a token is one or more printable ASCII characters");
    }
    return stripped;
  }

  @Override
  public void applyRequestMetadata(
      RequestInfo request, Executor executor, MetadataApplier applier) {
    // The supplier may read a file, which must not block one of gRPC's network threads.
    executor.execute(() -> apply(applier));
  }

  private void apply(MetadataApplier applier) {
    Metadata headers = new Metadata();
    try {
      headers.put(AUTHORIZATION, "Bearer " + checked(token.get()));
    } catch (RuntimeException error) {
      applier.fail(Status.UNAUTHENTICATED.withDescription("cannot get the token").withCause(error));
      return;
    }
    applier.apply(headers);
  }
}
