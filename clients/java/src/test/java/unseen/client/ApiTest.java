package unseen.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.MethodDescriptor;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import unseen.internal.SeenFilterGrpc;

class ApiTest {
  @Test
  void noPublicSignatureHasAGeneratedType() throws Exception {
    List<String> signatures = new ArrayList<>();
    Path classes =
        Path.of(UnseenClient.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    try (Stream<Path> files = Files.list(classes.resolve("unseen/client"))) {
      for (Path file : files.toList()) {
        Class<?> type =
            Class.forName("unseen.client." + file.getFileName().toString().replace(".class", ""));
        if (Modifier.isPublic(type.getModifiers())) {
          Stream.of(type.getMethods()).forEach(method -> signatures.add(method.toGenericString()));
          Stream.of(type.getConstructors())
              .forEach(constructor -> signatures.add(constructor.toGenericString()));
          Stream.of(type.getFields()).forEach(field -> signatures.add(field.toGenericString()));
        }
      }
    }
    assertTrue(signatures.stream().anyMatch(signature -> signature.contains("UnseenClient.take(")));
    signatures.removeIf(
        signature -> !signature.contains("unseen.internal") && !signature.contains("protobuf"));
    assertEquals(List.of(), signatures);
  }

  @Test
  void bothClientsHaveAMethodForEachRpc() {
    for (Class<?> client : List.of(UnseenClient.class, AsyncUnseenClient.class)) {
      for (MethodDescriptor<?, ?> rpc : SeenFilterGrpc.getServiceDescriptor().getMethods()) {
        String name = rpc.getBareMethodName();
        assertTrue(
            Stream.of(client.getMethods())
                .anyMatch(method -> method.getName().equalsIgnoreCase(name)),
            name);
      }
    }
  }
}
