package dev.memledger;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Fails any test during which -Xcheck:jni warned. JUnit finds it through META-INF/services. */
public final class NoJniWarnings implements AfterEachCallback {
  @Override
  public void afterEach(ExtensionContext context) throws IOException {
    check(Files.readString(Path.of(System.getProperty("vm.log"))));
  }

  static void check(String vmOutput) {
    assertEquals(
        List.of(), vmOutput.lines().filter(line -> line.matches("(?i).*warning.*")).toList());
  }
}
