package tenter;

/**
 * The code of a function or a tool. Each call has a JVM thread of its own, on which the run's OpenTelemetry context is
 * current.
 *
 * <p>That thread is interrupted when the call is cancelled or its answer can no longer be delivered. A cancel is
 * confirmed to the server once the handler has returned.
 */
@FunctionalInterface
public interface Handler {
    /**
     * Returns the output, which is converted as {@link Value} describes.
     *
     * @throws Exception to fail just this call. If it is or wraps a {@link Failure}, that is the call's error.
     */
    Object handle(Call call) throws Exception;
}
