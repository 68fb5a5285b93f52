package tenter;

import io.grpc.ManagedChannel;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.time.Duration;
import java.util.Set;
import tenter.proto.WorkerServiceGrpc;
import tenter.proto.WorkerServiceGrpc.WorkerServiceStub;

/** Keeps a worker attached to one address. */
final class Link {
    /** Trying again would not help after these. */
    private static final Set<Reason> FATAL = Set.of(
            Reason.UNKNOWN_WORKER,
            Reason.INVALID_FIELD,
            Reason.FIELD_TOO_LARGE,
            Reason.BAD_TOKEN,
            Reason.NOT_PERMITTED);

    private final Membership membership;
    private final Endpoint endpoint;
    private final InetAddress address;
    private final WorkerLog log;
    private final Renewals renewals;
    private final Backoff backoff = new Backoff();
    private String lastComplaint = "";

    Link(Membership membership, Endpoint endpoint, InetAddress address, WorkerLog log) {
        this.membership = membership;
        this.endpoint = endpoint;
        this.address = address;
        this.log = log.at(address.getHostAddress() + ":" + endpoint.port());
        this.renewals = new Renewals(endpoint.headers());
    }

    /**
     * Attaches again and again. Closing {@code wanted} drains the link, and closing its ancestor {@code running} also
     * cancels the open calls.
     *
     * @throws TenterException if the server will never admit the worker
     */
    void run(Scope running, Scope wanted) throws InterruptedException {
        ManagedChannel channel = endpoint.open(address);
        try {
            while (wanted.isOpen()) {
                TenterException ending = attach(channel, running, wanted);
                if (wanted.isOpen()) {
                    // By itself gRPC waits up to two minutes between dials, and would sleep through a restart.
                    channel.resetConnectBackoff();
                    wanted.pause(pauseAfter(ending));
                }
            }
        } finally {
            channel.shutdownNow();
        }
    }

    /** Serves one stream, and returns what ended it. */
    private TenterException attach(ManagedChannel channel, Scope running, Scope wanted) throws InterruptedException {
        WorkerServiceStub stub;
        try {
            stub = endpoint.headers().addTo(WorkerServiceGrpc.newStub(channel));
        } catch (TenterException noToken) {
            return noToken;
        }
        AttachStream stream = new AttachStream(membership, running.child(), log);
        TenterException ending = stream.serve(stub, wanted);
        if (stream.wasAttached()) {
            backoff.reset();
            renewals.reset();
            lastComplaint = "";
        }
        return ending;
    }

    private Duration pauseAfter(TenterException ending) {
        if (ending.reason() == Reason.TOKEN_EXPIRED) {
            Duration pause = renewals.next(ending);
            log.write(Level.INFO, "the token has expired; attaching with a new one");
            return pause;
        }
        if (FATAL.contains(ending.reason())) {
            throw ending;
        }
        // A trouble is logged once, however long it lasts.
        if (!ending.getMessage().equals(lastComplaint)) {
            lastComplaint = ending.getMessage();
            log.write(Level.WARNING, "not attached, and trying again: " + lastComplaint);
        }
        return backoff.next();
    }
}
