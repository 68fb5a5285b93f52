package tenter;

import static java.util.Objects.requireNonNull;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import tenter.proto.TableFormat;
import tenter.proto.TableSettings;

/** A value that is a table file, as it was saved. The server reads it, and works out what the settings leave unset. */
public record Table(TableFormat format, ByteString data, TableSettings settings) implements Value {
    /** Holds a file's bytes, and how to read them. */
    public Table {
        requireNonNull(format, "format");
        requireNonNull(data, "data");
        requireNonNull(settings, "settings");
    }

    /** Returns a table of these bytes, with no settings. */
    public static Table of(TableFormat format, byte[] data) {
        return new Table(format, ByteString.copyFrom(data), TableSettings.getDefaultInstance());
    }

    /** Reads a {@code .csv}, {@code .tsv}, {@code .xlsx} or {@code .parquet} file. */
    public static Table read(Path file) throws IOException {
        String name = file.toString().toLowerCase(Locale.ROOT);
        TableFormat format = switch (name.substring(Math.max(name.lastIndexOf('.'), 0))) {
            case ".csv" -> TableFormat.TABLE_FORMAT_CSV;
            case ".tsv" -> TableFormat.TABLE_FORMAT_TSV;
            case ".xlsx" -> TableFormat.TABLE_FORMAT_XLSX;
            case ".parquet" -> TableFormat.TABLE_FORMAT_PARQUET;
            default -> throw new IllegalArgumentException(file + " is not a .csv, .tsv, .xlsx or .parquet file");
        };
        return of(format, Files.readAllBytes(file));
    }

    /** Returns the same file, to be read by these settings. The server refuses one that the format has no use for. */
    public Table withSettings(TableSettings settings) {
        return new Table(format, data, settings);
    }
}
