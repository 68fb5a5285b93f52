package tenter;

import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import tenter.proto.Announcement;

/** Keeps one {@link Link} for each address of the server's host, for one run of a worker. */
final class Links {
    private static final Duration LOOKUP_EVERY = Duration.ofSeconds(3);

    private final Endpoint endpoint;
    private final Worker.Lookup lookup;
    private final WorkerLog log;
    private final ExecutorService linkThreads = threadsNamed("tenter-link");
    private final ExecutorService handlerThreads = threadsNamed("tenter-call");
    private final Membership membership;

    /** While it is open, calls may run. */
    private final Scope running = new Scope();
    /** While it is open, new calls are wanted. */
    private final Scope serving = running.child();

    private final Map<InetAddress, Scope> wanted = new HashMap<>();
    private final AtomicReference<Throwable> failure = new AtomicReference<>();
    private boolean lookupWasFailing;

    Links(Announcement announcement, Offers offers, Endpoint endpoint, Worker.Lookup lookup, WorkerLog log) {
        this.membership = new Membership(announcement, offers, handlerThreads);
        this.endpoint = endpoint;
        this.lookup = lookup;
        this.log = log;
    }

    /** Does what {@link Worker#run} describes. */
    void run() throws InterruptedException {
        try {
            while (serving.isOpen()) {
                lookUp().ifPresent(this::follow);
                serving.pause(LOOKUP_EVERY);
            }
            finish(linkThreads);
        } finally {
            running.close();
            // Until its link has ended, a stream may still start a handler.
            finish(linkThreads);
            finish(handlerThreads);
        }
        if (failure.get() instanceof RuntimeException refusal) {
            throw refusal;
        }
        if (failure.get() != null) {
            throw new IllegalStateException("the worker's connection failed", failure.get());
        }
    }

    void drain() {
        serving.close();
    }

    /** Gives nothing if the resolver fails, since that says nothing about the servers. */
    private Optional<List<InetAddress>> lookUp() {
        try {
            List<InetAddress> addresses = lookup.addressesOf(endpoint.host());
            if (addresses.isEmpty()) {
                throw new UnknownHostException(endpoint.host() + " has no address");
            }
            lookupWasFailing = false;
            return Optional.of(addresses);
        } catch (IOException unresolved) {
            if (!lookupWasFailing) {
                log.write(Level.WARNING, "cannot resolve the server's host: " + unresolved.getMessage());
            }
            lookupWasFailing = true;
            return Optional.empty();
        }
    }

    private void follow(List<InetAddress> addresses) {
        for (InetAddress known : List.copyOf(wanted.keySet())) {
            // A server that is being replaced leaves DNS first, and still wants its open calls answered.
            if (!addresses.contains(known)) {
                wanted.remove(known).close();
            }
        }
        addresses.forEach(address -> wanted.computeIfAbsent(address, this::startLink));
    }

    private Scope startLink(InetAddress address) {
        Scope scope = serving.child();
        linkThreads.execute(() -> {
            try {
                new Link(membership, endpoint, address, log).run(running, scope);
            } catch (Throwable thrown) {
                // Whatever ended the link ends the worker, which would otherwise stay up and serve nobody.
                failure.compareAndSet(null, thrown);
                drain();
            }
        });
        return scope;
    }

    private static void finish(ExecutorService threads) throws InterruptedException {
        threads.shutdown();
        threads.awaitTermination(Long.MAX_VALUE, TimeUnit.NANOSECONDS);
    }

    private static ExecutorService threadsNamed(String name) {
        AtomicInteger count = new AtomicInteger();
        return Executors.newCachedThreadPool(task -> new Thread(task, name + "-" + count.incrementAndGet()));
    }
}
