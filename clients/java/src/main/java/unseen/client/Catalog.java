package unseen.client;

import java.util.Arrays;
import java.util.stream.LongStream;

/**
 * Posts that are hashed once, for any number of snapshots to {@linkplain Snapshot#hidden(Catalog)
 * mask}. Each has a row, in the order of adding, and takes 8 bytes: the ids are not kept.
 *
 * <p>It is safe to share between threads. A mask covers the rows that were there when it began.
 */
public final class Catalog {
  private static final int MAX_ROWS = Integer.MAX_VALUE - 8;

  /** The first {@code size} hashes never change, so a mask reads them without the lock. */
  static final class Rows {
    final long[] hashes;
    final int size;

    Rows(long[] hashes, int size) {
      this.hashes = hashes;
      this.size = size;
    }
  }

  private volatile Rows rows = new Rows(new long[0], 0);

  private Catalog() {}

  /** Returns a catalogue of these posts. */
  public static Catalog of(Iterable<String> postIds) {
    Catalog catalog = new Catalog();
    catalog.addAll(postIds);
    return catalog;
  }

  /** Returns a catalogue of these posts, each of which stands for its decimal text. */
  public static Catalog of(long... postIds) {
    Catalog catalog = new Catalog();
    catalog.addAll(postIds);
    return catalog;
  }

  /** Adds a row for each post, or none if one of them is refused. */
  public void addAll(Iterable<String> postIds) {
    LongStream.Builder hashes = LongStream.builder();
    postIds.forEach(id -> hashes.add(Keys.hash(id)));
    append(hashes.build().toArray());
  }

  /** Adds a row for each post, which stands for its decimal text. */
  public void addAll(long... postIds) {
    append(LongStream.of(postIds).map(id -> Keys.hash(Long.toString(id))).toArray());
  }

  /** Returns the number of rows. */
  public int size() {
    return rows.size;
  }

  Rows rows() {
    return rows;
  }

  private synchronized void append(long[] added) {
    Rows old = rows;
    if (added.length > MAX_ROWS - old.size) {
      throw new IllegalArgumentException("a catalogue has at most " + MAX_ROWS + " rows");
    }
    int size = old.size + added.length;
    long[] hashes = old.hashes;
    if (size > hashes.length) {
      long grown = Math.min(old.size * 3L / 2, MAX_ROWS);
      hashes = Arrays.copyOf(hashes, Math.max(size, (int) grown));
    }
    System.arraycopy(added, 0, hashes, old.size, added.length);
    rows = new Rows(hashes, size);
  }
}
