package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static tenter.Support.count;
import static tenter.Support.firstOf;
import static tenter.Support.inBackground;
import static tenter.Support.readAll;
import static tenter.Support.readTo;
import static tenter.Support.refusal;

import java.io.IOException;
import java.net.InetAddress;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import tenter.proto.Budget;
import tenter.proto.Event.KindCase;
import tenter.proto.FunctionOffer;
import tenter.proto.Outcome;
import tenter.proto.RunState;
import tenter.proto.TableFormat;
import tenter.proto.ToolResult;

class WorkerTest extends ServerTest {
    private final CountDownLatch begun = new CountDownLatch(1);
    private final CountDownLatch mayFinish = new CountDownLatch(1);
    private Server server;
    private Client client;

    @BeforeEach
    void serveWorkers() throws Exception {
        server = serve(WORKERS);
        client = connect(server);
    }

    @Test
    void functionGetsItsCallAndInputs() throws Exception {
        CompletableFuture<Call> seen = new CompletableFuture<>();
        startJob(server, call -> {
            seen.complete(call);
            return call.inputs().get("text");
        });
        Text text = new Text("x".repeat(5 << 20));
        Result result =
                client.run(WORK.withLabel("team", "a").withInput("text", text).withInput("id", (1L << 60) + 1));

        assertThat(result.output()).contains(text);
        assertThat(seen.get())
                .returns(1, Call::attempt)
                .returns(result.runId(), Call::runId)
                .returns(result.threadId(), Call::threadId)
                .returns("job", Call::path)
                .returns("Work", Call::goal)
                .returns("default", Call::principal)
                .returns(Map.of("team", "a"), Call::labels)
                .returns(new Json("1152921504606846977"), call -> call.inputs().get("id"));
        assertThat(seen.get().deadline()).isAfter(Instant.EPOCH);
        assertThatThrownBy(() -> seen.get().model("late", Prompt.of("Hello")))
                .isInstanceOf(CancellationException.class);
    }

    @Test
    void modelCallsATool() {
        startJob(server, call -> null);
        ToolResult result = firstOf(client.spawn(Task.of("Add").withProfile("adder")), KindCase.TOOL_RESULT)
                .getToolResult();

        assertThat(client.resolve(result.getOutput()).orElseThrow()).hasToString("9007199254740995");
    }

    @Test
    void whatGoesWrongFailsJustThatCall() {
        Map<String, Callable<Object>> jobs = Map.of(
                "execution worker_exception java.io.IOException: no stock",
                        () -> {
                            throw new IOException("no stock");
                        },
                "data no_rows it is empty",
                        () -> {
                            throw new ExecutionException(new Failure("data", "no_rows", "it is empty"));
                        },
                "java.lang.AssertionError: none left",
                        () -> {
                            throw new AssertionError("none left");
                        },
                "cannot be written as JSON", Object::new,
                "as a Frame", () -> Table.of(TableFormat.TABLE_FORMAT_CSV, new byte[0]),
                "at `count`", () -> Map.of("count", "many"));
        FunctionOffer.Builder counting =
                FunctionOffer.newBuilder().setResultSchema("{\"properties\": {\"count\": {\"type\": \"integer\"}}}");
        Member member = start(Member.offering(
                server.connection(),
                counting,
                call -> jobs.getOrDefault(call.goal(), () -> Map.of("count", 1)).call()));

        for (String expected : jobs.keySet()) {
            tenter.proto.Error error = client.run(Task.of(expected)).error().orElseThrow();
            assertThat(error.getCategory() + " " + error.getCode() + " " + error.getMessage())
                    .contains(expected);
        }
        assertThat(client.run(WORK).output()).contains(new Json("{\"count\":1}"));
        assertThat(member.log().toString())
                .containsOnlyOnce(": attached")
                .contains("no stock")
                .doesNotContain("no_rows");
    }

    @Test
    void modelCallsAreChargedOnceForEachKey() {
        Prompt prompt = Prompt.of("Hello");
        startJob(server, call -> {
            Future<String> twin = inBackground(() -> call.model("one", prompt));
            return call.model("one", prompt)
                    + twin.get()
                    + call.model(
                            "two",
                            prompt.withModel("other")
                                    .withSystem("Be brief.")
                                    .withTemperature(0.25)
                                    .withJson(true));
        });
        AgentThread thread = client.spawn(WORK);

        assertThat(count(readAll(thread), KindCase.LLM_CALL)).isEqualTo(2);
        assertThat(thread.result().outputAs(String.class)).isEqualTo("A model's answer.".repeat(3));
        assertThat(lastPrompt(client, thread.id())).contains("other", "Be brief.", "0.25", "json_object");
        Task tight = WORK.withBudget(Budget.newBuilder().setMaxLlmCalls(1).build());
        assertThat(client.run(tight).error().orElseThrow().getCode()).isEqualTo("budget_exceeded");
    }

