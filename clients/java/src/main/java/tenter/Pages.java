package tenter;

import java.util.ArrayDeque;
import java.util.List;
import java.util.Optional;
import java.util.Queue;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/** The pages of one query. */
final class Pages<P> {
    private final Function<String, P> fetch;
    private final Function<P, String> nextToken;
    private String token;
    private boolean isOver;

    Pages(String firstToken, Function<String, P> fetch, Function<P, String> nextToken) {
        this.token = firstToken;
        this.fetch = fetch;
        this.nextToken = nextToken;
    }

    /** Returns the items of all pages, and fetches a page only when its first item is needed. */
    <T> Stream<T> stream(Function<P, List<T>> itemsOf) {
        Queue<T> items = new ArrayDeque<>();
        Cursor<T> cursor = new Cursor<>(() -> {
            while (items.isEmpty() && !isOver) {
                items.addAll(itemsOf.apply(next()));
            }
            return Optional.ofNullable(items.poll());
        });
        return StreamSupport.stream(Spliterators.spliteratorUnknownSize(cursor.iterator(), Spliterator.ORDERED), false);
    }

    /** Returns the first page, with each later one joined to it. */
    P join(BiFunction<P, P, P> append) {
        P joined = next();
        while (!isOver) {
            joined = append.apply(joined, next());
        }
        return joined;
    }

    private P next() {
        P page = fetch.apply(token);
        token = nextToken.apply(page);
        isOver = token.isEmpty();
        return page;
    }
}
