package tenter;

import tenter.proto.GetChangeRequest;

/** Picks a part of a thread's change. It is immutable, so each {@code with} method returns a copy. */
public final class ChangeOptions {
    private final long atSeq;
    private final long afterSeq;

    private ChangeOptions(long atSeq, long afterSeq) {
        if (atSeq < 0 || afterSeq < 0) {
            throw new IllegalArgumentException("a seq cannot be negative, and this is " + Math.min(atSeq, afterSeq));
        }
        this.atSeq = atSeq;
        this.afterSeq = afterSeq;
    }

    /** Returns the options for the whole change of a thread that has ended. */
    public static ChangeOptions defaults() {
        return new ChangeOptions(0, 0);
    }

    /** Makes the patch lead to the thread's files at this event. The thread need not have ended. */
    public ChangeOptions withAtSeq(long seq) {
        return new ChangeOptions(seq, afterSeq);
    }

    /** With {@link #withAtSeq}, leaves out what the thread had changed by this earlier event. */
    public ChangeOptions withAfterSeq(long seq) {
        return new ChangeOptions(atSeq, seq);
    }

    GetChangeRequest toRequest(String threadId) {
        return GetChangeRequest.newBuilder()
                .setThreadId(threadId)
                .setAtSeq(atSeq)
                .setAfterSeq(afterSeq)
                .build();
    }
}
