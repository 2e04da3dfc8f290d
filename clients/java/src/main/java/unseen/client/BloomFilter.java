package unseen.client;

import unseen.internal.SnapshotPart;

/** A sealed filter. A block's 16 lanes are kept as 8 longs, so that one test covers two lanes. */
final class BloomFilter implements KeySet {
  private static final int PAIRS = Lanes.COUNT / 2;
  private static final int BLOCK_BYTES = 64;

  final long salt;
  final int blocks;
  private final long[] pairs;
  private final long multiplier;

  BloomFilter(SnapshotPart part) {
    if (part.getBlocks().size() % BLOCK_BYTES != 0) {
      throw new InvalidSnapshotException("a part's blocks are not whole blocks of 64 bytes");
    }
    salt = part.getSalt();
    pairs = KeySet.longs(part.getBlocks());
    blocks = pairs.length / PAIRS;
    multiplier = Keys.mix(part.getSeed() + 1L) | 1;
  }

  int block(long key) {
    return (int) ((((key * multiplier) >>> 32) * blocks) >>> 32);
  }

  int lane(int block, int lane) {
    return (int) (pairs[block * PAIRS + lane / 2] >>> (lane % 2 * Integer.SIZE));
  }

  /** Returns those of the bits that this pair of the block's lanes does not have. */
  long missing(int block, int pair, long bits) {
    return bits & ~pairs[block * PAIRS + pair];
  }

  @Override
  public boolean has(long key) {
    int block = block(key);
    long mixed = Keys.mix(key ^ salt);
    // A lane is about half full. A branch on four of them is predictable, and one on each is not.
    return hasTwoPairs(block, 0, mixed)
        && hasTwoPairs(block, 2, mixed)
        && hasTwoPairs(block, 4, mixed)
        && hasTwoPairs(block, 6, mixed);
  }

  private boolean hasTwoPairs(int block, int pair, long mixed) {
    long first = missing(block, pair, Lanes.bits(mixed, pair));
    long second = missing(block, pair + 1, Lanes.bits(mixed, pair + 1));
    return (first | second) == 0;
  }
}
