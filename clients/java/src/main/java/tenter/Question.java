package tenter;

import java.time.Instant;
import java.util.List;
import tenter.proto.Event;

/** A model's call of {@code ask_user}. */
public final class Question {
    private final Event event;

    Question(Event event) {
        this.event = event;
    }

    /** Returns the id that {@link Client#answer} takes. */
    public String id() {
        return event.getQuestionAsked().getQuestionId();
    }

    /** Returns the id of the run. */
    public String runId() {
        return event.getRunId();
    }

    /** Returns the id of the thread that waits, at any depth. */
    public String threadId() {
        return event.getThreadId();
    }

    /** Returns the path of the thread that waits, such as {@code lead/writer}. */
    public String path() {
        return event.getPath();
    }

    /** Returns what the model asks. */
    public String text() {
        return event.getQuestionAsked().getQuestion();
    }

    /** Returns the answers that the model suggests, if any. */
    public List<String> options() {
        return List.copyOf(event.getQuestionAsked().getOptionsList());
    }

    /** Returns when the model will be told that nobody answered. */
    public Instant expireTime() {
        return Values.toInstant(event.getQuestionAsked().getExpireTime());
    }
}
