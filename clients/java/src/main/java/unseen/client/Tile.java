package unseen.client;

/** The posts that a mask works on at one time: few enough to stay in the processor's cache. */
final class Tile {
  static final int MAX_POSTS = 2048;

  final long[] hashes;
  int size;

  /** A bit for each post that some sieve has let through. */
  final long[] suspects;

  // Room for the sieves to work in.
  final long[] mixed;
  final long[] firstBits;
  final long[] secondBits;
  final int[] survivors;

  /** Makes the tile for a mask over this many posts. */
  Tile(int posts) {
    int room = Math.min(posts, MAX_POSTS);
    hashes = new long[room];
    suspects = new long[room / Long.SIZE + 1];
    mixed = new long[room];
    firstBits = new long[room];
    secondBits = new long[room];
    survivors = new int[room];
  }

  /** Fills {@link #mixed}. As a loop of its own, this is compiled to vector instructions. */
  void mix(long salt) {
    for (int post = 0; post < size; post++) {
      mixed[post] = Keys.mix(hashes[post] ^ salt);
    }
  }

  void suspect(int post) {
    suspects[post >>> 6] |= 1L << post;
  }
}
