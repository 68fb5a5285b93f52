package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static tenter.Support.assertWhole;
import static tenter.Support.firstOf;
import static tenter.Support.inBackground;
import static tenter.Support.readAll;
import static tenter.Support.readTo;
import static tenter.Support.refusal;
import static tenter.Support.until;

import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.api.trace.TraceFlags;
import io.opentelemetry.api.trace.TraceState;
import io.opentelemetry.context.Context;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import tenter.proto.Assignment;
import tenter.proto.Budget;
import tenter.proto.Event;
import tenter.proto.Event.KindCase;
import tenter.proto.Names;
import tenter.proto.Outcome;
import tenter.proto.Policy;
import tenter.proto.Priority;
import tenter.proto.Risk;
import tenter.proto.Spawned;
import tenter.proto.WhenBusy;

class ClientTest extends ServerTest {
    @Test
    void everySettingOfATaskReachesTheServer() throws Exception {
        Budget budget = Budget.newBuilder().setMaxLlmCalls(7).build();
        Policy policy = Policy.newBuilder()
                .addAsk("shell")
                .setTools(Names.getDefaultInstance())
                .build();
        Task task = Task.of("Greet")
                .withProfile("greeter")
                .withHistory(List.of(Messages.userSays("Earlier."), Messages.assistantSays("Indeed.")))
                .withSessionId("s1")
                .withLabel("team", "a")
                .withBudget(budget)
                .withPolicy(policy)
                .withAutoAccept(true)
                .withPriority(Priority.PRIORITY_BATCH)
                .withConversationId("c1")
                .withDiscardChange(true)
                .withWhenBusy(WhenBusy.WHEN_BUSY_REJECT)
                .withVariable("customer", "Ada")
                .withModel("small")
                .withInteractive(true);
        Client client = connect(serve(SUPPORT));
        AgentThread thread = client.spawn(task);
        Spawned spawned = firstOf(thread, KindCase.SPAWNED).getSpawned();

        assertThat(spawned)
                .returns("s1", Spawned::getSessionId)
                .returns(Map.of("team", "a"), Spawned::getLabelsMap)
                .returns(7, each -> each.getBudget().getMaxLlmCalls())
                .returns(policy, Spawned::getPolicy)
                .returns(true, Spawned::getAutoAccept)
                .returns(Priority.PRIORITY_BATCH, Spawned::getPriority)
                .returns("c1", Spawned::getConversationId)
                .returns(true, Spawned::getDiscardChange)
                .returns(WhenBusy.WHEN_BUSY_REJECT, Spawned::getWhenBusy)
                .returns(true, Spawned::getInteractive);
        assertThat(lastPrompt(client, thread.id())).contains("Greet Ada", "small-model", "Earlier.", "Indeed.");
    }

    @Test
    void assignmentAndParentReachTheServer() throws Exception {
        Client client = connect(serve(SCENARIO));
        AgentThread thread = client.spawn(STALLED.withCriteria(List.of("Be kind."))
                .withRisk(Risk.RISK_LOW)
                .withReview(true));
        Assignment assignment = Assignment.newBuilder()
                .setGoal("Wait")
                .addCriteria("Be kind.")
                .setRisk(Risk.RISK_LOW)
                .setReview(true)
                .build();

        assertThat(firstOf(thread, KindCase.SPAWNED).getSpawned().getAssignment())
                .isEqualTo(assignment);
        assertThat(refusal(() -> client.spawn(STALLED.withParentThreadId(thread.id())))
                        .reason())
                .isEqualTo(Reason.PARENT_NOT_DELEGATING);
    }

    @Test
    void taskStartsANewRunEachTimeUnlessItHasARequestId() throws Exception {
        Client client = connect(serve(SCENARIO));
        Task once = WORK.withRequestId("one");

        assertThat(client.run(WORK).runId()).isNotEqualTo(client.run(WORK).runId());
        assertThat(client.run(once).runId()).isEqualTo(client.run(once).runId());
        assertThat(refusal(() -> client.run(once.withGoal("Rest"))).reason()).isEqualTo(Reason.REQUEST_ID_REUSED);
    }

    @Test
    void watchStartsAfterANumberAndHasTheResultEvenPastTheEnd() throws Exception {
        Client client = connect(serve(SCENARIO));
        AgentThread thread = client.spawn(WORK);
        List<Event> events = readAll(thread);

        assertThat(readAll(client.watch(thread.id(), WatchOptions.defaults().withAfterSeq(2))))
                .isEqualTo(events.subList(2, events.size()));
        AgentThread late = client.watch(thread.id(), WatchOptions.defaults().withAfterSeq(events.size()));
        assertThat(late.updates()).isEmpty();
        assertThat(late.result().output()).contains(new Text("One two three."));
        assertThatIllegalArgumentException()
                .isThrownBy(() -> WatchOptions.defaults().withAfterSeq(-1));
    }

    @Test
    void watchThatDoesNotFollowStopsAtThePresent() throws Exception {
        Client client = connect(serve(SCENARIO));
        AgentThread thread = client.spawn(STALLED);
        List<Event> soFar = readTo(thread, KindCase.LLM_CALL);
        AgentThread watch = client.watch(thread.id(), WatchOptions.defaults().withNoFollow(true));

        assertThat(readAll(watch)).isEqualTo(soFar);
        assertThatIllegalStateException().isThrownBy(watch::result).withMessageContaining("has not ended");
    }

