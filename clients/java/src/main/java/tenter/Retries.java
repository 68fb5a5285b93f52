package tenter;

import io.grpc.ManagedChannel;
import java.time.Duration;
import java.util.Collections;
import java.util.List;

/** Decides whether a failed request is made again: for the client's patience, from the first of a row of failures. */
final class Retries {
    private final Duration patience;
    private final ManagedChannel channel;
    private final Renewals renewals;
    private final Backoff backoff = new Backoff();

    private boolean waitsForRoom;
    private boolean isFailing;
    private long failingSinceNanos;

    Retries(Duration patience, ManagedChannel channel, Headers headers) {
        this.patience = patience;
        this.channel = channel;
        this.renewals = new Renewals(headers);
    }

    /**
     * Also tries again while there is no room to wake a sleeping run, since a refusal would lose what a person said.
     */
    Retries waitingForRoom() {
        waitsForRoom = true;
        return this;
    }

    /** Notes that the server has answered, so that the next failure is the first of a row. */
    void reset() {
        isFailing = false;
        backoff.reset();
        renewals.reset();
    }

    /** Returns when it is time to try again, or else throws what the caller is to get. */
    void awaitNext(Scope scope, TenterException failure) {
        scope.check();
        if (failure.isTransient()) {
            // By itself gRPC waits up to two minutes between dials, and would sleep through a restart.
            channel.resetConnectBackoff();
        }
        try {
            scope.pause(pauseAfter(failure));
        } catch (InterruptedException interrupted) {
            throw Scope.interrupted();
        }
        scope.check();
    }

    private Duration pauseAfter(TenterException failure) {
        if (failure.reason() == Reason.TOKEN_EXPIRED) {
            isFailing = false;
            return renewals.next(failure);
        }
        if (!isFailing) {
            isFailing = true;
            failingSinceNanos = System.nanoTime();
        }
        Duration left = patience.minusNanos(System.nanoTime() - failingSinceNanos);
        boolean mayPass = failure.isTransient() || waitsForRoom && failure.reason() == Reason.TOO_MANY_RUNS;
        if (!mayPass || left.isNegative() || left.isZero()) {
            throw failure;
        }
        Duration wanted =
                Collections.max(List.of(backoff.next(), failure.retryAfter().orElse(Duration.ZERO)));
        return Collections.min(List.of(wanted, left));
    }
}
