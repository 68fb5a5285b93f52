package tenter;

import java.util.Optional;
import java.util.concurrent.CancellationException;
import tenter.proto.Run;
import tenter.proto.WatchRunsRequest;
import tenter.proto.WatchRunsResponse;

/**
 * The runs that change, from {@link Client#watchRuns}. It has no end, so close it when you are done.
 *
 * <p>The iterator of {@link #runs} waits for each change, and is for one reader at a time. If the stream breaks it
 * throws a {@link TenterException}, and does not reconnect, since changes would be missed unseen. Watch again, and then
 * list the runs.
 */
public final class RunChanges implements AutoCloseable {
    private final Scope scope;
    private final Responses<WatchRunsResponse> responses;
    private final Cursor<Run> runs = new Cursor<>(this::read);

    private RunChanges(Scope scope, Responses<WatchRunsResponse> responses) {
        this.scope = scope;
        this.responses = responses;
    }

    /** Tries until the first heartbeat has come. Up to then nothing was promised, so nothing can be missed. */
    static RunChanges open(Rpc rpc, WatchRunsRequest request) {
        return rpc.retry(rpc.retries(), () -> {
            Responses<WatchRunsResponse> responses = rpc.open(stub -> stub.watchRuns(request));
            responses.expect();
            return new RunChanges(rpc.scope(), responses);
        });
    }

    /**
     * Returns each run as it is after a change, and now and then one that is unchanged. After a loop that is left
     * early, the next one goes on from there.
     */
    public Iterable<Run> runs() {
        return runs;
    }

    /** Ends the stream. A reader then gets a {@link CancellationException}. */
    @Override
    public void close() {
        scope.close();
    }

    private Optional<Run> read() {
        while (true) {
            scope.check();
            try {
                WatchRunsResponse response = responses.expect();
                if (response.hasRun()) {
                    return Optional.of(response.getRun());
                }
            } catch (TenterException failure) {
                // A close or an interrupt also breaks the stream, and is reported as what it is.
                scope.check();
                throw failure;
            }
        }
    }
}
