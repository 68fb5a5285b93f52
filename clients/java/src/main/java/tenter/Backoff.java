package tenter;

import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;

/** Gives pauses that double, with jitter so that clients do not all return at once. */
final class Backoff {
    private static final long FIRST_MILLIS = 50;
    private static final long LONGEST_MILLIS = 2000;

    private long lastMillis;

    Duration next() {
        lastMillis = Math.min(Math.max(2 * lastMillis, FIRST_MILLIS), LONGEST_MILLIS);
        return Duration.ofMillis(ThreadLocalRandom.current().nextLong(lastMillis / 2, lastMillis));
    }

    void reset() {
        lastMillis = 0;
    }
}
