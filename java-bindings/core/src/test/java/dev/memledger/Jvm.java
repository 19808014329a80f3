package dev.memledger;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Runs a class's main method in a JVM of its own, under -Xcheck:jni. */
final class Jvm {
  /** Holds the engine, and a copy of the library under its soname, which the engine finds. */
  static final Path ENGINE_DIR = Path.of(System.getProperty("engine.dir"));

  static final String JAVA = Path.of(System.getProperty("java.home"), "bin", "java").toString();

  private Jvm() {}

  static List<String> command(Class<?> main, String... options) {
    List<String> command =
        new ArrayList<>(
            List.of(JAVA, "-Xcheck:jni", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"));
    command.add("--enable-native-access=ALL-UNNAMED");
    command.add("-Dengine.dir=" + ENGINE_DIR);
    command.addAll(List.of("-cp", System.getProperty("java.class.path")));
    command.addAll(List.of(options));
    command.add(main.getName());
    return command;
  }

  static Process start(List<String> command) throws IOException {
    return new ProcessBuilder(command).redirectErrorStream(true).start();
  }

  /** Returns what the process printed, after checking that it ended well and by itself. */
  static String finish(Process process) throws IOException, InterruptedException {
    try {
      // The programs print less than a pipe holds, so they end without being read.
      assertTrue(process.waitFor(100, TimeUnit.SECONDS), "the JVM did not exit");
      String output = new String(process.getInputStream().readAllBytes()).strip();
      assertEquals(0, process.exitValue(), output);
      NoJniWarnings.check(output);
      return output;
    } finally {
      process.destroyForcibly();
    }
  }

  static String run(Class<?> main, String... options) throws IOException, InterruptedException {
    return finish(start(command(main, options)));
  }
}
