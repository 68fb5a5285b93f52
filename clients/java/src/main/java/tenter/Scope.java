package tenter;

import io.grpc.Context;
import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** The lifetime of some requests. Closing it cancels them and those of its children, and ends their pauses. */
final class Scope implements AutoCloseable {
    private final Context.CancellableContext context;

    /** Starts apart from the current gRPC context, so that a thread which is spawned in a handler outlives it. */
    Scope() {
        this(Context.ROOT);
    }

    private Scope(Context parent) {
        context = parent.withCancellation();
    }

    Scope child() {
        return new Scope(context);
    }

    /** Makes the gRPC calls that the action starts belong to this scope. */
    <T> T call(Supplier<T> action) {
        Context previous = context.attach();
        try {
            return action.get();
        } finally {
            context.detach(previous);
        }
    }

    boolean isOpen() {
        return !context.isCancelled();
    }

    /** Throws if the scope is closed or the current thread is interrupted. */
    void check() {
        if (context.cancellationCause() instanceof CallbackException failure) {
            throw failure;
        }
        if (context.isCancelled()) {
            throw new CancellationException("closed");
        }
        if (Thread.currentThread().isInterrupted()) {
            throw interrupted();
        }
    }

    /** Waits that long, or until the scope is closed. */
    void pause(Duration duration) throws InterruptedException {
        CountDownLatch closed = new CountDownLatch(1);
        Runnable forget = onClose(closed::countDown);
        try {
            closed.await(duration.toNanos(), TimeUnit.NANOSECONDS);
        } finally {
            forget.run();
        }
    }

    /** Runs the action when the scope is closed, or now if it is. Returns what takes the action back. */
    Runnable onClose(Runnable action) {
        Context.CancellationListener listener = cancelled -> action.run();
        context.addListener(listener, Runnable::run);
        return () -> context.removeListener(listener);
    }

    /** Closes the scope, and has {@link #check} throw this failure. */
    void fail(CallbackException failure) {
        context.cancel(failure);
    }

    @Override
    public void close() {
        context.close();
    }

    /** Sets the thread's interrupt status again, and returns what the caller is to be thrown. */
    static CancellationException interrupted() {
        Thread.currentThread().interrupt();
        return new CancellationException("interrupted");
    }
}
