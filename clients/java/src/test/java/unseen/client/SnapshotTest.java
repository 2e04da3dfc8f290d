package unseen.client;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.protobuf.ByteString;
import com.google.protobuf.CodedOutputStream;
import com.google.protobuf.Timestamp;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import unseen.internal.SnapshotNamespace;
import unseen.internal.SnapshotPart;

class SnapshotTest {
  private static List<JsonObject> vectors(String kind) throws IOException {
    String json =
        Files.readString(Fixtures.CHECKOUT.resolve("tests/fixtures/snapshot-vectors.json"));
    JsonArray vectors = JsonParser.parseString(json).getAsJsonObject().getAsJsonArray(kind);
    assertFalse(vectors.isEmpty());
    return vectors.asList().stream().map(JsonElement::getAsJsonObject).toList();
  }

  private static byte[] bytes(JsonObject vector) {
    return HexFormat.of().parseHex(vector.get("snapshot").getAsString());
  }

  private static long hex(JsonElement number) {
    return Long.parseUnsignedLong(number.getAsString(), 16);
  }

  private static int[] integers(JsonElement array) {
    return array.getAsJsonArray().asList().stream().mapToInt(JsonElement::getAsInt).toArray();
  }

  private static Snapshot snapshotOf(List<SnapshotPart> parts) {
    return new Snapshot(
        unseen.internal.Snapshot.newBuilder()
            .setScheme(1)
            .setTakenAt(Timestamp.getDefaultInstance())
            .addNamespaces(SnapshotNamespace.newBuilder().setThreshold(1).addAllParts(parts))
            .build());
  }

  /** Three quarters of its bits are set, so it has about one post in a hundred. */
  private static SnapshotPart randomFilter(Random random, int blocks, long salt) {
    ByteBuffer bits = ByteBuffer.allocate(blocks * 64);
    while (bits.hasRemaining()) {
      long half = random.nextLong();
      bits.putLong(half | random.nextLong());
    }
    return SnapshotPart.newBuilder()
        .setBlocks(ByteString.copyFrom(bits.array()))
        .setSalt(salt)
        .setSeed(random.nextInt(65_536))
        .build();
  }

  @Test
  void keysAreThoseOfTheVectors() throws IOException {
    for (JsonObject vector : vectors("hashes")) {
      long hash = Keys.hash(vector.get("id").getAsString());
      for (int impression = 0; impression < 3; impression++) {
        assertEquals(
            hex(vector.getAsJsonArray("keys").get(impression)), Keys.key(hash, impression));
      }
    }
  }

  @Test
  void bitsAreThoseOfTheVectors() throws IOException {
    for (JsonObject vector : vectors("bits")) {
      long key = hex(vector.get("key"));
      long mixed = Keys.mix(key ^ hex(vector.get("salt")));
      int[] bits = IntStream.range(0, Lanes.COUNT).map(lane -> Lanes.bit(mixed, lane)).toArray();
      assertArrayEquals(integers(vector.get("bits")), bits);
      SnapshotPart.Builder part =
          SnapshotPart.newBuilder()
              .setBlocks(ByteString.copyFrom(new byte[vector.get("blocks").getAsInt() * 64]))
              .setSeed(vector.get("seed").getAsInt());
      assertEquals(vector.get("block").getAsInt(), new BloomFilter(part.build()).block(key));
    }
  }

  @Test
  void theVectorsHideTheirPostsAlsoOnceSaved() throws IOException {
    for (JsonObject vector : vectors("snapshots")) {
      Snapshot snapshot = Snapshot.fromBytes(bytes(vector));
      Catalog catalog = Catalog.of(Fixtures.posts(vector.get("posts").getAsInt()));
      assertArrayEquals(
          integers(vector.get("hidden")), snapshot.hidden(catalog).stream().toArray());
      Snapshot saved = Snapshot.fromBytes(snapshot.toBytes());
      assertEquals(snapshot.hidden(catalog), saved.hidden(catalog));
      assertEquals(snapshot.namespaces(), saved.namespaces());
      assertEquals(snapshot.takenAt(), saved.takenAt());
    }
  }

  @Test
  void theMalformedVectorsAreRefused() throws IOException {
    for (JsonObject vector : vectors("malformed")) {
      String name = vector.get("name").getAsString();
      assertThrows(InvalidSnapshotException.class, () -> Snapshot.fromBytes(bytes(vector)), name);
    }
  }

