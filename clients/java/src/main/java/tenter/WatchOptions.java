package tenter;

/** Says which updates to watch. It is immutable, so each {@code with} method returns a copy. */
public final class WatchOptions {
    private final Reading reading;
    private final long afterSeq;
    private final boolean noFollow;

    private WatchOptions(Reading reading, long afterSeq, boolean noFollow) {
        this.reading = reading;
        this.afterSeq = afterSeq;
        this.noFollow = noFollow;
    }

    /** Returns the options for all events, from the first to the thread's end. */
    public static WatchOptions defaults() {
        return new WatchOptions(Reading.EVENTS, 0, false);
    }

    /** Starts after the event with this number, such as the last that you have seen. */
    public WatchOptions withAfterSeq(long seq) {
        if (seq < 0) {
            throw new IllegalArgumentException("a seq cannot be negative, and this is " + seq);
        }
        return new WatchOptions(reading, seq, noFollow);
    }

    /** Also streams model text as it is written. */
    public WatchOptions withDeltas(boolean deltas) {
        return new WatchOptions(reading.withDeltas(deltas), afterSeq, noFollow);
    }

    /** Also streams what {@code shell} calls and checks print, with or without deltas. */
    public WatchOptions withCommandOutput(boolean commandOutput) {
        return new WatchOptions(reading.withCommandOutput(commandOutput), afterSeq, noFollow);
    }

    /** Stops after the events that exist when the reading begins. */
    public WatchOptions withNoFollow(boolean noFollow) {
        return new WatchOptions(reading, afterSeq, noFollow);
    }

    Reading reading() {
        return reading;
    }

    long afterSeq() {
        return afterSeq;
    }

    boolean noFollow() {
        return noFollow;
    }
}
