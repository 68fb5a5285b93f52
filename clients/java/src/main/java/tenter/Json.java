package tenter;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.annotation.JsonRawValue;
import com.fasterxml.jackson.annotation.JsonValue;

/** A value that is one JSON document. It is kept as it was written, so large integers survive. */
public record Json(@JsonValue @JsonRawValue String document) implements Value {
    /** Holds the document, which the server checks when it is sent. */
    public Json {
        requireNonNull(document, "document");
    }

    /** Returns the document. */
    @Override
    public String toString() {
        return document;
    }
}
