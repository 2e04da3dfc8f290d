package unseen.client;

/** The first step of a mask: a quick test that most posts fail, and none that its parts have. */
interface Sieve {
  /** Makes a suspect of every post whose hash one of its parts may have. */
  void sift(Tile tile);
}
