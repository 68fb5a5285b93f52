package tenter;

import static java.util.Objects.requireNonNull;

import java.util.Iterator;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import tenter.proto.AgentServiceGrpc.AgentServiceBlockingStub;
import tenter.proto.Event;
import tenter.proto.Update;
import tenter.proto.WatchRequest;

/** Reads a thread's updates, each event once and in order, over as many connections as it takes. It has one reader. */
final class Feed {
    private final Rpc rpc;
    private final Reading reading;
    private final boolean noFollow;
    /** The request that starts the thread, while it is the one to send. Null once a Watch will do. */
    private Rpc.Request<Iterator<Update>> start;
    /** A Watch cannot ask for cancel_on_disconnect, so then the start is repeated, and what it replays is dropped. */
    private boolean repeatsStart;

    private volatile String threadId;
    private Responses<Update> stream;
    /** Only a newer event moves it, so a connection that brings none cannot lose it. */
    private long lastSeq;

    private final FreshDeltas deltas = new FreshDeltas();
    private Event ended;
    private boolean isOver;

    private Feed(Rpc rpc, Reading reading, boolean noFollow) {
        this.rpc = rpc;
        this.reading = reading;
        this.noFollow = noFollow;
    }

    static Feed starting(Rpc rpc, Rpc.Request<Iterator<Update>> start, StartOptions.Shared options) {
        Feed feed = new Feed(rpc, options.reading(), false);
        feed.start = start;
        feed.repeatsStart = options.cancelOnDisconnect();
        return feed;
    }

    static Feed watching(Rpc rpc, String threadId, WatchOptions options) {
        Feed feed = new Feed(rpc, options.reading(), options.noFollow());
        feed.threadId = requireNonNull(threadId, "threadId");
        feed.lastSeq = options.afterSeq();
        return feed;
    }

    static boolean ends(Event event, String threadId) {
        return event.hasEnded() && event.getThreadId().equals(threadId);
    }

    /** Returns null until the first event of a thread that is being started has been read. */
    String threadId() {
        return threadId;
    }

    Optional<Event> ended() {
        return Optional.ofNullable(ended);
    }

    /** Waits for the next update that the caller wants. There is none at the end. */
    Optional<Update> next() {
        Retries retries = rpc.retries();
        while (!isOver) {
            try {
                rpc.scope().check();
                Optional<Update> received = receive();
                Optional<Update> wanted = received.flatMap(this::admit);
                if (wanted.isPresent()) {
                    return wanted;
                }
                // A replayed event shows no progress, since a server may replay and then fail each time.
                if (received.isPresent() && !received.get().hasEvent()) {
                    retries.reset();
                }
            } catch (TenterException failure) {
                disconnect();
                retries.awaitNext(rpc.scope(), failure);
            } catch (CancellationException stopped) {
                // An interrupt hangs up, whether it comes before the wait or during it.
                disconnect();
                throw stopped;
            }
        }
        return Optional.empty();
    }

    private Optional<Update> receive() {
        if (stream == null) {
            stream = rpc.open(start == null ? this::watch : start);
        }
        Optional<Update> update = noFollow ? stream.next() : Optional.of(stream.expect());
        if (update.isEmpty()) {
            finish();
        }
        return update;
    }

    private Iterator<Update> watch(AgentServiceBlockingStub stub) {
        return stub.watch(WatchRequest.newBuilder()
                .setThreadId(threadId)
                .setAfterSeq(lastSeq)
                .setDeltas(reading.wantsLiveOutput())
                .setNoFollow(noFollow)
                .build());
    }

    /** Returns as much of the update as the caller wants and has not had. */
    private Optional<Update> admit(Update update) {
        if (update.hasDelta() && reading.deltas()) {
            return deltas.trim(update.getDelta())
                    .map(fresh -> Update.newBuilder().setDelta(fresh).build());
        }
        boolean isWanted =
                update.hasEvent() ? admit(update.getEvent()) : update.hasCommandOutput() && reading.commandOutput();
        return isWanted ? Optional.of(update) : Optional.empty();
    }

    /** Tells whether the event is new. An {@code ended} that is not new still ends the updates. */
    private boolean admit(Event event) {
        if (threadId == null) {
            threadId = event.getThreadId();
            start = repeatsStart ? start : null;
        }
        if (ends(event, threadId)) {
            ended = event;
            finish();
        }
        deltas.note(event);
        boolean isNew = event.getSeq() > lastSeq;
        lastSeq = Math.max(lastSeq, event.getSeq());
        return isNew;
    }

    private void finish() {
        isOver = true;
        disconnect();
    }

    private void disconnect() {
        if (stream != null) {
            stream.close();
            stream = null;
        }
    }
}
