package tenter;

/**
 * Answers a model's question. It is called while the thread or reply is being read, each time on a JVM thread of its
 * own. That is interrupted once the question is settled or the reading is closed, and a later answer is dropped.
 */
@FunctionalInterface
public interface QuestionHandler {
    /**
     * Returns the answer, which need not be one of the question's options.
     *
     * @throws Exception to end the reading with a {@link CallbackException}. The question still waits.
     */
    String answer(Question question) throws Exception;
}
