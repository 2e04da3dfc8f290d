package unseen.conformance;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import unseen.client.Catalog;
import unseen.client.Mark;
import unseen.client.Marker;
import unseen.client.Snapshot;
import unseen.client.UnseenClient;

/**
 * The driver of clients/conformance. It is outside the client's package, so it has only the API.
 */
public final class Driver {
  private UnseenClient client;
  private Marker marker;
  private Snapshot snapshot;
  private final List<Map<String, ?>> refused = Collections.synchronizedList(new ArrayList<>());

  private Driver() {}

  public static void main(String[] arguments) throws Exception {
    Driver driver = new Driver();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream output = new PrintStream(System.out, true, UTF_8);
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      Fields command = new Fields(JsonParser.parseString(line).getAsJsonObject());
      try {
        output.println(Answers.success(driver.answer(command)));
      } catch (IOException | RuntimeException error) {
        output.println(Answers.failure(error));
      }
    }
  }

  private Map<String, ?> answer(Fields command) throws IOException {
    return switch (command.text("op")) {
      case "call" -> Methods.call(view(command), command.text("method"), command.object("request"));
      case "save_snapshot" ->
          Map.of(
              "hex", HexFormat.of().formatHex(snapshot.toBytes()), "taken_at", snapshot.takenAt());
      case "probe" -> probe(command);
      case "refused" -> Map.of("refused", List.copyOf(refused));
      case "time_mask" -> timeMask(command);
      case "time_marker" -> timeMarker(command);
      default -> {
        perform(command);
        yield Map.of();
      }
    };
  }

  private void perform(Fields command) throws IOException {
    switch (command.text("op")) {
      case "connect" -> connect(command);
      case "get_snapshot" ->
          snapshot = client.getSnapshot(Requests.getSnapshot(command.object("request")));
      case "load_snapshot" ->
          snapshot = Snapshot.fromBytes(HexFormat.of().parseHex(command.text("hex")));
      case "open_marker" -> openMarker(command);
      case "mark" -> command.objects("marks", Requests::mark).forEach(this::mark);
      case "flush" -> marker.flush(timeout(command));
      case "close_marker" -> marker.close(timeout(command));
      default -> throw new UnsupportedOperationException(command.text("op"));
    }
  }

  private static Duration timeout(Fields command) {
    return command.duration("timeout_ms", ChronoUnit.MILLIS);
  }

  private UnseenClient view(Fields command) {
    UnseenClient timed = command.has("timeout_ms") ? client.withTimeout(timeout(command)) : client;
    return command.flag("fail_open") ? timed.withFailOpen() : timed;
  }

  private void connect(Fields command) throws IOException {
    UnseenClient.Builder builder =
        UnseenClient.builder(command.texts("addresses").toArray(String[]::new));
    if (command.has("token")) {
      builder.token(command.text("token"));
    }
    if (command.has("timeout_ms")) {
      builder.timeout(timeout(command));
    }
    if (command.has("tls")) {
      builder.tls();
    }
    Fields tls = command.object("tls");
    if (tls.has("ca")) {
      builder.tlsCa(Path.of(tls.text("ca")));
    }
    if (tls.has("cert")) {
      builder.tlsIdentity(Path.of(tls.text("cert")), Path.of(tls.text("key")));
    }
    if (client != null) {
      client.close();
    }
    client = builder.build();
  }

  private void openMarker(Fields command) {
    Marker.Builder builder = client.marker().onRefusal(this::keep);
    if (command.has("capacity")) {
      builder.capacity(command.integer("capacity"));
    }
    if (command.text("when_full").equals("wait")) {
      builder.whenFull(Marker.WhenFull.WAIT);
    }
    marker = builder.build();
  }

  private void keep(Marker.Refusal refusal) {
    Mark mark = refusal.mark();
    refused.add(
        Map.of(
            "user_id",
            mark.userId(),
            "namespace",
            mark.namespace(),
            "post_ids",
            mark.postIds(),
            "code",
            refusal.code()));
  }

  private void mark(Mark mark) {
    if (mark.seenAt().isPresent()) {
      marker.mark(mark.userId(), mark.postIds(), mark.namespace(), mark.seenAt().get());
    } else {
      marker.mark(mark.userId(), mark.postIds(), mark.namespace());
    }
  }

  private static Catalog catalog(String prefix, int posts) {
    if (prefix.isEmpty()) {
      return Catalog.of(LongStream.range(0, posts).toArray());
    }
    return Catalog.of(IntStream.range(0, posts).mapToObj(number -> prefix + number).toList());
  }

  private Map<String, ?> probe(Fields command) {
    String prefix = command.has("prefix") ? command.text("prefix") : "p";
    Catalog catalog = catalog(prefix, command.integer("posts"));
    int[] rows =
        command.has("rows")
            ? command.integers("rows")
            : IntStream.range(0, catalog.size()).toArray();
    BitSet hidden = command.has("rows") ? snapshot.hidden(catalog, rows) : snapshot.hidden(catalog);
    IntStream hides =
        IntStream.range(0, rows.length)
            .filter(
                place ->
                    prefix.isEmpty()
                        ? snapshot.hides(rows[place])
                        : snapshot.hides(prefix + rows[place]));
    return Map.of("hidden", hidden.stream().toArray(), "hides", hides.toArray());
  }

  private Map<String, ?> timeMask(Fields command) {
    Catalog catalog = catalog("p", command.integer("posts"));
    BitSet first = snapshot.hidden(catalog);
    long[] nanoseconds = new long[command.integer("rounds")];
    for (int round = 0; round < nanoseconds.length; round++) {
      long start = System.nanoTime();
      BitSet hidden = snapshot.hidden(catalog);
      nanoseconds[round] = System.nanoTime() - start;
      // Using the mask also keeps the compiler from dropping the work.
      if (!hidden.equals(first)) {
        throw new AssertionError("two masks of one snapshot differ");
      }
    }
    return Map.of("nanoseconds", nanoseconds);
  }

  private Map<String, ?> timeMarker(Fields command) {
    int users = command.integer("users");
    int marks = command.integer("marks");
    int postsAMark = command.integer("posts_a_mark");
    String namespace = command.text("namespace");
    int refusedBefore = refused.size();
    Marker timed = client.marker().whenFull(Marker.WhenFull.WAIT).onRefusal(this::keep).build();
    long start = System.nanoTime();
    for (int number = 0; number < marks; number++) {
      String[] posts = new String[postsAMark];
      for (int post = 0; post < postsAMark; post++) {
        posts[post] = "p" + ((long) number * postsAMark + post);
      }
      timed.mark("u" + number % users, List.of(posts), namespace);
    }
    timed.close(Duration.ofMinutes(5));
    double seconds = (System.nanoTime() - start) / 1e9;
    if (refused.size() > refusedBefore) {
      throw new IllegalArgumentException(
          "marks were refused, such as " + refused.get(refusedBefore));
    }
    return Map.of("seconds", seconds);
  }
}
