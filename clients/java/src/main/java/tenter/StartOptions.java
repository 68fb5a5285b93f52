package tenter;

import static java.util.Objects.requireNonNull;

import java.util.UUID;

/**
 * The options that a spawn, a fork and a rerun share. They are immutable, so each {@code with} method returns a copy.
 *
 * @param <S> the class that those methods return
 */
public abstract sealed class StartOptions<S extends StartOptions<S>> permits Task, ForkOptions, RerunOptions {
    /** The values of these options. An empty request id stands for a random one. */
    record Shared(Reading reading, boolean cancelOnDisconnect, String requestId) {
        static final Shared DEFAULTS = new Shared(Reading.EVENTS, false, "");

        String requestIdOrRandom() {
            return requestId.isEmpty() ? UUID.randomUUID().toString() : requestId;
        }
    }

    private final Shared shared;

    StartOptions(Shared shared) {
        this.shared = shared;
    }

    /** Also streams model text as it is written. */
    public S withDeltas(boolean deltas) {
        return withReading(shared.reading().withDeltas(deltas));
    }

    /** Also streams what {@code shell} calls and checks print, with or without deltas. */
    public S withCommandOutput(boolean commandOutput) {
        return withReading(shared.reading().withCommandOutput(commandOutput));
    }

    /** Cancels the thread if it is closed, its reader is interrupted or the connection is lost. */
    public S withCancelOnDisconnect(boolean cancelOnDisconnect) {
        return withShared(new Shared(shared.reading(), cancelOnDisconnect, shared.requestId()));
    }

    /** Makes the request safe to repeat from another process. By default each use has a random id. */
    public S withRequestId(String requestId) {
        return withShared(
                new Shared(shared.reading(), shared.cancelOnDisconnect(), requireNonNull(requestId, "requestId")));
    }

    /** Answers the models' questions. It makes a new run interactive; a fork or a rerun is so if its source was. */
    public S withOnQuestion(QuestionHandler handler) {
        return withReading(shared.reading().withOnQuestion(handler));
    }

    /** Decides on the tool calls that wait for approval. */
    public S withOnApproval(ApprovalHandler handler) {
        return withReading(shared.reading().withOnApproval(handler));
    }

    Shared shared() {
        return shared;
    }

    abstract S withShared(Shared changed);

    private S withReading(Reading reading) {
        return withShared(new Shared(reading, shared.cancelOnDisconnect(), shared.requestId()));
    }
}
