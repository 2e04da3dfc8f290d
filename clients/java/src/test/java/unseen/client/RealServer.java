package unseen.client;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The server at UNSEEN_BIN, on loopback, with the namespaces of the examples. */
final class RealServer implements AutoCloseable {
  private static final Pattern SERVING = Pattern.compile("serving gRPC.*?(127\\.0\\.0\\.1:\\d+)");

  private final Path directory;
  private String address = "127.0.0.1:0";
  private Process process;

  RealServer(Path directory) throws IOException, InterruptedException {
    this.directory = directory;
    start();
  }

  /** Starts it, again with the same port and data after a kill. */
  void start() throws IOException, InterruptedException {
    String program =
        System.getenv()
            .getOrDefault(
                "UNSEEN_BIN", Fixtures.CHECKOUT.resolve("target/debug/unseen").toString());
    Path log = directory.resolve("log");
    ProcessBuilder command =
        new ProcessBuilder(
                program,
                "serve",
                "--config=" + Fixtures.CHECKOUT.resolve("examples/unseen.toml"),
                "--data-dir=" + directory.resolve("data"),
                "--listen=" + address,
                "--metrics-listen=127.0.0.1:0")
            .redirectErrorStream(true)
            .redirectOutput(log.toFile());
    // UNSEEN_STORE and the like must not lead it out of the test.
    command.environment().keySet().removeIf(name -> name.startsWith("UNSEEN_"));
    process = command.start();
    Fixtures.waitUntil(() -> !process.isAlive() || SERVING.matcher(read(log)).find());
    Matcher serving = SERVING.matcher(read(log));
    assertTrue(serving.find(), () -> read(log));
    address = serving.group(1);
  }

  private static String read(Path log) {
    try {
      return Files.readString(log);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  UnseenClient client() {
    return UnseenClient.builder(address).timeout(Fixtures.PATIENCE).build();
  }

  void kill() {
    process.destroyForcibly().onExit().join();
  }

  @Override
  public void close() {
    kill();
  }
}
