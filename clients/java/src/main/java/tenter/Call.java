package tenter;

import java.time.Instant;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CancellationException;

/** One piece of work for a worker. It is an interface so that your tests can mock it, and methods may be added. */
public interface Call {
    /** Returns an id that is the same in every attempt, across restarts: a key for your own idempotence. */
    String id();

    /** Returns the number of this attempt, from 1. */
    int attempt();

    /** Returns the id of the run. */
    String runId();

    /** Returns the id of the thread that calls. */
    String threadId();

    /** Returns the path of the thread that calls, such as {@code lead/writer}. */
    String path();

    /** Returns the thread's labels. */
    Map<String, String> labels();

    /** Returns whose run it is. Unlike a label, no caller can choose it. */
    String principal();

    /** Returns when the server will cancel the call. */
    Instant deadline();

    /** Returns the thread's goal. */
    String goal();

    /** Returns a function's inputs by blackboard key. A tool has none. */
    Map<String, Value> inputs();

    /** Returns a tool's arguments. A function's are an empty object. */
    Json arguments();

    /**
     * Returns who allowed this call of a tool, if a person did. The name may be empty on a server that has no tokens.
     */
    Optional<String> approver();

    /** Returns {@code traceparent} and {@code tracestate}, if the run is traced. */
    Map<String, String> traceContext();

    /** Tells whether the call was cancelled, or its answer can no longer be delivered. */
    boolean isCancelled();

    /**
     * Asks a model at the run's expense, and returns its answer. It may be called from several JVM threads at once.
     *
     * @param key names the question within this call. The same key gets the same answer at no cost, also in a later
     *     attempt.
     * @throws Failure if the model or the budget refuses
     * @throws CancellationException if the call is cancelled or over, or the JVM thread is interrupted
     */
    String model(String key, Prompt prompt);
}
