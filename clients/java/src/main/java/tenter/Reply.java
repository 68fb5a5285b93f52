package tenter;

import java.util.Optional;
import tenter.proto.Event;
import tenter.proto.LlmResult;
import tenter.proto.Update;

/**
 * Follows the run that one message began.
 *
 * <p>Read it to its end, or close it. {@link #text} and {@link #result} are for one reader at a time, and the other
 * methods may be called from anywhere.
 */
public final class Reply implements AutoCloseable {
    private final AgentThread thread;
    private final boolean isTyped;
    private final AnswerText answer = new AnswerText();
    private final Cursor<String> text = new Cursor<>(this::read);

    Reply(AgentThread thread, boolean isTyped) {
        this.thread = thread;
        this.isTyped = isTyped;
    }

    /** Returns the id of the run, and of its root. */
    public String runId() {
        return thread.id();
    }

    /**
     * Returns the text that is meant for the user as it is written, each piece once. A run that fails just ends the
     * loop, so look at {@link #result}. The iterator behaves as that of {@link AgentThread#updates} does.
     */
    public Iterable<String> text() {
        return text;
    }

    /** Skips the remaining text, and waits for the end. */
    public Result result() {
        return thread.result();
    }

    /** Calls {@link Client#steer} for the run's root. */
    public boolean steer(Steering steering) {
        return thread.steer(steering);
    }

    /** Calls {@link Client#cancel} for the run's root. */
    public Result cancel(String reason) {
        return thread.cancel(reason);
    }

    /** Does the same as {@link AgentThread#close}. */
    @Override
    public void close() {
        thread.close();
    }

    private Optional<String> read() {
        Cursor<Update> updates = thread.cursor();
        while (updates.peek().isPresent()) {
            // It is taken only afterwards, so that its text is not lost if fetching that fails.
            String fresh = textOf(updates.peek().orElseThrow());
            updates.take();
            if (!fresh.isEmpty()) {
                return Optional.of(fresh);
            }
        }
        return Optional.empty();
    }

    private String textOf(Update update) {
        if (update.hasDelta()) {
            return answer.delta(update.getDelta());
        }
        Event event = update.getEvent();
        if (Feed.ends(event, runId())) {
            return answer.end(thread.resolve(event.getEnded().getResult().getOutput()));
        }
        LlmResult result = event.getLlmResult();
        if (answer.follows(result.getCall()) && !result.hasError()) {
            return answer.result(event.getThreadId(), Values.textOf(thread.resolve(result.getText())));
        }
        // A model may take several tries to fit a schema, and only the last is the answer.
        if (!isTyped) {
            answer.note(event);
        }
        return "";
    }
}
