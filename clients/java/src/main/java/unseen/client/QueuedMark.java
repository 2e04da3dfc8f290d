package unseen.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.CodedOutputStream;

/** A mark that was checked for the marker. Two with the same fields are still two impressions. */
final class QueuedMark {
  /** The most that the marks of a batch take, which leaves its own fields room within 3 MiB. */
  static final int BATCH_BYTES = (3 << 20) - 64;

  private static final int MAX_POSTS = 50_000;
  private static final int MAX_ID_BYTES = 256;

  final Mark mark;
  final unseen.internal.Mark message;
  final int posts;
  final int bytes;

  QueuedMark(Mark mark) {
    this.mark = mark;
    posts = mark.postIds().size();
    if (posts > MAX_POSTS) {
      throw new IllegalArgumentException(
          "the mark has " + posts + " post ids, and a batch takes " + MAX_POSTS);
    }
    checkLength("user_id", mark.userId(), 1);
    checkLength("namespace", mark.namespace(), 0);
    mark.postIds().forEach(id -> checkLength("a post id", id, 1));
    message = mark.message();
    bytes =
        CodedOutputStream.computeMessageSize(
            unseen.internal.BatchMarkSeenRequest.MARKS_FIELD_NUMBER, message);
    if (bytes > BATCH_BYTES) {
      throw new IllegalArgumentException(
          "the mark has " + bytes + " bytes, and a batch takes " + BATCH_BYTES);
    }
  }

  private static void checkLength(String field, String text, int least) {
    // A char is at most 3 bytes of UTF-8, so most ids need no encoding to be judged.
    boolean tooLong =
        text.length() > MAX_ID_BYTES / 3 && text.getBytes(UTF_8).length > MAX_ID_BYTES;
    if (tooLong || text.length() < least) {
      throw new IllegalArgumentException(
          field
              + " has "
              + text.getBytes(UTF_8).length
              + " bytes, and must have "
              + least
              + " to "
              + MAX_ID_BYTES);
    }
  }
}
