package tenter;

import tenter.proto.GetChangeRequest;

/** Picks a part of a thread's change. It is immutable, so each {@code with} method returns a copy. */
public final class GetChangeOptions {
    private final long atSeq;
    private final long afterSeq;

    private GetChangeOptions(long atSeq, long afterSeq) {
        if (atSeq < 0 || afterSeq < 0) {
            throw new IllegalArgumentException("a seq cannot be negative, and this is " + Math.min(atSeq, afterSeq));
        }
        this.atSeq = atSeq;
        this.afterSeq = afterSeq;
    }

    /** Returns the options for the whole change of a thread that has ended. */
    public static GetChangeOptions defaults() {
        return new GetChangeOptions(0, 0);
    }

    /** Makes the patch lead to the thread's files at this event. The thread need not have ended. */
    public GetChangeOptions withAtSeq(long seq) {
        return new GetChangeOptions(seq, afterSeq);
    }

    /** With {@link #withAtSeq}, leaves out what the thread had changed by this earlier event. */
    public GetChangeOptions withAfterSeq(long seq) {
        return new GetChangeOptions(atSeq, seq);
    }

    GetChangeRequest toRequest(String threadId) {
        return GetChangeRequest.newBuilder()
                .setThreadId(threadId)
                .setAtSeq(atSeq)
                .setAfterSeq(afterSeq)
                .build();
    }
}
