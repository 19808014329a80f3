package dev.memledger;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Locale;

/**
 * Loads the native library for this class loader. If the process already has a copy, the one loaded
 * here hands over to it, so that there is one handle table.
 */
final class NativeLibrary {
  private static final String PATH_PROPERTY = "memledger.library.path";
  private static final String DIRECTORY_PROPERTY = "memledger.tmpdir";

  private static final int OTHERS_MAY_WRITE = 0002;
  private static final int STICKY = 01000;

  private static boolean loaded;

  private NativeLibrary() {}

  /** Not a static initializer, whose error only the first caller would see. */
  static synchronized void load() {
    if (loaded) {
      return;
    }
    String file = System.getProperty(PATH_PROPERTY);
    if (file != null) {
      loadFile(Path.of(file).toAbsolutePath());
    } else {
      try {
        System.loadLibrary("memledger");
      } catch (UnsatisfiedLinkError notInstalled) {
        loadFromJar(notInstalled);
      }
    }
    loaded = true;
  }

  private static void loadFile(Path file) {
    try {
      System.load(file.toString());
    } catch (UnsatisfiedLinkError e) {
      String problem = "cannot load " + file + ", which -D" + PATH_PROPERTY + " names";
      // The JVM gives a file to one class loader only, and has no error type to say so.
      if (!String.valueOf(e.getMessage()).contains("in another classloader")) {
        throw failure(problem + ": " + e.getMessage(), e);
      }
      try (InputStream library = Files.newInputStream(file)) {
        loadCopy(library);
      } catch (IOException unreadable) {
        throw failure(problem + ": " + unreadable, unreadable);
      }
    }
  }

  private static void loadFromJar(UnsatisfiedLinkError notInstalled) {
    String platform =
        System.getProperty("os.name").toLowerCase(Locale.ROOT)
            + "-"
            + System.getProperty("os.arch");
    String resource = "native/" + platform + "/" + System.mapLibraryName("memledger");
    try (InputStream library = NativeLibrary.class.getResourceAsStream(resource)) {
      if (library == null) {
        throw failure(
            "this jar holds no native library for "
                + platform
                + ". Build one with `cargo build --release`, then put it on java.library.path or"
                + " name the file with -D"
                + PATH_PROPERTY,
            notInstalled);
      }
      loadCopy(library);
    } catch (IOException e) {
      throw failure("cannot read " + resource + " from its jar: " + e, e);
    }
  }

  /**
   * Loads from a new file that only this user can open, and deletes it: the mapping outlives the
   * name.
   */
  private static void loadCopy(InputStream library) {
    Path tried =
        Path.of(System.getProperty(DIRECTORY_PROPERTY, System.getProperty("java.io.tmpdir")))
            .toAbsolutePath();
    try {
      if (System.getProperty(DIRECTORY_PROPERTY) == null && othersCanReplaceFiles(tried)) {
        tried = Path.of("/tmp");
        if (othersCanReplaceFiles(tried)) {
          throw new IOException("any user could replace a file there, as it has no sticky bit");
        }
      }
      tried = Files.createTempFile(tried, "libmemledger-", ".so");
      try {
        try (OutputStream out = Files.newOutputStream(tried, StandardOpenOption.WRITE)) {
          library.transferTo(out);
        }
        System.load(tried.toString());
      } finally {
        Files.deleteIfExists(tried);
      }
    } catch (IOException | UnsatisfiedLinkError e) {
      throw failure(
          "cannot load the native library from "
              + tried
              + " ("
              + e
              + "). Name a directory that allows writing and execution with -D"
              + DIRECTORY_PROPERTY
              + ", or an installed library with -D"
              + PATH_PROPERTY,
          e);
    }
  }

  private static boolean othersCanReplaceFiles(Path directory) throws IOException {
    int mode = (Integer) Files.getAttribute(directory, "unix:mode");
    return (mode & (OTHERS_MAY_WRITE | STICKY)) == OTHERS_MAY_WRITE;
  }

  private static UnsatisfiedLinkError failure(String message, Throwable cause) {
    UnsatisfiedLinkError error = new UnsatisfiedLinkError("memledger: " + message);
    error.initCause(cause);
    return error;
  }
}
