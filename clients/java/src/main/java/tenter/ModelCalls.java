package tenter;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.function.Consumer;
import tenter.proto.AttachRequest;
import tenter.proto.ModelCall;
import tenter.proto.ModelReply;

/** The questions that one attempt has put to a model, and that wait for their replies. */
final class ModelCalls {
    private final Consumer<AttachRequest> send;

    // These are guarded by this.
    private final Map<String, CompletableFuture<ModelReply>> repliesByKey = new HashMap<>();
    private boolean isClosed;

    ModelCalls(Consumer<AttachRequest> send) {
        this.send = send;
    }

    String ask(ModelCall question) {
        CompletableFuture<ModelReply> expected = expect(question.getKey());
        send.accept(AttachRequest.newBuilder().setModelCall(question).build());
        try {
            ModelReply reply = expected.get();
            if (reply.hasError()) {
                throw new Failure(reply.getError());
            }
            return reply.getText();
        } catch (InterruptedException interrupted) {
            throw Scope.interrupted();
        } catch (ExecutionException impossible) {
            throw new IllegalStateException("a reply is only ever completed or cancelled", impossible);
        }
    }

    synchronized void hear(ModelReply reply) {
        CompletableFuture<ModelReply> expected = repliesByKey.remove(reply.getKey());
        if (expected != null) {
            expected.complete(reply);
        }
    }

    /** Makes those who wait, and any who ask later, throw a {@link CancellationException}. */
    synchronized void close() {
        isClosed = true;
        repliesByKey.values().forEach(expected -> expected.cancel(false));
    }

    private synchronized CompletableFuture<ModelReply> expect(String key) {
        if (isClosed) {
            throw new CancellationException("the call is cancelled or over");
        }
        return repliesByKey.computeIfAbsent(key, absent -> new CompletableFuture<>());
    }
}
