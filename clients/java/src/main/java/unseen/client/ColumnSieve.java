package unseen.client;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Tests a post against 128 blocks at once, which can be all those of a user's small filters.
 *
 * <p>The blocks are transposed. Each is a column of a table, which has a row of two longs for each
 * bit of each lane. The AND of a post's 16 rows leaves the blocks that have all its bits, and
 * nearly always there is none. So nothing is computed for each filter, not even the post's block in
 * it.
 */
final class ColumnSieve implements Sieve {
  static final int COLUMNS = 2 * Long.SIZE;

  private static final int ROWS = Lanes.COUNT * Integer.SIZE;

  // Where the table has the longs of the first 64 columns, and those of the others.
  private static final int LEFT = 0;
  private static final int RIGHT = ROWS;

  private record Column(BloomFilter filter, int block) {}

  private final long salt;
  private final List<Column> columns = new ArrayList<>();
  private final long[] table = new long[2 * ROWS];

  /** The filters have this salt, and at most {@link #COLUMNS} blocks together. */
  ColumnSieve(long salt, List<BloomFilter> filters) {
    this.salt = salt;
    for (BloomFilter filter : filters) {
      for (int block = 0; block < filter.blocks; block++) {
        addColumn(filter, block);
      }
    }
  }

  private void addColumn(BloomFilter filter, int block) {
    int side = columns.size() < Long.SIZE ? LEFT : RIGHT;
    long column = 1L << (columns.size() % Long.SIZE);
    for (int lane = 0; lane < Lanes.COUNT; lane++) {
      for (int bits = filter.lane(block, lane); bits != 0; bits &= bits - 1) {
        table[side + lane * Integer.SIZE + Integer.numberOfTrailingZeros(bits)] |= column;
      }
    }
    columns.add(new Column(filter, block));
  }

  @Override
  public void sift(Tile tile) {
    tile.mix(salt);
    // The JIT compiler knows the length of a copy, and so drops the 32 bounds checks of each post.
    long[] rows = Arrays.copyOf(table, 2 * ROWS);
    for (int post = 0; post < tile.size; post++) {
      long left = matches(rows, LEFT, tile.mixed[post]);
      long right = matches(rows, RIGHT, tile.mixed[post]);
      if ((left | right) != 0) {
        long hash = tile.hashes[post];
        if (isItsBlock(hash, left, 0) || isItsBlock(hash, right, Long.SIZE)) {
          tile.suspect(post);
        }
      }
    }
  }

  /** Returns the columns of one side that have all 16 bits. */
  private static long matches(long[] rows, int side, long mixed) {
    return fourRows(rows, side, mixed, 0)
        & fourRows(rows, side, mixed, 4)
        & fourRows(rows, side, mixed, 8)
        & fourRows(rows, side, mixed, 12);
  }

  private static long fourRows(long[] rows, int side, long mixed, int firstLane) {
    return row(rows, side, mixed, firstLane)
        & row(rows, side, mixed, firstLane + 1)
        & row(rows, side, mixed, firstLane + 2)
        & row(rows, side, mixed, firstLane + 3);
  }

  private static long row(long[] rows, int side, long mixed, int lane) {
    return rows[side + lane * Integer.SIZE + Lanes.bit(mixed, lane)];
  }

  /** Tells whether one of the matching columns is the block that its filter gives this post. */
  private boolean isItsBlock(long hash, long matches, int firstColumn) {
    for (long bits = matches; bits != 0; bits &= bits - 1) {
      Column column = columns.get(firstColumn + Long.numberOfTrailingZeros(bits));
      if (column.filter().block(hash) == column.block()) {
        return true;
      }
    }
    return false;
  }
}
