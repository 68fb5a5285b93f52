package tenter;

import io.grpc.StatusRuntimeException;
import java.util.Iterator;
import java.util.Optional;
import java.util.function.Supplier;

/** The responses to one streaming request. */
final class Responses<T> implements AutoCloseable {
    private final Scope scope;
    private final Iterator<T> responses;

    /** Sends the request. */
    Responses(Scope parent, Supplier<Iterator<T>> request) {
        scope = parent.child();
        responses = scope.call(request);
    }

    /** Waits for the next response. There is none once the stream has closed OK. */
    Optional<T> next() {
        try {
            return responses.hasNext() ? Optional.of(responses.next()) : Optional.empty();
        } catch (StatusRuntimeException failure) {
            throw TenterException.from(failure);
        }
    }

    /** Waits for a response that must come. */
    T expect() {
        return next().orElseThrow(TenterException::unfinished);
    }

    @Override
    public void close() {
        scope.close();
    }
}
