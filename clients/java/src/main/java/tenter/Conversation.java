package tenter;

import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import tenter.proto.ConversationMessage;
import tenter.proto.GetConversationRequest;

/**
 * A chain of runs, one for each message. The server keeps it, so any process can go on with it by its id. It is safe
 * for concurrent use.
 */
public final class Conversation {
    private final Client client;
    private final String id;
    private final Task defaults;

    Conversation(Client client, String id, UnaryOperator<Task> defaults) {
        // To the server an empty id means no conversation, so every message would start afresh.
        if (id.isEmpty()) {
            throw new IllegalArgumentException("a conversation needs an id");
        }
        this.client = client;
        this.id = id;
        this.defaults = defaults.apply(Task.of(""));
        if (this.defaults.isForOneMessage()) {
            throw new IllegalArgumentException(
                    "goal, afterRunId, fromStart, discardChange, history and requestId are for one message; use send");
        }
    }

    /** Returns your name for the conversation. */
    public String id() {
        return id;
    }

    /** Sends a message, and returns once its run exists. Read the reply to its end, or close it. */
    public Reply send(String text) {
        return send(text, UnaryOperator.identity());
    }

    /**
     * Sends a message whose task is what the options make of the conversation's defaults.
     *
     * @throws IllegalArgumentException if the task has deltas, command output or a conversation id. A reply has only
     *     text, so watch its run for the first two.
     */
    public Reply send(String text, UnaryOperator<Task> options) {
        Task task = options.apply(defaults.withGoal(text));
        if (task.conflictsWithConversation()) {
            throw new IllegalArgumentException("a message cannot set deltas, commandOutput or conversationId");
        }
        return new Reply(client.spawn(task.withConversationId(id).withDeltas(!task.isTyped())), task.isTyped());
    }

    /** Returns the messages of the current branch, oldest first. {@link Client#listMessages} has more options. */
    public Stream<ConversationMessage> messages() {
        return client.listMessages(
                GetConversationRequest.newBuilder().setConversationId(id).build());
    }

    /** Calls {@link Client#deleteConversation(String)} for this conversation. */
    public void delete() {
        client.deleteConversation(id);
    }
}
