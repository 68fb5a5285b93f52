package tenter;

import java.time.Duration;

/** Counts the expiries since a token last worked, so that a source which has no fresh one is given up on. */
final class Renewals {
    private static final int MAX_RENEWALS = 3;
    private static final Duration PAUSE = Duration.ofMillis(50);

    private final Headers headers;
    private int count;

    Renewals(Headers headers) {
        this.headers = headers;
    }

    /** Returns the pause before the try with a new token, or throws the expiry if there will be none. */
    Duration next(TenterException expiry) {
        count++;
        if (!headers.canRenewToken() || count > MAX_RENEWALS) {
            throw expiry;
        }
        return PAUSE.multipliedBy(count);
    }

    void reset() {
        count = 0;
    }
}
