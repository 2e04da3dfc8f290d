package unseen.client;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;

/** The marks that are not yet answered. Callers add them, and one sender cuts batches of them. */
final class MarkQueue {
  private static final int BATCH_POSTS = 10_000;
  private static final long LINGER_NANOS = TimeUnit.MILLISECONDS.toNanos(20);

  private record Unsent(QueuedMark entry, long queuedAtNanos) {}

  private final int capacity;
  private final ReentrantLock lock = new ReentrantLock();
  private final Condition sendable = lock.newCondition();
  private final Condition answered = lock.newCondition();

  /** Every mark with its place in the order of arrival, oldest first, wherever it is by now. */
  private final Map<QueuedMark, Long> unanswered = new LinkedHashMap<>();

  private long unansweredPosts;
  private final Queue<Unsent> unsent = new ArrayDeque<>();
  private long unsentPosts;
  private long unsentBytes;
  private long added;

  /** A flush has asked for the marks whose place is below this. */
  private long flushUpTo;

  private boolean closed;
  private boolean abandoned;
  private RuntimeException lastError;

  MarkQueue(int capacity) {
    this.capacity = capacity;
  }

  void add(QueuedMark entry, boolean mayWait) throws InterruptedException {
    if (entry.posts > capacity) {
      throw new IllegalArgumentException(
          "the mark has " + entry.posts + " post ids, and the marker's capacity is " + capacity);
    }
    lock.lock();
    try {
      while (!closed && unansweredPosts + entry.posts > capacity) {
        if (!mayWait) {
          throw new QueueFullException(capacity, lastError);
        }
        answered.await();
      }
      if (closed) {
        throw new IllegalStateException("the marker is closed");
      }
      if (entry.posts > 0) {
        append(entry);
      }
    } finally {
      lock.unlock();
    }
  }

  private void append(QueuedMark entry) {
    unanswered.put(entry, added++);
    unansweredPosts += entry.posts;
    unsent.add(new Unsent(entry, System.nanoTime()));
    unsentPosts += entry.posts;
    unsentBytes += entry.bytes;
    if (unsent.size() == 1 || hasFullBatch()) {
      sendable.signal();
    }
  }

  /** Returns the next batch once it is due, or nothing if none is due within the time. */
  Optional<Batch> nextBatch(long patienceNanos) throws InterruptedException {
    long start = System.nanoTime();
    lock.lock();
    try {
      while (true) {
        long untilDue = nanosUntilDue();
        if (untilDue <= 0) {
          return Optional.of(cut());
        }
        long left = patienceNanos - (System.nanoTime() - start);
        if (left <= 0) {
          return Optional.empty();
        }
        sendable.awaitNanos(Math.min(untilDue, left));
      }
    } finally {
      lock.unlock();
    }
  }

  private long nanosUntilDue() {
    if (unsent.isEmpty()) {
      return Long.MAX_VALUE;
    }
    long firstUnsent = added - unsent.size();
    if (firstUnsent < flushUpTo || hasFullBatch()) {
      return 0;
    }
    return LINGER_NANOS - (System.nanoTime() - unsent.element().queuedAtNanos());
  }

  private boolean hasFullBatch() {
    return unsentPosts >= BATCH_POSTS || unsentBytes >= QueuedMark.BATCH_BYTES;
  }

  private Batch cut() {
    List<QueuedMark> entries = new ArrayList<>();
    int posts = 0;
    int bytes = 0;
    while (!unsent.isEmpty()) {
      QueuedMark next = unsent.element().entry();
      boolean fits =
          posts + next.posts <= BATCH_POSTS && bytes + next.bytes <= QueuedMark.BATCH_BYTES;
      if (!fits && !entries.isEmpty()) {
        break;
      }
      entries.add(unsent.remove().entry());
      posts += next.posts;
      bytes += next.bytes;
    }
    unsentPosts -= posts;
    unsentBytes -= bytes;
    return new Batch(UUID.randomUUID().toString(), entries);
  }

  /** Lets go of marks that the server has recorded, ignored or refused. */
  void answer(List<QueuedMark> entries) {
    lock.lock();
    try {
      for (QueuedMark entry : entries) {
        unanswered.remove(entry);
        unansweredPosts -= entry.posts;
      }
      if (unanswered.isEmpty()) {
        lastError = null;
      }
      answered.signalAll();
    } finally {
      lock.unlock();
    }
  }

  /** Keeps the error, to tell callers why marks are left. */
  void noteError(RuntimeException error) {
    lock.lock();
    try {
      lastError = error;
    } finally {
      lock.unlock();
    }
  }

  /** Waits until the marks added so far are answered, and throws if they are not in time. */
  void flush(long timeoutNanos) throws InterruptedException {
    lock.lock();
    try {
      long upTo = added;
      awaitAnswers(timeoutNanos);
      requireAnsweredBelow(upTo);
    } finally {
      lock.unlock();
    }
  }

  /** Waits until the marks added so far are answered, or the time has passed. */
  void awaitAnswers(long timeoutNanos) throws InterruptedException {
    lock.lock();
    try {
      long upTo = added;
      flushUpTo = upTo;
      sendable.signal();
      long left = timeoutNanos;
      while (left > 0 && !abandoned && hasUnansweredBelow(upTo)) {
        left = answered.awaitNanos(left);
      }
    } finally {
      lock.unlock();
    }
  }

  /** Refuses further marks, also those that are waiting for room. Tells whether it was open. */
  boolean close() {
    lock.lock();
    try {
      boolean wasOpen = !closed;
      closed = true;
      answered.signalAll();
      return wasOpen;
    } finally {
      lock.unlock();
    }
  }

  /**
   * Ends the flushes that still wait, since the sender has stopped, and throws if marks are left.
   */
  void abandon() {
    lock.lock();
    try {
      abandoned = true;
      answered.signalAll();
      requireAnsweredBelow(added);
    } finally {
      lock.unlock();
    }
  }

  private boolean hasUnansweredBelow(long place) {
    return !unanswered.isEmpty() && unanswered.values().iterator().next() < place;
  }

  private void requireAnsweredBelow(long place) {
    if (hasUnansweredBelow(place)) {
      List<Mark> left =
          unanswered.entrySet().stream()
              .takeWhile(placed -> placed.getValue() < place)
              .map(placed -> placed.getKey().mark)
              .toList();
      throw new MarksLeftException(left, lastError);
    }
  }
}
