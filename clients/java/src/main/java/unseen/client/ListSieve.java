package unseen.client;

import java.util.List;

/** Tests all listed keys at once, by two bits in one word that the key's top bits choose. */
final class ListSieve implements Sieve {
  private final long[] words;
  private final int shift;

  ListSieve(List<KeyList> lists) {
    int keys = lists.stream().mapToInt(KeyList::size).sum();
    // One or two keys a word let under 1% of other posts through.
    words = new long[Math.max(2, Integer.highestOneBit(keys))];
    shift = Long.SIZE - Integer.numberOfTrailingZeros(words.length);
    for (KeyList list : lists) {
      for (int index = 0; index < list.size(); index++) {
        long key = list.get(index);
        words[(int) (key >>> shift)] |= (1L << key) | (1L << (key >>> 6));
      }
    }
  }

  @Override
  public void sift(Tile tile) {
    for (int post = 0; post < tile.size; post++) {
      long hash = tile.hashes[post];
      long word = words[(int) (hash >>> shift)];
      if (((word >>> hash) & (word >>> (hash >>> 6)) & 1) != 0) {
        tile.suspect(post);
      }
    }
  }
}
