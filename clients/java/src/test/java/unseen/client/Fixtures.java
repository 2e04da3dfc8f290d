package unseen.client;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;

/** What several tests use. */
final class Fixtures {
  static final Path CHECKOUT = Path.of(System.getProperty("checkout"));

  /** Long enough that only a fault reaches it, however busy the machine is. */
  static final Duration PATIENCE = Duration.ofSeconds(30);

  private Fixtures() {}

  static List<String> posts(int count) {
    return IntStream.range(0, count).mapToObj(number -> "p" + number).toList();
  }

  static void waitUntil(BooleanSupplier condition) throws InterruptedException {
    Instant end = Instant.now().plus(PATIENCE);
    while (!condition.getAsBoolean()) {
      assertTrue(Instant.now().isBefore(end), "the condition never held");
      Thread.sleep(5);
    }
  }
}
