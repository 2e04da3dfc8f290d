package unseen.client;

import unseen.internal.SnapshotPart;

/** One part of a snapshot's namespace. */
record Part(boolean counts, KeyList exceptions, KeySet keys) {
  private static final int MAX_SEED = 65_535;

  static Part of(SnapshotPart part) {
    if (part.getKeys().isEmpty() == part.getBlocks().isEmpty()) {
      throw new InvalidSnapshotException("a part must have either keys or blocks");
    }
    if (Integer.toUnsignedLong(part.getSeed()) > MAX_SEED) {
      throw new InvalidSnapshotException("a part's seed is above " + MAX_SEED);
    }
    KeySet keys =
        part.getKeys().isEmpty() ? new BloomFilter(part) : new KeyList("keys", part.getKeys());
    return new Part(part.getCounts(), new KeyList("exceptions", part.getExceptions()), keys);
  }

  /** Returns how many impressions of the post it has, looking for no more than {@code wanted}. */
  int run(long hash, int wanted) {
    if (!keys.has(hash) || exceptions.has(hash)) {
      return 0;
    }
    int run = 1;
    while (counts && run < wanted && keys.has(Keys.key(hash, run))) {
      run++;
    }
    return run;
  }
}
