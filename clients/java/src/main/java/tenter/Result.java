package tenter;

import java.util.Optional;
import tenter.proto.Event;
import tenter.proto.Outcome;
import tenter.proto.ThreadResult;
import tools.jackson.core.type.TypeReference;

/** Says how a thread ended. */
public final class Result {
    private final Event ended;
    private final Value output;

    Result(Event ended, Value output) {
        this.ended = ended;
        this.output = output;
    }

    /** Returns the id of the thread's run. */
    public String runId() {
        return ended.getRunId();
    }

    /** Returns the thread's id. */
    public String threadId() {
        return ended.getThreadId();
    }

    /** Tells whether the outcome is OK. If not, {@link #error} says why. */
    public boolean isOk() {
        return outcome() == Outcome.OUTCOME_OK;
    }

    /** Returns the outcome. */
    public Outcome outcome() {
        return details().getOutcome();
    }

    /** Returns why the outcome is not OK. */
    public Optional<tenter.proto.Error> error() {
        return details().hasError() ? Optional.of(details().getError()) : Optional.empty();
    }

    /** Returns the output in full, however large. A thread that did not end OK may have one too. */
    public Optional<Value> output() {
        return Optional.ofNullable(output);
    }

    /**
     * Reads the output of a thread that ended OK, as {@link Value#as(Class)} does.
     *
     * @throws IllegalStateException with the thread's error, if it did not end OK or has no output
     * @throws IllegalArgumentException if the output does not fit the type
     */
    public <T> T outputAs(Class<T> type) {
        return answer().as(type);
    }

    /** Does the same as {@link #outputAs(Class)} for a generic type. */
    public <T> T outputAs(TypeReference<T> type) {
        return answer().as(type);
    }

    /** Returns all that the server says of the ending, such as its usage, notes, change and verification. */
    public ThreadResult details() {
        return ended.getEnded().getResult();
    }

    @Override
    public String toString() {
        String cause = error().map(error -> " (" + error.getCode() + ": " + error.getMessage() + ")")
                .orElse("");
        return "thread " + threadId() + " ended with " + outcome() + cause;
    }

    private Value answer() {
        if (!isOk() || output == null) {
            throw new IllegalStateException("there is no answer: " + this);
        }
        return output;
    }
}
