package tenter;

import static java.util.Objects.requireNonNull;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * A value that is a PNG, JPEG, GIF, WebP or PDF file of at most 20 MiB. A model is shown it as such.
 *
 * @param name the file's name, or empty
 * @param mediaType such as {@code image/png}. The server sets it from the bytes, so it is empty in one that you made.
 */
public record Media(String name, String mediaType, ByteString data) implements Value {
    /** Holds a file. */
    public Media {
        requireNonNull(name, "name");
        requireNonNull(mediaType, "mediaType");
        requireNonNull(data, "data");
    }

    /** Returns a file of these bytes. The name may be empty. */
    public static Media of(String name, byte[] data) {
        return new Media(name, "", ByteString.copyFrom(data));
    }

    /** Reads an image or a PDF, and keeps its name without the folders. */
    public static Media read(Path file) throws IOException {
        return of(String.valueOf(file.getFileName()), Files.readAllBytes(file));
    }
}
