package tenter;

import java.util.Objects;
import java.util.stream.Stream;

/** Walks the causes of an exception. */
final class Causes {
    /** There is a bound, since causes can form a circle. */
    private static final int MAX_CAUSES = 32;

    private Causes() {}

    /** Returns the exception and then its causes, or nothing for null. */
    static Stream<Throwable> of(Throwable thrown) {
        return Stream.iterate(thrown, Objects::nonNull, Throwable::getCause).limit(MAX_CAUSES);
    }
}
