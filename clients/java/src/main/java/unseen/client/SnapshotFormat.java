package unseen.client;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.DiscardUnknownFieldsParser;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.WireFormat;
import java.io.IOException;
import unseen.internal.SnapshotNamespace;

/** A snapshot's bytes, and the limits that docs/snapshots.md sets for the whole of one. */
final class SnapshotFormat {
  private static final int SCHEME = 1;
  private static final int MAX_BYTES = 32 << 20;
  private static final int MAX_NAMESPACES = 32;
  private static final int MAX_PARTS = 1 << 20;
  private static final int MAX_THRESHOLD = 255;

  private SnapshotFormat() {}

  static unseen.internal.Snapshot decode(byte[] bytes) {
    checkSize(bytes.length);
    try {
      checkCountsOnTheWire(CodedInputStream.newInstance(bytes));
      // Unknown fields, if kept, could take many times the memory of their bytes.
      return DiscardUnknownFieldsParser.wrap(unseen.internal.Snapshot.parser()).parseFrom(bytes);
    } catch (IOException error) {
      throw new InvalidSnapshotException("it is not the protobuf message: " + error.getMessage());
    }
  }

  /** Puts the scheme last, so that a copy that was cut short has none and is refused. */
  static byte[] encode(unseen.internal.Snapshot message) {
    ByteString body = message.toBuilder().clearScheme().build().toByteString();
    ByteString scheme =
        unseen.internal.Snapshot.newBuilder().setScheme(SCHEME).build().toByteString();
    return body.concat(scheme).toByteArray();
  }

  /** Checks all but the insides of the parts. */
  static void check(unseen.internal.Snapshot message) {
    if (message.getScheme() != SCHEME) {
      throw new InvalidSnapshotException(
          "its scheme is "
              + Integer.toUnsignedString(message.getScheme())
              + ", and this client reads "
              + SCHEME);
    }
    if (!message.hasTakenAt() || !Arguments.isValid(message.getTakenAt())) {
      throw new InvalidSnapshotException("it has no taken_at from the years 1 to 9999");
    }
    if (message.getNamespacesCount() == 0) {
      throw new InvalidSnapshotException("it has no namespace");
    }
    int parts =
        message.getNamespacesList().stream().mapToInt(SnapshotNamespace::getPartsCount).sum();
    checkCounts(message.getNamespacesCount(), parts);
    for (SnapshotNamespace namespace : message.getNamespacesList()) {
      if (namespace.getThreshold() < 1 || namespace.getThreshold() > MAX_THRESHOLD) {
        throw new InvalidSnapshotException("a threshold is outside 1 to " + MAX_THRESHOLD);
      }
    }
    checkSize(message.getSerializedSize());
  }

  /** Two bytes make a part, so the parser would build millions before they could be counted. */
  private static void checkCountsOnTheWire(CodedInputStream input) throws IOException {
    int namespaces = 0;
    int parts = 0;
    while (skipTo(input, unseen.internal.Snapshot.NAMESPACES_FIELD_NUMBER)) {
      checkCounts(++namespaces, parts);
      int outerLimit = input.pushLimit(input.readRawVarint32());
      while (skipTo(input, SnapshotNamespace.PARTS_FIELD_NUMBER)) {
        checkCounts(namespaces, ++parts);
        input.skipRawBytes(input.readRawVarint32());
      }
      input.popLimit(outerLimit);
    }
  }

  /** Moves to the length of the next message in this field, and tells whether there is one. */
  private static boolean skipTo(CodedInputStream input, int field) throws IOException {
    for (int tag = input.readTag(); tag != 0; tag = input.readTag()) {
      if (WireFormat.getTagFieldNumber(tag) == field
          && WireFormat.getTagWireType(tag) == WireFormat.WIRETYPE_LENGTH_DELIMITED) {
        return true;
      }
      if (!input.skipField(tag)) {
        throw new InvalidProtocolBufferException("a group ends that never began");
      }
    }
    return false;
  }

  private static void checkSize(int bytes) {
    if (bytes > MAX_BYTES) {
      throw new InvalidSnapshotException("it has " + bytes + " bytes, and the limit is 32 MiB");
    }
  }

  private static void checkCounts(int namespaces, int parts) {
    if (namespaces > MAX_NAMESPACES) {
      throw new InvalidSnapshotException("it has more than " + MAX_NAMESPACES + " namespaces");
    }
    if (parts > MAX_PARTS) {
      throw new InvalidSnapshotException("it has more than " + MAX_PARTS + " parts");
    }
  }
}
