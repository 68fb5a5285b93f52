package tenter;

import java.util.ResourceBundle;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import tenter.proto.FunctionOffer;

/** A running worker, and what it has logged. */
final class Member implements AutoCloseable {
    private final Transcript log = new Transcript();
    private final Worker worker;
    private final FutureTask<Void> run;
    private final Thread thread;

    Member(Worker.Builder builder) {
        worker = builder.logger(new Recorder()).build();
        run = new FutureTask<>(() -> {
            worker.run();
            return null;
        });
        thread = new Thread(run);
        thread.start();
    }

    /** Describes a member of the pool that the test configs declare, whose function is {@code job}. */
    static Worker.Builder offering(Connection connection, FunctionOffer.Builder offer, Handler job) {
        return Worker.builder("pool")
                .connection(connection)
                .function(offer.setName("job").build(), job)
                .offer(new Adder());
    }

    static Worker.Builder offering(Connection connection, Handler job) {
        return offering(connection, FunctionOffer.newBuilder(), job);
    }

    static Worker.Builder offeringIdempotent(Connection connection, Handler job) {
        return offering(connection, FunctionOffer.newBuilder().setIdempotent(true), job);
    }

    Worker worker() {
        return worker;
    }

    Transcript log() {
        return log;
    }

    void interrupt() {
        thread.interrupt();
    }

    /** Waits until the worker's run has returned, and throws what that threw as the cause. */
    void join() throws InterruptedException, ExecutionException {
        run.get();
    }

    @Override
    public void close() {
        interrupt();
        worker.close();
    }

    static final class Adder {
        @WorkerTool(description = "Adds.")
        long add(long a, long b) {
            return a + b;
        }
    }

    private final class Recorder implements System.Logger {
        @Override
        public String getName() {
            return "test";
        }

        @Override
        public boolean isLoggable(Level level) {
            return true;
        }

        @Override
        public void log(Level level, ResourceBundle bundle, String message, Throwable thrown) {
            log.append(message + " " + thrown + "\n");
        }

        @Override
        public void log(Level level, ResourceBundle bundle, String format, Object... parameters) {
            log.append(format + "\n");
        }
    }
}
