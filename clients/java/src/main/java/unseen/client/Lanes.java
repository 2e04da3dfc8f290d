package unseen.client;

import java.util.List;

/**
 * The bit that a key needs in each of a block's 16 lanes. It depends only on the key's mix with the
 * salt, so filters of one salt share it.
 *
 * <p>Hot code names its lanes one by one, and the JIT compiler then reduces {@link #bit} to a
 * multiplication by a constant and a shift. In a loop over the lanes it does not.
 */
final class Lanes {
  static final int COUNT = 16;

  /** The JIT compiler takes the items of an immutable list as constants, and an array's not. */
  private static final List<Integer> FACTORS =
      List.of(
          0x6a09e667,
          0xbb67ae85,
          0x3c6ef373,
          0xa54ff53b,
          0x510e527f,
          0x9b05688d,
          0x1f83d9ab,
          0x5be0cd19,
          0xcbbb9d5d,
          0x629a292b,
          0x9159015b,
          0x152fecd9,
          0x67332667,
          0x8eb44a87,
          0xdb0c2e0d,
          0x47b5481d);

  private Lanes() {}

  static int bit(long mixed, int lane) {
    int word = (int) (lane < COUNT / 2 ? mixed : mixed >>> 32);
    return (word * FACTORS.get(lane)) >>> 27;
  }

  /** Returns the bits of the lanes {@code 2 * pair} and {@code 2 * pair + 1}, side by side. */
  static long bits(long mixed, int pair) {
    return (1L << bit(mixed, 2 * pair)) | ((1L << 32) << bit(mixed, 2 * pair + 1));
  }
}
