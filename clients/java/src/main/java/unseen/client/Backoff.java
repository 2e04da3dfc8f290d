package unseen.client;

import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** Pauses that double from 50 ms up to 1 s, with jitter so that markers do not return together. */
final class Backoff {
  private static final long FIRST_NANOS = TimeUnit.MILLISECONDS.toNanos(50);
  private static final long LONGEST_NANOS = TimeUnit.SECONDS.toNanos(1);

  private long ceiling = FIRST_NANOS;

  long nextNanos() {
    long pause = ThreadLocalRandom.current().nextLong(ceiling * 3 / 4, ceiling);
    ceiling = Math.min(2 * ceiling, LONGEST_NANOS);
    return pause;
  }

  void reset() {
    ceiling = FIRST_NANOS;
  }
}
