package tenter;

/** Gives the current token, for tokens that expire. With one, streams outlast their tokens. */
@FunctionalInterface
public interface TokenSource {
    /**
     * Returns the token. This is called for each request, from many threads, so it should keep a token until shortly
     * before it expires.
     *
     * @throws Exception if there is none. A client's call then fails, and a worker logs it and tries again.
     */
    String token() throws Exception;
}
