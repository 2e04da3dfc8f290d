package unseen.client;

import java.util.List;

/** Marks that were not answered in time. Its cause is the last error, if there was one. */
public final class MarksLeftException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final transient List<Mark> marks;

  MarksLeftException(List<Mark> marks, Throwable lastError) {
    super(message(marks.size(), lastError), lastError);
    this.marks = marks;
  }

  private static String message(int count, Throwable lastError) {
    String left = count == 1 ? "1 mark is left" : count + " marks are left";
    return lastError == null ? left : left + "; the last error was " + lastError.getMessage();
  }

  /**
   * Returns the marks, oldest first. After a flush the marker goes on sending them. After a close
   * they are the caller's, and those that were sent may have been recorded.
   */
  public List<Mark> marks() {
    return marks == null ? List.of() : marks;
  }
}
