package unseen.client;

import java.util.List;

/** Tests filters of one salt, each in a pass over the first four lanes that has no branch. */
final class FilterSieve implements Sieve {
  private final long salt;
  private final List<BloomFilter> filters;

  FilterSieve(long salt, List<BloomFilter> filters) {
    this.salt = salt;
    this.filters = filters;
  }

  @Override
  public void sift(Tile tile) {
    computeBits(tile);
    for (BloomFilter filter : filters) {
      confirm(filter, tile, survivors(filter, tile));
    }
  }

  private void computeBits(Tile tile) {
    tile.mix(salt);
    for (int post = 0; post < tile.size; post++) {
      tile.firstBits[post] = Lanes.bits(tile.mixed[post], 0);
      tile.secondBits[post] = Lanes.bits(tile.mixed[post], 1);
    }
  }

  private static int survivors(BloomFilter filter, Tile tile) {
    int count = 0;
    for (int post = 0; post < tile.size; post++) {
      int block = filter.block(tile.hashes[post]);
      long missing =
          filter.missing(block, 0, tile.firstBits[post])
              | filter.missing(block, 1, tile.secondBits[post]);
      // Every post is written, and the next overwrites it unless it missed nothing.
      tile.survivors[count] = post;
      count += Long.numberOfLeadingZeros(missing) >>> 6;
    }
    return count;
  }

  private static void confirm(BloomFilter filter, Tile tile, int count) {
    for (int index = 0; index < count; index++) {
      int post = tile.survivors[index];
      if (filter.has(tile.hashes[post])) {
        tile.suspect(post);
      }
    }
  }
}
