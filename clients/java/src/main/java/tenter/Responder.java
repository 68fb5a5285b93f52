package tenter;

import static java.util.Objects.requireNonNull;

import io.opentelemetry.context.Context;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import tenter.proto.ApprovalRequested;
import tenter.proto.Event;
import tenter.proto.QuestionAsked;
import tenter.proto.Steered;
import tenter.proto.ToolCall;
import tools.jackson.databind.JsonNode;

/** Runs a thread's handlers of questions and approvals beside its reader. Only the reader calls {@link #hear}. */
final class Responder {
    /** Puts a request to the caller's handler, and returns what sends the answer. */
    private interface Asking {
        Runnable ask(tenter.proto.Thread waiting) throws Exception;
    }

    private final Client client;
    private final Scope scope;
    private final Reading reading;
    /** A scope for each handler that was started, by the id of its question or approval. */
    private final Map<String, Scope> open = new HashMap<>();
    /** The last event that a fork copied from its source. */
    private long sourceSeq;

    Responder(Client client, Scope scope, Reading reading) {
        this.client = client;
        this.scope = scope;
        this.reading = reading;
    }

    void hear(Event event) {
        sourceSeq = Math.max(sourceSeq, event.getSpawned().getSourceSeq());
        // A copied request is history. If it is still needed, the server asks again under a new id.
        if (event.getSeq() <= sourceSeq) {
            return;
        }
        if (event.hasQuestionAsked() && reading.onQuestion() != null) {
            start("onQuestion", event.getRunId(), event.getQuestionAsked().getQuestionId(), waiting -> ask(event));
        } else if (event.hasApprovalRequested() && reading.onApproval() != null) {
            start(
                    "onApproval",
                    event.getRunId(),
                    event.getApprovalRequested().getApprovalId(),
                    waiting -> decide(event, waiting));
        } else if (event.hasQuestionSettled()) {
            stop(event.getQuestionSettled().getQuestionId());
        } else if (event.hasApprovalSettled()) {
            stop(event.getApprovalSettled().getApprovalId());
        }
    }

    private void start(String callback, String runId, String id, Asking handler) {
        Scope request = scope.child();
        open.put(id, request);
        FutureTask<Void> task =
                new FutureTask<>(Context.current().wrap(() -> respond(callback, request, runId, id, handler)), null);
        request.onClose(() -> task.cancel(true));
        Thread thread = new Thread(task, "tenter-" + callback);
        // A handler that waits for a person must not keep the JVM from exiting.
        thread.setDaemon(true);
        thread.start();
    }

    private void stop(String id) {
        Scope request = open.remove(id);
        if (request != null) {
            request.close();
        }
    }

    /** The answer is left unsent if nobody wants it any more. */
    private void respond(String callback, Scope request, String runId, String id, Asking handler) {
        try {
            Optional<tenter.proto.Thread> waiting = waitingThread(runId, id);
            if (waiting.isPresent()) {
                Runnable send = handler.ask(waiting.get());
                request.check();
                send.run();
            }
        } catch (Throwable failure) {
            // An Error is passed on too, or the reader would wait until the request expires.
            if (request.isOpen() && !isSettled(failure)) {
                scope.fail(new CallbackException(callback, failure));
            }
        }
    }

    private static boolean isSettled(Throwable failure) {
        return failure instanceof TenterException refusal
                && (refusal.reason() == Reason.APPROVAL_SETTLED || refusal.reason() == Reason.QUESTION_SETTLED);
    }

    /** Asks the server, since in a replayed history the event that settled the request is still to come. */
    private Optional<tenter.proto.Thread> waitingThread(String runId, String id) {
        return client.getRun(runId).getThreadsList().stream()
                .filter(thread -> Stream.concat(
                                thread.getApprovalsList().stream().map(ApprovalRequested::getApprovalId),
                                thread.getQuestionsList().stream().map(QuestionAsked::getQuestionId))
                        .anyMatch(id::equals))
                .findAny();
    }

    private Runnable ask(Event event) throws Exception {
        Question question = new Question(event);
        String answer = requireNonNull(reading.onQuestion().answer(question), "it returned null");
        return () -> client.answer(question.id(), answer);
    }

    private Runnable decide(Event event, tenter.proto.Thread waiting) throws Exception {
        List<String> unread =
                waiting.getUnreadSteersList().stream().map(Steered::getMessage).toList();
        Approval approval = new Approval(event, wholeArguments(event), unread);
        Decision decision = requireNonNull(reading.onApproval().decide(approval), "it returned null");
        return () -> client.decide(approval.id(), decision);
    }

    private Json wholeArguments(Event event) {
        ApprovalRequested asked = event.getApprovalRequested();
        if (!asked.getArgumentsCut()) {
            return new Json(asked.getArguments());
        }
        WatchOptions fromTheCall =
                WatchOptions.defaults().withAfterSeq(asked.getCall() - 1).withNoFollow(true);
        try (AgentThread log = client.watch(event.getThreadId(), fromTheCall)) {
            ToolCall call = log.cursor().take().getEvent().getToolCall();
            JsonNode written = JsonCodec.read(Values.textOf(client.resolve(call.getArguments())), JsonNode.class);
            // Written anew, so that a key that the model gave twice is there once, with the value that counts.
            return new Json(JsonCodec.write(written));
        }
    }
}