    @Test
    void updateThatAnIteratorOnlyLookedAtIsLeftForTheNext() throws Exception {
        AgentThread thread = connect(serve(SCENARIO)).spawn(WORK);
        List<Event> events = readTo(thread, KindCase.STARTED);
        assertThat(thread.updates().iterator().hasNext()).isTrue();

        events.addAll(readAll(thread));
        assertWhole(events);
    }

    @Test
    void closeEndsTheReadingAndCancelsOnlyIfThatWasAskedFor() throws Exception {
        Client client = connect(serve(SCENARIO));
        AgentThread kept = client.spawn(STALLED);
        AgentThread tied = client.spawn(STALLED.withCancelOnDisconnect(true));
        readTo(kept, KindCase.LLM_CALL);
        Future<Result> waiting = inBackground(kept::result);

        kept.close();
        tied.close();
        assertThatThrownBy(waiting::get).hasCauseInstanceOf(CancellationException.class);
        assertThat(client.watch(tied.id()).result().outcome()).isEqualTo(Outcome.OUTCOME_CANCELLED);
        assertThat(kept.steer(GO_ON)).isTrue();
    }

    @Test
    void closedClientEndsOpenCallsAndMakesNoMore() throws Exception {
        Client client = connect(serve(SCENARIO));
        Future<Result> waiting = inBackground(client.spawn(STALLED)::result);

        client.close();
        assertThatThrownBy(waiting::get).hasCauseInstanceOf(CancellationException.class);
        assertThatThrownBy(client::getCaller).isInstanceOf(CancellationException.class);
    }

    @Test
    void interruptEndsAWaitAndTheReadingCanGoOn() throws Exception {
        AgentThread thread = connect(serve(SCENARIO)).spawn(STALLED);
        List<Event> events = readTo(thread, KindCase.LLM_CALL);
        FutureTask<Boolean> keptItsStatus = new FutureTask<>(
                () -> catchThrowable(thread::result) instanceof CancellationException && Thread.interrupted());
        Thread reader = new Thread(keptItsStatus);
        reader.start();
        until(() -> reader.getState() == Thread.State.WAITING);

        reader.interrupt();
        assertThat(keptItsStatus.get()).isTrue();
        thread.steer(GO_ON);
        events.addAll(readAll(thread));
        assertWhole(events);
    }

    @Test
    void interruptCancelsAThreadThatIsTiedToItsConnection() throws Exception {
        Client client = connect(serve(SCENARIO));
        AgentThread thread = client.spawn(STALLED.withCancelOnDisconnect(true));

        Thread.currentThread().interrupt();
        assertThatThrownBy(thread::result).isInstanceOf(CancellationException.class);
        assertThat(Thread.interrupted()).isTrue();
        assertThat(client.watch(thread.id()).result().outcome()).isEqualTo(Outcome.OUTCOME_CANCELLED);
    }

    @Test
    void threadOutlivesTheGrpcContextInWhichItWasSpawned() throws Exception {
        Client client = connect(serve(SCENARIO));
        AgentThread thread;
        try (io.grpc.Context.CancellableContext handler =
                io.grpc.Context.current().withCancellation()) {
            thread = handler.call(() -> client.spawn(STALLED.withCancelOnDisconnect(true)));
        }
        readTo(thread, KindCase.LLM_CALL);

        thread.steer(GO_ON);
        assertThat(thread.result().isOk()).isTrue();
    }

    @Test
    void traceGoesFromTheCallerThroughTheRunToAWorker() throws Exception {
        Server server = serve(WORKERS);
        startJob(server, call -> Span.current().getSpanContext().getTraceId());
        String traceId = "4bf92f3577b34da6a3ce929d0e0e4736";
        Span span = Span.wrap(
                SpanContext.create(traceId, "00f067aa0ba902b7", TraceFlags.getSampled(), TraceState.getDefault()));
        Client client = connect(server);

        AgentThread thread =
                Context.root().with(span).wrap(() -> client.spawn(WORK)).call();
        assertThat(firstOf(thread, KindCase.SPAWNED).getTraceId()).isEqualTo(traceId);
        assertThat(thread.result().outputAs(String.class)).isEqualTo(traceId);
    }

    @Test
    void reasonHasEachOneThatTheProtosName() throws Exception {
        String comments = Files.readString(Path.of("../../proto/tenter/v1/agent_service.proto"))
                + Files.readString(Path.of("../../proto/tenter/v1/worker_service.proto"));
        List<String> named = Pattern.compile("[A-Z] \\(([A-Z_, ]+)\\)")
                .matcher(comments.replaceAll("\\s*//\\s*", " "))
                .results()
                .flatMap(brackets -> Stream.of(brackets.group(1).split(", ")))
                .toList();

        assertThat(Stream.of(Reason.values()).map(Reason::name)).containsAll(named);
        assertThat(named).contains("STREAM_STALLED", "WORKER_MISMATCH");
    }
}
