package unseen.client;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A server's host and port. An IPv6 host keeps its brackets. */
record Address(String host, int port) {
  private static final Pattern FORM =
      Pattern.compile("(?:dns:///)?([\\w.-]+|\\[[\\p{XDigit}:.]+]):(\\d{1,5})");

  static Address parse(String address) {
    Matcher parts = FORM.matcher(address.strip());
    int port = parts.matches() ? Integer.parseInt(parts.group(2)) : 0;
    if (port < 1 || port > 65_535) {
      throw new IllegalArgumentException("the address \"" + address + "\" is not HOST:PORT");
    }
    return new Address(parts.group(1), port);
  }

  String authority() {
    return host + ":" + port;
  }
}
