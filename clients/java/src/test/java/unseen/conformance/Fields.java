package unseen.conformance;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import unseen.client.Ids;

/** A JSON object from the suite. A field that is left out has protobuf's default. */
record Fields(JsonObject json) {
  boolean has(String name) {
    return json.has(name) && !json.get(name).isJsonNull();
  }

  String text(String name) {
    return has(name) ? id(json.get(name)) : "";
  }

  int integer(String name) {
    return has(name) ? json.get(name).getAsInt() : 0;
  }

  double fraction(String name) {
    return has(name) ? json.get(name).getAsDouble() : 0;
  }

  boolean flag(String name) {
    return has(name) && json.get(name).getAsBoolean();
  }

  Duration duration(String name, ChronoUnit unit) {
    return Duration.of(json.get(name).getAsLong(), unit);
  }

  Optional<Instant> time(String name) {
    return has(name)
        ? Optional.of(Instant.EPOCH.plus(duration(name, ChronoUnit.MICROS)))
        : Optional.empty();
  }

  Fields object(String name) {
    return new Fields(has(name) ? json.getAsJsonObject(name) : new JsonObject());
  }

  Set<String> names() {
    return json.keySet();
  }

  List<String> texts(String name) {
    return items(name).map(Fields::id).toList();
  }

  int[] integers(String name) {
    return items(name).mapToInt(JsonElement::getAsInt).toArray();
  }

  <T> List<T> objects(String name, Function<Fields, T> read) {
    return items(name).map(item -> read.apply(new Fields(item.getAsJsonObject()))).toList();
  }

  private Stream<JsonElement> items(String name) {
    return has(name) ? json.getAsJsonArray(name).asList().stream() : Stream.empty();
  }

  private static String id(JsonElement id) {
    return id.getAsJsonPrimitive().isNumber() ? Ids.of(id.getAsLong()).get(0) : id.getAsString();
  }
}
