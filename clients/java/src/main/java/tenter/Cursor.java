package tenter;

import java.util.Iterator;
import java.util.Optional;
import java.util.function.Supplier;

/** A position in a sequence that is read as it arrives. All its iterators share it, so each goes on from the last. */
final class Cursor<T> implements Iterable<T> {
    private final Supplier<Optional<T>> source;
    private T ahead;

    /** The source waits for the next item. At the end it gives none, however often it is asked. */
    Cursor(Supplier<Optional<T>> source) {
        this.source = source;
    }

    /** Waits for the next item, and leaves it to be taken. */
    Optional<T> peek() {
        if (ahead == null) {
            ahead = source.get().orElse(null);
        }
        return Optional.ofNullable(ahead);
    }

    T take() {
        T item = peek().orElseThrow();
        ahead = null;
        return item;
    }

    @Override
    public Iterator<T> iterator() {
        return new Iterator<>() {
            @Override
            public boolean hasNext() {
                return peek().isPresent();
            }

            @Override
            public T next() {
                return take();
            }
        };
    }
}
