package tenter;

/** Decides on a tool call that waits for approval. It is called and interrupted as a {@link QuestionHandler} is. */
@FunctionalInterface
public interface ApprovalHandler {
    /**
     * Returns the decision.
     *
     * @throws Exception to end the reading with a {@link CallbackException}. The call still waits.
     */
    Decision decide(Approval approval) throws Exception;
}
