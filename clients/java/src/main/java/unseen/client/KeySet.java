package unseen.client;

import com.google.protobuf.ByteString;
import java.nio.ByteOrder;

/** The keys of a part, either listed or as Bloom bits. */
sealed interface KeySet permits KeyList, BloomFilter {
  boolean has(long key);

  /** Reads whole little-endian numbers. */
  static long[] longs(ByteString bytes) {
    long[] numbers = new long[bytes.size() / Long.BYTES];
    bytes.asReadOnlyByteBuffer().order(ByteOrder.LITTLE_ENDIAN).asLongBuffer().get(numbers);
    return numbers;
  }
}
