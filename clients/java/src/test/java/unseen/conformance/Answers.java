package unseen.conformance;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonSerializer;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import unseen.client.InvalidSnapshotException;
import unseen.client.MarksLeftException;
import unseen.client.Outcome;
import unseen.client.Page;
import unseen.client.QueueFullException;
import unseen.client.UnseenException;

/** Writes the client's results and errors as the suite's JSON. */
final class Answers {
  private static final Gson GSON =
      new GsonBuilder()
          .serializeNulls()
          .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
          .registerTypeAdapter(
              Instant.class, as((Instant time) -> Duration.between(Instant.EPOCH, time)))
          .registerTypeAdapter(
              Duration.class, as((Duration time) -> TimeUnit.MICROSECONDS.convert(time)))
          .registerTypeAdapter(Optional.class, as((Optional<?> value) -> value.orElse(null)))
          .registerTypeAdapter(Outcome.class, as(outcome -> "OUTCOME_" + outcome))
          .registerTypeAdapter(Page.DropReason.class, as(reason -> "DROP_REASON_" + reason))
          .create();

  private Answers() {}

  static String success(Map<String, ?> answer) {
    return GSON.toJson(answer);
  }

  /**
   * Throws an error that the protocol has no code for, which is a fault of the client or driver.
   */
  static String failure(Exception error) throws Exception {
    String code;
    if (error instanceof UnseenException failed) {
      code = failed.code().name();
    } else if (error instanceof QueueFullException) {
      code = "QUEUE_FULL";
    } else if (error instanceof MarksLeftException) {
      code = "MARKS_LEFT";
    } else if (error instanceof InvalidSnapshotException) {
      code = "BAD_SNAPSHOT";
    } else if (error instanceof IllegalStateException) {
      code = "CLOSED";
    } else if (error instanceof IllegalArgumentException || error instanceof IOException) {
      code = "INVALID_ARGUMENT";
    } else {
      throw error;
    }
    return GSON.toJson(Map.of("error", Map.of("code", code, "message", error.getMessage())));
  }

  private static <T> JsonSerializer<T> as(Function<T, Object> convert) {
    return (value, type, context) -> context.serialize(convert.apply(value));
  }
}
