package unseen.client;

import com.google.protobuf.ByteString;
import java.util.Arrays;

/** An exact set of keys. */
final class KeyList implements KeySet {
  /** Each with its top bit flipped, which makes the format's unsigned order Java's signed one. */
  private final long[] flipped;

  KeyList(String field, ByteString bytes) {
    if (bytes.size() % Long.BYTES != 0) {
      throw new InvalidSnapshotException("a part's " + field + " are not whole numbers of 8 bytes");
    }
    flipped = KeySet.longs(bytes);
    for (int index = 0; index < flipped.length; index++) {
      flipped[index] ^= Long.MIN_VALUE;
      if (index > 0 && flipped[index] <= flipped[index - 1]) {
        throw new InvalidSnapshotException("a part's " + field + " are not ascending");
      }
    }
  }

  @Override
  public boolean has(long key) {
    return Arrays.binarySearch(flipped, key ^ Long.MIN_VALUE) >= 0;
  }

  int size() {
    return flipped.length;
  }

  long get(int index) {
    return flipped[index] ^ Long.MIN_VALUE;
  }
}
