package unseen.client;

import io.grpc.Status;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/** A marker's worker. It sends one batch at a time, and each until it is answered. */
final class MarkSender implements Runnable {
  private static final System.Logger LOG = System.getLogger(Marker.class.getName());
  private static final Duration CALL_TIMEOUT = Duration.ofSeconds(10);

  /** The statuses of a whole call that would only come again. */
  private static final Set<Status.Code> REFUSING =
      Set.of(
          Status.Code.INVALID_ARGUMENT, Status.Code.OUT_OF_RANGE, Status.Code.RESOURCE_EXHAUSTED);

  private final Connection connection;
  private final MarkQueue queue;
  private final Consumer<Marker.Refusal> onRefusal;

  /** What is left of batches in which some users were unavailable. */
  private final Queue<Batch> remainders = new ArrayDeque<>();

  private final Backoff remainderBackoff = new Backoff();
  private long remainderDueNanos;
  private volatile boolean stopped;

  MarkSender(Connection connection, MarkQueue queue, Consumer<Marker.Refusal> onRefusal) {
    this.connection = connection;
    this.queue = queue;
    this.onRefusal = onRefusal;
  }

  /** Leaves out the user and the posts, which do not belong in a log. */
  static void log(Marker.Refusal refusal) {
    LOG.log(
        System.Logger.Level.WARNING,
        "a mark in the namespace \"{0}\" was refused: {1}: {2}",
        refusal.mark().namespace(),
        refusal.code(),
        refusal.message());
  }

  /** Takes effect when the worker's thread is interrupted. */
  void stop() {
    stopped = true;
  }

  @Override
  public void run() {
    while (!stopped) {
      try {
        sendNewBatch();
        sendRemainder();
      } catch (InterruptedException interrupt) {
        // The loop looks whether this was a stop.
      }
    }
  }

  private void sendNewBatch() throws InterruptedException {
    long patience =
        remainders.isEmpty() ? Long.MAX_VALUE : Math.max(0, remainderDueNanos - System.nanoTime());
    Optional<Batch> batch = queue.nextBatch(patience);
    if (batch.isEmpty()) {
      return;
    }
    Optional<Batch> remainder = deliver(batch.get());
    if (remainder.isPresent() && remainders.isEmpty()) {
      remainderDueNanos = System.nanoTime() + remainderBackoff.nextNanos();
    }
    remainder.ifPresent(remainders::add);
  }

  private void sendRemainder() {
    if (remainders.isEmpty() || remainderDueNanos - System.nanoTime() > 0) {
      return;
    }
    Optional<Batch> remainder = deliver(remainders.remove());
    if (remainder.isPresent()) {
      remainders.add(remainder.get());
      remainderDueNanos = System.nanoTime() + remainderBackoff.nextNanos();
    } else {
      remainderBackoff.reset();
    }
  }

  /** Sends the batch until it is answered or the worker is stopped, and returns its remainder. */
  private Optional<Batch> deliver(Batch batch) {
    Call<?, ?, BatchMarkSeenResult> call = Calls.batchMarkSeen(batch.request());
    Backoff backoff = new Backoff();
    while (!stopped) {
      try {
        return settle(batch, call.await(connection, CALL_TIMEOUT).failures());
      } catch (RuntimeException error) {
        if (error instanceof UnseenException refusal && REFUSING.contains(refusal.code())) {
          return settle(batch, failAll(batch, refusal));
        }
        // The stop's own CANCELLED must not replace the reason why marks are left.
        if (!stopped) {
          queue.noteError(error);
          pause(backoff.nextNanos());
        }
      }
    }
    return Optional.empty();
  }

  private static List<BatchFailure> failAll(Batch batch, UnseenException error) {
    return IntStream.range(0, batch.entries().size())
        .mapToObj(index -> new BatchFailure(index, error.code(), error.description()))
        .toList();
  }

  private static void pause(long nanos) {
    try {
      TimeUnit.NANOSECONDS.sleep(nanos);
    } catch (InterruptedException interrupt) {
      // The caller looks whether this was a stop.
    }
  }

  /**
   * The server remembers a request id for each user, with that user's entries. So the remainder has
   * all the entries of an unavailable user, and their refusals wait for the answer to it.
   */
  private Optional<Batch> settle(Batch batch, List<BatchFailure> failures) {
    Set<String> unavailableUsers = new HashSet<>();
    Map<QueuedMark, BatchFailure> failed = new HashMap<>();
    for (BatchFailure failure : failures) {
      QueuedMark entry = batch.entries().get(failure.index());
      failed.put(entry, failure);
      if (failure.code() == Status.Code.UNAVAILABLE) {
        if (unavailableUsers.isEmpty()) {
          queue.noteError(UnseenException.unavailable(failure.message()));
        }
        unavailableUsers.add(entry.mark.userId());
      }
    }
    List<QueuedMark> answered = new ArrayList<>();
    List<QueuedMark> remainder = new ArrayList<>();
    for (QueuedMark entry : batch.entries()) {
      if (unavailableUsers.contains(entry.mark.userId())) {
        remainder.add(entry);
        continue;
      }
      answered.add(entry);
      BatchFailure failure = failed.get(entry);
      if (failure != null) {
        report(new Marker.Refusal(entry.mark, failure.code(), failure.message()));
      }
    }
    // After the reports, so that whoever has flushed has had them.
    queue.answer(answered);
    return remainder.isEmpty()
        ? Optional.empty()
        : Optional.of(new Batch(batch.requestId(), remainder));
  }

  private void report(Marker.Refusal refusal) {
    try {
      onRefusal.accept(refusal);
    } catch (Throwable error) {
      LOG.log(System.Logger.Level.ERROR, "the marker's callback for refusals failed", error);
    }
    // An interrupt that the callback left would cancel the next call. A stop has its own flag.
    Thread.interrupted();
  }
}
