package tenter;

/** An error in Tenter's own terms. If a worker's code throws or wraps one, it becomes the call's error unchanged. */
public final class Failure extends RuntimeException {
    private static final long serialVersionUID = 1L;

    private final tenter.proto.Error error;

    /**
     * Makes a failure.
     *
     * @param category such as {@code budget}, {@code data} or {@code dependency}
     * @param code what callers match on, such as {@code no_rows}
     */
    public Failure(String category, String code, String message) {
        this(tenter.proto.Error.newBuilder()
                .setCategory(category)
                .setCode(code)
                .setMessage(message)
                .build());
    }

    /** Makes a failure of a whole error, which may have details. */
    public Failure(tenter.proto.Error error) {
        super(error.getCode() + ": " + error.getMessage());
        this.error = error;
    }

    /** Returns the category, code, message and details. */
    public tenter.proto.Error error() {
        return error;
    }
}
