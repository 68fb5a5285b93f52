package tenter;

import com.google.protobuf.ByteString;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import tenter.proto.Delta;
import tenter.proto.Event;

/**
 * Takes out of deltas what the reader has had, since each new connection begins with the text so far and a reader may
 * just print them.
 */
final class FreshDeltas {
    private record End(int attempt, long offset) {}

    /** Where the last delta of each open call ended, by the call's seq. */
    private final Map<Long, End> ends = new HashMap<>();

    /** Returns what is new of the delta, if anything is. */
    Optional<Delta> trim(Delta delta) {
        ByteString text = delta.getTextBytes();
        End heard = ends.get(delta.getCall());
        boolean goesOn = heard != null && heard.attempt() == delta.getAttempt();
        long start = goesOn ? Math.max(heard.offset(), delta.getOffset()) : delta.getOffset();
        long end = delta.getOffset() + text.size();
        if (start >= end) {
            return Optional.empty();
        }
        ends.put(delta.getCall(), new End(delta.getAttempt(), end));
        ByteString fresh = text.substring((int) (start - delta.getOffset()));
        return Optional.of(
                delta.toBuilder().setOffset(start).setTextBytes(fresh).build());
    }

    void note(Event event) {
        ends.remove(event.getLlmResult().getCall());
    }
}
