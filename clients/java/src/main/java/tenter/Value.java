package tenter;

import tools.jackson.core.type.TypeReference;

/**
 * An input or an output: {@link Text}, {@link Json}, a {@link Table}, {@link Media} or, in a worker, a {@link Frame}.
 *
 * <p>Where this package takes any object as a value, a {@code String} is text, and what is no {@code Value} is written
 * as JSON by Jackson, whose annotations apply.
 */
public sealed interface Value permits Text, Json, Table, Media, Frame {
    /**
     * Reads the value as JSON. Text is a JSON string, and a frame is a list of rows. If the type is a kind of value,
     * such as {@code Table}, it is only cast.
     *
     * @throws IllegalArgumentException if it does not fit the type. A table or media is not JSON, and fits only its
     *     own.
     */
    default <T> T as(Class<T> type) {
        return Values.decode(this, type);
    }

    /** Does the same as {@link #as(Class)} for a generic type, such as a list of records. */
    default <T> T as(TypeReference<T> type) {
        return Values.decode(this, type.getType());
    }
}
