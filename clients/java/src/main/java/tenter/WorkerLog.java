package tenter;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;

/** A worker's logger, and the words that say which pool or server each line is about. */
record WorkerLog(Logger logger, String subject) {
    WorkerLog at(String server) {
        return new WorkerLog(logger, subject + " at " + server);
    }

    void write(Level level, String message) {
        logger.log(level, subject + ": " + message);
    }

    void write(Level level, String message, Throwable thrown) {
        logger.log(level, subject + ": " + message, thrown);
    }
}
