package tenter;

import java.util.Optional;
import tenter.proto.Event;
import tenter.proto.Update;

/**
 * Follows a thread and all below it, over as many connections as it takes. A thread is one profile working on one
 * assignment, and no {@link Thread} of the JVM.
 *
 * <p>Read it to its end, or close it. {@link #updates} and {@link #result} are for one reader at a time, and the other
 * methods may be called from anywhere.
 */
public final class AgentThread implements AutoCloseable {
    private final Client client;
    private final Rpc rpc;
    private final Feed feed;
    private final Responder responder;
    private final Cursor<Update> updates = new Cursor<>(this::read);
    private Result result;

    /** The feed uses the same {@code rpc}, whose scope is the thread's own. */
    AgentThread(Client client, Rpc rpc, Feed feed, Responder responder) {
        this.client = client;
        this.rpc = rpc;
        this.feed = feed;
        this.responder = responder;
    }

    /** Returns the thread's id. A root's is also its run's. */
    public String id() {
        return feed.threadId();
    }

    /**
     * Returns the updates up to the thread's end: each event once and in order, and any deltas and command output that
     * were asked for. After a loop that is left early, the next one goes on from there.
     *
     * <p>The iterator waits for each update. It throws what {@link Client} describes, or a {@link CallbackException}.
     */
    public Iterable<Update> updates() {
        return updates;
    }

    /**
     * Skips the remaining updates, and waits for the end. A thread that failed is no exception, so look at
     * {@link Result#isOk}.
     *
     * @throws IllegalStateException if it is watched with {@link WatchOptions#withNoFollow} and has not ended
     */
    public Result result() {
        while (updates.peek().isPresent()) {
            updates.take();
        }
        if (result == null) {
            Event ended = feed.ended()
                    .orElseThrow(() -> new IllegalStateException("the thread has not ended, and is not followed"));
            result = new Queries(rpc).result(ended);
        }
        return result;
    }

    /** Calls {@link Client#steer} for this thread. */
    public boolean steer(Steering steering) {
        return client.steer(id(), steering);
    }

    /** Calls {@link Client#cancel} for this thread. */
    public Result cancel(String reason) {
        return client.cancel(id(), reason);
    }

    /**
     * Stops following the thread, and interrupts its callbacks. The thread runs on, unless it was started with
     * {@link StartOptions#withCancelOnDisconnect}.
     */
    @Override
    public void close() {
        rpc.scope().close();
    }

    Cursor<Update> cursor() {
        return updates;
    }

    Optional<Value> resolve(tenter.proto.Value value) {
        return new Queries(rpc).resolve(value);
    }

    private Optional<Update> read() {
        Optional<Update> update = feed.next();
        update.filter(Update::hasEvent).map(Update::getEvent).ifPresent(responder::hear);
        return update;
    }
}
