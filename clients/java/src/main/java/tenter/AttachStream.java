package tenter;

import io.grpc.Status;
import io.grpc.stub.ClientCallStreamObserver;
import io.grpc.stub.ClientResponseObserver;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import tenter.proto.AttachRequest;
import tenter.proto.AttachResponse;
import tenter.proto.CallResult;
import tenter.proto.CancelCall;
import tenter.proto.Drain;
import tenter.proto.ModelReply;
import tenter.proto.Notice;
import tenter.proto.WorkerServiceGrpc.WorkerServiceStub;

/** One Attach stream, and the calls that are open on it. */
final class AttachStream implements ClientResponseObserver<AttachRequest, AttachResponse> {
    private static final Duration ATTACH_WAIT = Duration.ofSeconds(20);

    private record AttemptId(String callId, int attempt) {}

    private final Membership membership;
    private final Scope scope;
    private final WorkerLog log;
    private final Map<AttemptId, Attempt> open = new ConcurrentHashMap<>();
    /** Opens when the server has admitted the worker, or the stream has ended. */
    private final CountDownLatch answered = new CountDownLatch(1);

    private final CompletableFuture<TenterException> ending = new CompletableFuture<>();
    private volatile boolean wasAttached;

    // These are guarded by this, since gRPC takes one message at a time.
    private ClientCallStreamObserver<AttachRequest> requests;
    private boolean hasAnnounced;

    /** Closing the scope ends the stream, and so cancels the open calls. */
    AttachStream(Membership membership, Scope scope, WorkerLog log) {
        this.membership = membership;
        this.scope = scope;
        this.log = log;
    }

    /** Serves the stream, drains it once {@code wanted} is closed, and returns what ended it. */
    TenterException serve(WorkerServiceStub stub, Scope wanted) throws InterruptedException {
        scope.call(() -> stub.attach(this));
        Runnable forget = wanted.onClose(this::drain);
        try {
            if (!answered.await(ATTACH_WAIT.toSeconds(), TimeUnit.SECONDS)) {
                scope.close();
                ending.join();
                return new TenterException(Status.Code.UNAVAILABLE, "the server did not answer", null);
            }
            return ending.join();
        } finally {
            forget.run();
            scope.close();
        }
    }

    boolean wasAttached() {
        return wasAttached;
    }

    @Override
    public synchronized void beforeStart(ClientCallStreamObserver<AttachRequest> stream) {
        requests = stream;
        stream.setOnReadyHandler(this::announce);
    }

    @Override
    public void onNext(AttachResponse response) {
        switch (response.getKindCase()) {
            case ATTACHED -> {
                wasAttached = true;
                answered.countDown();
                log.write(Level.INFO, "attached");
            }
            case CALL -> begin(response.getCall());
            case CANCEL -> {
                CancelCall cancel = response.getCancel();
                find(cancel.getCallId(), cancel.getAttempt()).ifPresent(Attempt::cancel);
            }
            case MODEL_REPLY -> {
                ModelReply reply = response.getModelReply();
                find(reply.getCallId(), reply.getAttempt()).ifPresent(attempt -> attempt.hear(reply));
            }
            case DRAIN -> log.write(Level.INFO, "the server is shutting down, or the token has expired");
            case NOTICE -> {
                Notice notice = response.getNotice();
                log.write(Level.WARNING, notice.getReason() + ": " + notice.getMessage());
            }
            default -> {
                // It is a heartbeat, or a kind that a newer server has added.
            }
        }
    }

    @Override
    public void onError(Throwable failure) {
        end(TenterException.from(failure));
    }

    @Override
    public void onCompleted() {
        end(TenterException.unfinished());
    }

    private synchronized void announce() {
        if (!hasAnnounced) {
            hasAnnounced = true;
            send(AttachRequest.newBuilder()
                    .setAnnounce(membership.announcement())
                    .build());
        }
    }

    private synchronized void drain() {
        if (hasAnnounced) {
            send(AttachRequest.newBuilder().setDrain(Drain.getDefaultInstance()).build());
        } else {
            // It is still dialling, so there is nothing to drain.
            scope.close();
        }
    }

    /** Does not block. gRPC drops a message for a stream that has ended. */
    private synchronized void send(AttachRequest request) {
        requests.onNext(request);
    }

    private void begin(tenter.proto.Call request) {
        AttemptId id = new AttemptId(request.getCallId(), request.getAttempt());
        Attempt attempt = new Attempt(request, this::send);
        open.put(id, attempt);
        membership.handlers().execute(() -> {
            CallResult result = attempt.serve(membership.offers().handlerOf(request), log);
            open.remove(id);
            // It is sent only once the handler has returned, since it is also what confirms a cancel.
            send(AttachRequest.newBuilder().setResult(result).build());
        });
    }

    private Optional<Attempt> find(String callId, int attempt) {
        return Optional.ofNullable(open.get(new AttemptId(callId, attempt)));
    }

    private void end(TenterException cause) {
        // Nobody can receive their answers.
        open.values().forEach(Attempt::cancel);
        ending.complete(cause);
        answered.countDown();
    }
}