    @Test
    void cancelInterruptsTheHandlerAndIsConfirmedOnceThatHasReturned() throws Exception {
        CompletableFuture<Boolean> wasTold = new CompletableFuture<>();
        startJob(server, call -> {
            catchThrowable(this::holdCall);
            wasTold.complete(call.isCancelled());
            return holdCall();
        });
        AgentThread thread = client.spawn(WORK);
        begun.await();

        Future<Result> cancelled = inBackground(() -> thread.cancel(""));
        assertThat(wasTold.get()).isTrue();
        assertThat(client.getRun(thread.id()).getRun().getState()).isEqualTo(RunState.RUN_STATE_RUNNING);
        mayFinish.countDown();
        assertThat(cancelled.get().outcome()).isEqualTo(Outcome.OUTCOME_CANCELLED);
        assertThat(cancelled.get().details().getNotesList()).isEmpty();
    }

    @Test
    void callsBeyondMaxCallsGoToAnotherMember() throws Exception {
        start(Member.offering(server.connection(), call -> holdCall()).maxCalls(1));
        AgentThread first = client.spawn(WORK);
        begun.await();
        AgentThread second = client.spawn(WORK);
        readTo(second, KindCase.STARTED);

        startJob(server, call -> "other");
        assertThat(second.result().outputAs(String.class)).isEqualTo("other");
        mayFinish.countDown();
        assertThat(first.result().outputAs(String.class)).isEqualTo("held");
    }

    @Test
    void closeAnswersTheOpenCallAndLetsANewVersionIn() throws Exception {
        Member old = startJob(server, call -> holdCall());
        AgentThread first = client.spawn(WORK);
        begun.await();
        Member next = start(Member.offeringIdempotent(server.connection(), call -> "new"));
        old.log().await("WORKER_MISMATCH");
        next.log().await("WORKER_MISMATCH");

        Future<Object> closed = inBackground(Executors.callable(old.worker()::close));
        next.log().await(": attached");
        assertThat(client.run(WORK).outputAs(String.class)).isEqualTo("new");
        assertThat(closed).isNotDone();
        mayFinish.countDown();
        closed.get();
        old.join();
        assertThat(first.result().outputAs(String.class)).isEqualTo("held");
        assertThatIllegalStateException().isThrownBy(old.worker()::run);
    }

    @Test
    void brokenStreamStopsTheCallAndTheWorkerAttachesAgain() throws Exception {
        Proxy proxy = proxy(server);
        CompletableFuture<String> stopped = new CompletableFuture<>();
        start(Member.offeringIdempotent(proxy.connection(), call -> {
            if (call.attempt() == 1) {
                proxy.cut();
                catchThrowable(this::holdCall);
                stopped.complete(call.id());
            }
            return call.id() + " " + call.attempt();
        }));

        assertThat(client.run(WORK).outputAs(String.class)).isEqualTo(stopped.get() + " 2");
    }

    @Test
    void workerOutlastsARestartAndCanDrainWhileTheServerIsAway() throws Exception {
        Member member = startJob(server, call -> "Done.");
        member.log().await(": attached");
        server.crash();
        assertThat(client.run(WORK).outputAs(String.class)).isEqualTo("Done.");

        member.log().clear();
        server.close();
        member.log().await("not attached");
        member.worker().drain();
        assertThat(catchThrowable(member::join)).isNull();
    }

    @Test
    void interruptStopsTheWorkerAndItsCall() throws Exception {
        Member member = startJob(server, call -> holdCall());
        AgentThread thread = client.spawn(WORK);
        begun.await();

        member.interrupt();
        assertThatThrownBy(member::join).hasCauseInstanceOf(InterruptedException.class);
        assertThat(thread.result().error().orElseThrow().getCode()).isEqualTo("outcome_unknown");
    }

    @Test
    void workerFollowsTheAddressesOfItsHost() throws Exception {
        Client other = connect(serveAt("127.0.0.2:" + server.port(), WORKERS));
        List<InetAddress> addresses = new CopyOnWriteArrayList<>();
        Member member = start(Member.offering(Connection.to("http://tenter.test:" + server.port()), call -> "first")
                .lookup(host -> List.copyOf(addresses)));
        member.log().await("cannot resolve");

        addresses.addAll(List.of(InetAddress.getByName("127.0.0.1"), InetAddress.getByName("127.0.0.2")));
        assertThat(client.run(WORK).outputAs(String.class)).isEqualTo("first");
        assertThat(other.run(WORK).outputAs(String.class)).isEqualTo("first");

        // A worker that offers something else is let in only once the first has left.
        addresses.remove(0);
        start(Member.offeringIdempotent(server.connection(), call -> "second"))
                .log()
                .await(": attached");
        assertThat(other.run(WORK).outputAs(String.class)).isEqualTo("first");
    }

    @Test
    void workerThatCanNeverBeAdmittedGivesUp() {
        Member misnamed =
                start(Worker.builder("poll").connection(server.connection()).offer(new Member.Adder()));
        assertThat(refusal(misnamed::join).reason()).isEqualTo(Reason.UNKNOWN_WORKER);

        Member invalid = start(Member.offering(
                server.connection(), FunctionOffer.newBuilder().setResultSchema("{\"type\": 5}"), call -> null));
        assertThat(refusal(invalid::join).field()).contains("announce.functions.job.result_schema");
    }

    private String holdCall() throws InterruptedException {
        begun.countDown();
        mayFinish.await();
        return "held";
    }
}
