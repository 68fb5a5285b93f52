package tenter;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.annotation.JsonValue;

/** A value of plain text. */
public record Text(@JsonValue String text) implements Value {
    /** Holds the text. */
    public Text {
        requireNonNull(text, "text");
    }

    /** Returns the text. */
    @Override
    public String toString() {
        return text;
    }
}
