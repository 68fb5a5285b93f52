package tenter;

import static java.util.Objects.requireNonNull;

/**
 * What a caller wants of a thread's stream.
 *
 * @param onQuestion null if there is none, as {@code onApproval} is
 */
record Reading(boolean deltas, boolean commandOutput, QuestionHandler onQuestion, ApprovalHandler onApproval) {
    static final Reading EVENTS = new Reading(false, false, null, null);

    /** Returns the {@code deltas} of a request, which brings both model text and commands' output. */
    boolean wantsLiveOutput() {
        return deltas || commandOutput;
    }

    Reading withDeltas(boolean wanted) {
        return new Reading(wanted, commandOutput, onQuestion, onApproval);
    }

    Reading withCommandOutput(boolean wanted) {
        return new Reading(deltas, wanted, onQuestion, onApproval);
    }

    Reading withOnQuestion(QuestionHandler handler) {
        return new Reading(deltas, commandOutput, requireNonNull(handler, "handler"), onApproval);
    }

    Reading withOnApproval(ApprovalHandler handler) {
        return new Reading(deltas, commandOutput, onQuestion, requireNonNull(handler, "handler"));
    }
}
