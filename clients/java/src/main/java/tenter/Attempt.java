package tenter;

import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.propagation.TextMapGetter;
import java.lang.System.Logger.Level;
import java.time.Instant;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.function.Consumer;
import tenter.proto.AttachRequest;
import tenter.proto.CallResult;
import tenter.proto.ModelReply;

/** One attempt at one call: what its handler sees of it, and the running of that handler. */
final class Attempt implements Call {

    private static final TextMapGetter<Map<String, String>> MAP_GETTER = new TextMapGetter<>() {
        // Older releases of OpenTelemetry, which an application may bring, have no default for it.
        @SuppressWarnings("deprecation")
        @Override
        public Iterable<String> keys(Map<String, String> carrier) {
            return carrier.keySet();
        }

        @Override
        public String get(Map<String, String> carrier, String key) {
            return carrier.get(key);
        }
    };

    private final tenter.proto.Call request;
    private final ModelCalls modelCalls;

    // These are guarded by this.
    private Map<String, Value> inputs;
    private Thread runner;
    private boolean isCancelled;

    Attempt(tenter.proto.Call request, Consumer<AttachRequest> send) {
        this.request = request;
        this.modelCalls = new ModelCalls(send);
    }

    /** Runs the handler on the current thread, and returns what to tell the server. */
    CallResult serve(Handler handler, WorkerLog log) {
        CallResult.Builder result = CallResult.newBuilder().setCallId(id()).setAttempt(attempt());
        Context trace = W3CTraceContextPropagator.getInstance().extract(Context.root(), traceContext(), MAP_GETTER);
        try {
            begin();
            result.setOutput(
                    Values.toData(trace.wrap(() -> handler.handle(this)).call()));
        } catch (Throwable thrown) {
            // An Error is answered too, or the run would wait until the call's deadline.
            Optional<Failure> failure = failureIn(thrown);
            if (failure.isEmpty() && !isCancelled()) {
                log.write(Level.WARNING, "`" + request.getName() + "` threw", thrown);
            }
            result.setError(failure.orElseGet(() -> new Failure("execution", "worker_exception", thrown.toString()))
                    .error());
        } finally {
            end();
        }
        return result.build();
    }

    void cancel() {
        synchronized (this) {
            isCancelled = true;
            if (runner != null) {
                runner.interrupt();
            }
        }
        modelCalls.close();
    }

    void hear(ModelReply reply) {
        modelCalls.hear(reply);
    }

    private synchronized void begin() {
        if (isCancelled) {
            throw new CancellationException("the call was cancelled before it began");
        }
        runner = Thread.currentThread();
    }

    private void end() {
        synchronized (this) {
            runner = null;
        }
        // The interrupt was meant for the handler, and not for the sending of its result.
        Thread.interrupted();
        modelCalls.close();
    }

    private static Optional<Failure> failureIn(Throwable thrown) {
        return Causes.of(thrown)
                .filter(Failure.class::isInstance)
                .map(Failure.class::cast)
                .findFirst();
    }

    @Override
    public String id() {
        return request.getCallId();
    }

    @Override
    public int attempt() {
        return request.getAttempt();
    }

    @Override
    public String runId() {
        return request.getRunId();
    }

    @Override
    public String threadId() {
        return request.getThreadId();
    }

    @Override
    public String path() {
        return request.getPath();
    }

    @Override
    public Map<String, String> labels() {
        return request.getLabelsMap();
    }

    @Override
    public String principal() {
        return request.getPrincipal();
    }

    @Override
    public Instant deadline() {
        return Values.toInstant(request.getDeadline());
    }

    @Override
    public String goal() {
        return request.getGoal();
    }

    @Override
    public synchronized Map<String, Value> inputs() {
        // They are decoded here and not on arrival, so that a large table holds up no other call.
        if (inputs == null) {
            Map<String, Value> decoded = new LinkedHashMap<>();
            request.getInputsList().forEach(input -> decoded.put(input.getName(), Values.fromData(input.getData())));
            inputs = Collections.unmodifiableMap(decoded);
        }
        return inputs;
    }

    @Override
    public Json arguments() {
        return new Json(request.hasTool() ? request.getTool().getArguments() : "{}");
    }

    @Override
    public Optional<String> approver() {
        return request.getTool().hasApprover() ? Optional.of(request.getTool().getApprover()) : Optional.empty();
    }

    @Override
    public Map<String, String> traceContext() {
        return request.getTraceContextMap();
    }

    @Override
    public synchronized boolean isCancelled() {
        return isCancelled;
    }

    @Override
    public String model(String key, Prompt prompt) {
        return modelCalls.ask(prompt.toRequest(this, key));
    }
}
