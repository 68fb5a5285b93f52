package tenter;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.net.InetAddress;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import tenter.proto.Announcement;
import tenter.proto.FunctionOffer;
import tenter.proto.ToolOffer;

/**
 * Offers functions and tools to every server that the host name resolves to. It dials them, so it needs no port.
 *
 * <p>To finish the open calls when the process is told to stop, have a shutdown hook call {@link #close}.
 */
public final class Worker implements AutoCloseable {
    private final Links links;
    private final AtomicBoolean hasStarted = new AtomicBoolean();
    private final CountDownLatch finished = new CountDownLatch(1);

    private Worker(Links links) {
        this.links = links;
    }

    /** Starts to describe a member of this pool. A pool's members share its calls, and must all offer the same. */
    public static Builder builder(String pool) {
        return new Builder(pool);
    }

    /**
     * Serves calls, and attaches again whenever a stream breaks. It returns after {@link #drain}, once all the code
     * that it called has returned.
     *
     * @throws TenterException if a server will never admit the worker, as with an unknown pool or a bad token
     * @throws InterruptedException if it is interrupted. It first cancels the open calls and waits for their code,
     *     which a second interrupt cuts short.
     * @throws IllegalStateException if it was called before
     */
    public void run() throws InterruptedException {
        if (hasStarted.getAndSet(true)) {
            throw new IllegalStateException("a worker can run only once");
        }
        try {
            links.run();
        } finally {
            finished.countDown();
        }
    }

    /**
     * Makes the worker take no more calls, so that {@link #run} returns once the open ones are answered. It does not
     * wait.
     */
    public void drain() {
        links.drain();
    }

    /**
     * Drains the worker, and waits until {@link #run} has returned or the current thread is interrupted. A handler
     * would wait for itself, and must call {@link #drain} instead.
     */
    @Override
    public void close() {
        drain();
        try {
            if (hasStarted.get()) {
                finished.await();
            }
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    /** Finds the addresses of the server's host. */
    @FunctionalInterface
    public interface Lookup {
        /**
         * Returns all of them. It is asked every 3 seconds.
         *
         * @throws IOException if they are not known now. The worker then keeps those that it has.
         */
        List<InetAddress> addressesOf(String host) throws IOException;
    }

    /** Describes a worker. */
    public static final class Builder {
        private final String pool;
        private final Offers offers = new Offers();
        private Connection connection = Connection.fromEnvironment();
        /** Zero leaves it to the server. */
        private int maxCalls;

        private System.Logger logger = System.getLogger(Worker.class.getName());
        private Lookup lookup = host -> List.of(InetAddress.getAllByName(host));

        private Builder(String pool) {
            this.pool = requireNonNull(pool, "pool");
        }

        /**
         * Offers each method of the object that has {@link WorkerFunction} or {@link WorkerTool}. They are called from
         * many threads at once.
         *
         * @throws IllegalArgumentException if there is none, one cannot be offered, or a name is taken
         */
        public Builder offer(Object methods) {
            AnnotatedMethod.offerAll(methods, offers);
            return this;
        }

        /** Offers a function whose name or result schema an annotation cannot give. */
        public Builder function(FunctionOffer function, Handler handler) {
            offers.add(function, handler);
            return this;
        }

        /** Offers a tool whose name or schema an annotation cannot give. With no schema, it takes any object. */
        public Builder tool(ToolOffer tool, Handler handler) {
            offers.add(tool, handler);
            return this;
        }

        /** Says how to reach the server. The default is the environment's connection. */
        public Builder connection(Connection connection) {
            this.connection = requireNonNull(connection, "connection");
            return this;
        }

        /** Says how many calls each server gives the worker at once. The default is 16. */
        public Builder maxCalls(int maxCalls) {
            if (maxCalls < 1) {
                throw new IllegalArgumentException("maxCalls must be at least 1, and is " + maxCalls);
            }
            this.maxCalls = maxCalls;
            return this;
        }

        /** Logs here, and not to the system logger {@code tenter.Worker}. */
        public Builder logger(System.Logger logger) {
            this.logger = requireNonNull(logger, "logger");
            return this;
        }

        /** Finds the servers so, and not with the JVM's resolver. */
        public Builder lookup(Lookup lookup) {
            this.lookup = requireNonNull(lookup, "lookup");
            return this;
        }

        /**
         * Makes the worker, which does nothing until it is run.
         *
         * @throws IllegalArgumentException if it offers nothing, or its connection is not valid
         */
        public Worker build() {
            if (offers.isEmpty()) {
                throw new IllegalArgumentException("the worker offers no function and no tool");
            }
            Announcement announcement =
                    offers.announcement().setPool(pool).setMaxCalls(maxCalls).build();
            WorkerLog log = new WorkerLog(logger, "pool " + pool);
            return new Worker(new Links(announcement, offers.copy(), connection.endpoint(), lookup, log));
        }
    }
}
