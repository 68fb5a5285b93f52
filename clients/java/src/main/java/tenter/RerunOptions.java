package tenter;

import tenter.proto.RerunRequest;

/** Says how a rerun goes. The schema of its answer is the source's. */
public final class RerunOptions extends StartOptions<RerunOptions> {
    private final boolean liveTools;

    private RerunOptions(boolean liveTools, Shared shared) {
        super(shared);
        this.liveTools = liveTools;
    }

    /** Returns the options of a rerun with no live tools. */
    public static RerunOptions defaults() {
        return new RerunOptions(false, Shared.DEFAULTS);
    }

    /**
     * Lets new tool calls be made that could have an outside effect, under the usual policy and approvals. Without this
     * they are denied. Either way, a call that the source made too gets the source's result.
     */
    public RerunOptions withLiveTools(boolean liveTools) {
        return new RerunOptions(liveTools, shared());
    }

    RerunRequest toRequest(String runId) {
        return RerunRequest.newBuilder()
                .setRunId(runId)
                .setLiveTools(liveTools)
                .setRequestId(shared().requestIdOrRandom())
                .setDeltas(shared().reading().wantsLiveOutput())
                .setCancelOnDisconnect(shared().cancelOnDisconnect())
                .build();
    }

    @Override
    RerunOptions withShared(Shared changed) {
        return new RerunOptions(liveTools, changed);
    }
}
