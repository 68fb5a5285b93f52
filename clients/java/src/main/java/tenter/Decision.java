package tenter;

import static java.util.Objects.requireNonNull;

import tenter.proto.ApproveRequest;

/** The answer to an approval request. It is immutable, so each {@code with} method returns a copy. */
public final class Decision {
    private final ApproveRequest request;

    private Decision(ApproveRequest.Builder request) {
        this.request = request.build();
    }

    /** Allows the call as the model made it. */
    public static Decision allow() {
        return new Decision(ApproveRequest.newBuilder().setDecision(tenter.proto.Decision.DECISION_ALLOW));
    }

    /**
     * Allows the call with these arguments in place of all the model's, and tells the model so.
     *
     * @param arguments a map, a record or {@link Json} that fits the tool's schema
     */
    public static Decision allowWith(Object arguments) {
        return new Decision(
                allow().request.toBuilder().setArguments(JsonCodec.write(requireNonNull(arguments, "arguments"))));
    }

    /** Denies the call. */
    public static Decision deny() {
        return new Decision(ApproveRequest.newBuilder().setDecision(tenter.proto.Decision.DECISION_DENY));
    }

    /** Tells the model why. */
    public Decision withReason(String reason) {
        return new Decision(request.toBuilder().setReason(reason));
    }

    /** Says who decided, for the log. A server that has tokens puts the caller's principal before it. */
    public Decision withApprover(String approver) {
        return new Decision(request.toBuilder().setApprover(approver));
    }

    ApproveRequest toRequest(String approvalId) {
        return request.toBuilder().setApprovalId(approvalId).build();
    }
}
