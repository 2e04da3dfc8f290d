package unseen.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.dynatrace.hash4j.hashing.Hasher64;
import com.dynatrace.hash4j.hashing.Hashing;

/** The keys of posts, as docs/snapshots.md defines them. */
final class Keys {
  private static final Hasher64 XXH3 = Hashing.xxh3_64();

  private Keys() {}

  static long hash(String id) {
    return XXH3.hashBytesToLong(Arguments.text("a post id", id).getBytes(UTF_8));
  }

  /** Returns the key of a post's impression, counted from 0. The first is the hash itself. */
  static long key(long hash, int impression) {
    return hash ^ mix(impression);
  }

  static long mix(long value) {
    long x = (value ^ (value >>> 30)) * 0xbf58476d1ce4e5b9L;
    x = (x ^ (x >>> 27)) * 0x94d049bb133111ebL;
    return x ^ (x >>> 31);
  }
}
