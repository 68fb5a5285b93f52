package tenter;

import io.grpc.ManagedChannel;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.Stream;
import tenter.proto.AgentServiceGrpc;
import tenter.proto.AgentServiceGrpc.AgentServiceBlockingStub;
import tenter.proto.Event;
import tenter.proto.Update;

/** Makes requests of the agent service, again if need be, for as long as its scope lasts. */
final class Rpc {
    /** One request. It is made anew for each attempt. */
    interface Request<T> extends Function<AgentServiceBlockingStub, T> {}

    private final ManagedChannel channel;
    private final Headers headers;
    private final Duration patience;
    private final Scope scope;

    Rpc(ManagedChannel channel, Headers headers, Duration patience, Scope scope) {
        this.channel = channel;
        this.headers = headers;
        this.patience = patience;
        this.scope = scope;
    }

    /** Returns one on the same connection, whose scope can be closed by itself. */
    Rpc child() {
        return new Rpc(channel, headers, patience, scope.child());
    }

    Scope scope() {
        return scope;
    }

    Retries retries() {
        return new Retries(patience, channel, headers);
    }

    <T> T unary(Request<T> request) {
        return retry(retries(), () -> once(request));
    }

    /** Makes a unary request that wakes its run, if that sleeps. */
    <T> T waking(Request<T> request) {
        return retry(retries().waitingForRoom(), () -> once(request));
    }

    /** Returns all the responses of one attempt, so that pieces of two are never mixed. */
    <T> List<T> collect(Request<Iterator<T>> request) {
        return retry(retries(), () -> {
            try (Responses<T> responses = open(request)) {
                return Stream.generate(responses::next)
                        .takeWhile(Optional::isPresent)
                        .map(Optional::get)
                        .toList();
            }
        });
    }

    /** Sends a command until its stream has brought the event that is wanted. */
    Event command(Retries retries, Request<Iterator<Update>> request, Predicate<Event> isWanted) {
        return retry(retries, () -> {
            try (Responses<Update> updates = open(request)) {
                while (true) {
                    Update update = updates.expect();
                    if (update.hasHeartbeat()) {
                        retries.reset();
                    } else if (isWanted.test(update.getEvent())) {
                        return update.getEvent();
                    }
                }
            }
        });
    }

    /** Makes a request that deletes something, and so is refused if it is repeated. */
    void delete(Request<?> request, Reason notFound) {
        AtomicBoolean wasCutOff = new AtomicBoolean();
        try {
            retry(retries(), () -> {
                try {
                    return once(request);
                } catch (TenterException failure) {
                    wasCutOff.compareAndSet(false, failure.isTransient());
                    throw failure;
                }
            });
        } catch (TenterException failure) {
            // An attempt whose answer was lost may have deleted it.
            if (!wasCutOff.get() || failure.reason() != notFound) {
                throw failure;
            }
        }
    }

    /** Makes one attempt at a streaming request. */
    <T> Responses<T> open(Request<Iterator<T>> request) {
        AgentServiceBlockingStub stub = stub();
        return new Responses<>(scope, () -> request.apply(stub));
    }

    <T> T retry(Retries retries, Supplier<T> attempt) {
        while (true) {
            try {
                return attempt.get();
            } catch (TenterException failure) {
                retries.awaitNext(scope, failure);
            }
        }
    }

    private <T> T once(Request<T> request) {
        AgentServiceBlockingStub stub = stub();
        try {
            return scope.call(() -> request.apply(stub));
        } catch (StatusRuntimeException failure) {
            throw TenterException.from(failure);
        }
    }

    private AgentServiceBlockingStub stub() {
        scope.check();
        return headers.addTo(AgentServiceGrpc.newBlockingStub(channel));
    }
}
