package tenter;

/**
 * A {@link QuestionHandler} or an {@link ApprovalHandler} threw, or the server refused its answer. The cause says
 * which. The question or approval still waits.
 */
public final class CallbackException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    CallbackException(String callback, Throwable cause) {
        super(callback + ": " + cause, cause);
    }
}
