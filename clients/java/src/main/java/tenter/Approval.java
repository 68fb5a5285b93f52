package tenter;

import java.time.Instant;
import java.util.List;
import tenter.proto.Event;

/** A tool call that waits to be allowed. */
public final class Approval {
    private final Event event;
    private final Json arguments;
    private final List<String> unreadSteers;

    Approval(Event event, Json arguments, List<String> unreadSteers) {
        this.event = event;
        this.arguments = arguments;
        this.unreadSteers = unreadSteers;
    }

    /** Returns the id that {@link Client#decide} takes. */
    public String id() {
        return event.getApprovalRequested().getApprovalId();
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

    /** Returns the tool's name. */
    public String tool() {
        return event.getApprovalRequested().getTool();
    }

    /** Returns the call's whole arguments, however large. */
    public Json arguments() {
        return arguments;
    }

    /** Returns the messages that the model had not read when it made the call, and that the approver should. */
    public List<String> unreadSteers() {
        return unreadSteers;
    }

    /** Returns when the call will be denied. */
    public Instant expireTime() {
        return Values.toInstant(event.getApprovalRequested().getExpireTime());
    }
}
