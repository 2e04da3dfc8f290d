package unseen.client;

import java.time.Instant;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import unseen.internal.SnapshotNamespace;

/**
 * One user's filter, to be probed without the server. It hides exactly what a filter call would
 * have at {@link #takenAt}, so a take of the result stays the authority.
 *
 * <p>It is immutable, and safe to share between threads.
 */
public final class Snapshot {
  /**
   * What a snapshot has of one namespace.
   *
   * @param threshold the number of impressions at which it hides a post
   * @param estimatedFalsePositiveRate the chance that it has a post that was never marked
   */
  public record Namespace(
      String name, int threshold, long markCount, double estimatedFalsePositiveRate) {}

  /** How one namespace decides. */
  private record Rule(int threshold, List<Part> parts) {
    static Rule of(SnapshotNamespace namespace) {
      return new Rule(
          namespace.getThreshold(), namespace.getPartsList().stream().map(Part::of).toList());
    }

    boolean hides(long hash) {
      int wanted = threshold;
      for (int index = 0; index < parts.size() && wanted > 0; index++) {
        wanted -= parts.get(index).run(hash, wanted);
      }
      return wanted == 0;
    }
  }

  private final unseen.internal.Snapshot message;
  private final List<Rule> rules;
  private final List<Sieve> sieves;

  Snapshot(unseen.internal.Snapshot message) {
    SnapshotFormat.check(message);
    this.message = message;
    rules = message.getNamespacesList().stream().map(Rule::of).toList();
    sieves = Sieves.covering(rules.stream().flatMap(rule -> rule.parts().stream()).toList());
  }

  /**
   * Reads what {@link #toBytes} or another client wrote.
   *
   * @throws InvalidSnapshotException if the bytes are malformed, or of an unknown scheme
   */
  public static Snapshot fromBytes(byte[] bytes) {
    return new Snapshot(SnapshotFormat.decode(bytes));
  }

  /** Returns the snapshot as bytes, which every client can read. */
  public byte[] toBytes() {
    return SnapshotFormat.encode(message);
  }

  /** Returns the server's time when it was taken. */
  public Instant takenAt() {
    return Results.instant(message.getTakenAt());
  }

  /** Returns the namespaces that were asked for. */
  public List<Namespace> namespaces() {
    return message.getNamespacesList().stream()
        .map(
            namespace ->
                new Namespace(
                    namespace.getName(),
                    namespace.getThreshold(),
                    Integer.toUnsignedLong(namespace.getMarkCount()),
                    namespace.getEstimatedFalsePositiveRate()))
        .toList();
  }

  /** Tells whether the post is hidden. For many posts, {@link #hidden(Catalog)} is far faster. */
  public boolean hides(String postId) {
    return hidesHash(Keys.hash(postId));
  }

  /** Tells whether the post whose id is this number's decimal text is hidden. */
  public boolean hides(long postId) {
    return hides(Long.toString(postId));
  }

  /** Returns a mask with a bit set for each row of the catalogue that is hidden. */
  public BitSet hidden(Catalog catalog) {
    Catalog.Rows all = catalog.rows();
    BitSet hidden = new BitSet(all.size);
    Tile tile = new Tile(all.size);
    for (int start = 0; start < all.size; start += tile.size) {
      tile.size = Math.min(Tile.MAX_POSTS, all.size - start);
      System.arraycopy(all.hashes, start, tile.hashes, 0, tile.size);
      mask(tile, start, hidden);
    }
    return hidden;
  }

  /**
   * Returns a mask in which bit {@code i} is set if the row {@code rows[i]} is hidden.
   *
   * @throws IllegalArgumentException if the catalogue has no such row
   */
  public BitSet hidden(Catalog catalog, int[] rows) {
    Catalog.Rows all = catalog.rows();
    BitSet hidden = new BitSet(rows.length);
    Tile tile = new Tile(rows.length);
    for (int start = 0; start < rows.length; start += tile.size) {
      tile.size = Math.min(Tile.MAX_POSTS, rows.length - start);
      for (int post = 0; post < tile.size; post++) {
        int row = rows[start + post];
        if (row < 0 || row >= all.size) {
          throw new IllegalArgumentException(
              "row " + row + " is not in a catalogue of " + all.size + " rows");
        }
        tile.hashes[post] = all.hashes[row];
      }
      mask(tile, start, hidden);
    }
    return hidden;
  }

  /** A post has no run in a part that lacks its hash, so only the suspects need a verdict. */
  private void mask(Tile tile, int start, BitSet hidden) {
    Arrays.fill(tile.suspects, 0);
    for (Sieve sieve : sieves) {
      sieve.sift(tile);
    }
    for (int word = 0; word < tile.suspects.length; word++) {
      for (long bits = tile.suspects[word]; bits != 0; bits &= bits - 1) {
        int post = word * Long.SIZE + Long.numberOfTrailingZeros(bits);
        if (hidesHash(tile.hashes[post])) {
          hidden.set(start + post);
        }
      }
    }
  }

  private boolean hidesHash(long hash) {
    for (Rule rule : rules) {
      if (rule.hides(hash)) {
        return true;
      }
    }
    return false;
  }
}
