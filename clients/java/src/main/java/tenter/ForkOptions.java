package tenter;

import tenter.proto.ForkRequest;
import tenter.proto.ForkSteer;

/** Says how a fork goes on. The schema of its answer is the source's. */
public final class ForkOptions extends StartOptions<ForkOptions> {
    private final ForkRequest request;

    private ForkOptions(ForkRequest request, Shared shared) {
        super(shared);
        this.request = request;
    }

    /** Returns the options of a fork with no steer and no live tools. */
    public static ForkOptions defaults() {
        return new ForkOptions(ForkRequest.getDefaultInstance(), Shared.DEFAULTS);
    }

    /** Adds a message for the root's next model request. */
    public ForkOptions withSteer(String message) {
        return withSteer("", message);
    }

    /** Adds a message for a thread that is live where the fork starts, such as {@code lead/writer}. */
    public ForkOptions withSteer(String path, String message) {
        ForkSteer steer =
                ForkSteer.newBuilder().setPath(path).setMessage(message).build();
        return new ForkOptions(request.toBuilder().addSteers(steer).build(), shared());
    }

    /** Does the same as {@link RerunOptions#withLiveTools}. */
    public ForkOptions withLiveTools(boolean liveTools) {
        return new ForkOptions(request.toBuilder().setLiveTools(liveTools).build(), shared());
    }

    ForkRequest toRequest(String runId, long atSeq) {
        return request.toBuilder()
                .setRunId(runId)
                .setAtSeq(atSeq)
                .setRequestId(shared().requestIdOrRandom())
                .setDeltas(shared().reading().wantsLiveOutput())
                .setCancelOnDisconnect(shared().cancelOnDisconnect())
                .build();
    }

    @Override
    ForkOptions withShared(Shared changed) {
        return new ForkOptions(request, changed);
    }
}