  @Test
  void aMaskAgreesWithSingleProbesWhicheverSievesItUses() {
    Random random = new Random(1);
    List<String> posts = Fixtures.posts(2 * Tile.MAX_POSTS + 77);
    Catalog catalog = Catalog.of(posts);
    // Filters, blocks of each, and salts: no table, a full one, a rest, several, and too many.
    int[][] shapes = {{3, 5, 1}, {8, 16, 1}, {9, 16, 1}, {8, 200, 1}, {40, 13, 2}, {280, 1, 70}};
    for (int[] shape : shapes) {
      Snapshot snapshot =
          snapshotOf(
              IntStream.range(0, shape[0])
                  .mapToObj(n -> randomFilter(random, shape[1], n % shape[2]))
                  .toList());
      int[] hidden =
          IntStream.range(0, posts.size()).filter(row -> snapshot.hides(posts.get(row))).toArray();
      assertTrue(hidden.length > 0 && hidden.length < posts.size());
      assertArrayEquals(
          hidden, snapshot.hidden(catalog).stream().toArray(), Arrays.toString(shape));

      int[] rows = random.ints(posts.size(), 0, posts.size()).toArray();
      IntStream places =
          IntStream.range(0, rows.length).filter(place -> snapshot.hides(posts.get(rows[place])));
      assertArrayEquals(places.toArray(), snapshot.hidden(catalog, rows).stream().toArray());
    }
  }

  @Test
  void anExtendedCatalogueEqualsOneMadeWhole() {
    Snapshot snapshot = snapshotOf(List.of(randomFilter(new Random(2), 4, 7)));
    Catalog extended = Catalog.of();
    assertTrue(snapshot.hidden(extended).isEmpty());
    for (long id = 0; id < 3000; id += 3) {
      extended.addAll(id, id + 1);
      extended.addAll(Ids.of(id + 2));
    }
    BitSet whole = snapshot.hidden(Catalog.of(LongStream.range(0, 3000).toArray()));
    assertFalse(whole.isEmpty());
    assertEquals(whole, snapshot.hidden(extended));
    assertThrows(IllegalArgumentException.class, () -> snapshot.hidden(extended, new int[] {3000}));
    assertThrows(IllegalArgumentException.class, () -> snapshot.hidden(extended, new int[] {-1}));
  }

  @Test
  void aCopyThatWasCutShortIsRefused() {
    byte[] whole = snapshotOf(List.of(randomFilter(new Random(3), 2, 7))).toBytes();
    for (int length = 0; length < whole.length; length++) {
      byte[] cut = Arrays.copyOf(whole, length);
      assertThrows(InvalidSnapshotException.class, () -> Snapshot.fromBytes(cut));
    }
  }

  @Test
  void damagedBytesAreRefusedOrProbedWithoutAnotherError() throws IOException {
    Random random = new Random(4);
    Catalog catalog = Catalog.of(Fixtures.posts(20));
    int refused = 0;
    for (JsonObject vector : vectors("snapshots")) {
      for (int trial = 0; trial < 500; trial++) {
        byte[] damaged = bytes(vector);
        damaged[random.nextInt(Math.min(damaged.length, 4 << (trial % 12)))] =
            (byte) random.nextInt();
        try {
          Snapshot snapshot = Snapshot.fromBytes(damaged);
          assertEquals(snapshot.hides("p0"), snapshot.hidden(catalog).get(0));
        } catch (InvalidSnapshotException expected) {
          refused++;
        }
      }
    }
    assertTrue(refused > 0);
  }

  /** As objects, these parts would not fit the heap that the tests have. */
  @Test
  void millionsOfEmptyPartsAreRefusedBeforeTheyAreBuilt() throws IOException {
    byte[] emptyPart =
        SnapshotNamespace.newBuilder()
            .addParts(SnapshotPart.getDefaultInstance())
            .build()
            .toByteArray();
    byte[] parts = new byte[30 << 20];
    for (int index = 0; index < parts.length; index++) {
      parts[index] = emptyPart[index % emptyPart.length];
    }
    int field = unseen.internal.Snapshot.NAMESPACES_FIELD_NUMBER;
    byte[] bytes = new byte[CodedOutputStream.computeByteArraySize(field, parts)];
    CodedOutputStream.newInstance(bytes).writeByteArray(field, parts);

    Exception error = assertThrows(InvalidSnapshotException.class, () -> Snapshot.fromBytes(bytes));
    assertTrue(error.getMessage().contains("more than 1048576 parts"), error.getMessage());
  }
}
