package unseen.client;

import java.util.List;
import java.util.stream.LongStream;

/** Integer ids. One stands for its decimal text, as {@link Long#toString(long)} gives it. */
public final class Ids {
  private Ids() {}

  /** Returns these ids as the calls take them. */
  public static List<String> of(long... ids) {
    return LongStream.of(ids).mapToObj(Long::toString).toList();
  }
}
