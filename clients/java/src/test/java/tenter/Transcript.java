package tenter;

/** Text that other threads add to, and that a test can wait on. */
final class Transcript {
    private final StringBuilder text = new StringBuilder();

    synchronized void append(String more) {
        text.append(more);
        notifyAll();
    }

    synchronized void await(String part) throws InterruptedException {
        while (text.indexOf(part) < 0) {
            wait();
        }
    }

    synchronized void clear() {
        text.setLength(0);
    }

    @Override
    public synchronized String toString() {
        return text.toString();
    }
}
