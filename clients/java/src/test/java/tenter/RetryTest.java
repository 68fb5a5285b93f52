package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static tenter.Support.count;
import static tenter.Support.inBackground;
import static tenter.Support.readAll;
import static tenter.Support.readTo;
import static tenter.Support.refusal;
import static tenter.Support.until;

import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import tenter.proto.AgentServiceGrpc;
import tenter.proto.Event.KindCase;
import tenter.proto.GetPromptRequest;
import tenter.proto.GetPromptResponse;
import tenter.proto.ListPendingRequest;
import tenter.proto.SteerRequest;
import tenter.proto.Update;

class RetryTest extends ServerTest {
    private final BlockingQueue<String> requestIds = new LinkedBlockingQueue<>();

    @Test
    void commandsWhoseAnswersAreLostHappenOnce() throws Exception {
        Server server = serve(SCENARIO);
        Proxy proxy = proxy(server);
        Client direct = connect(server);
        Client client = connect(proxy.connection());

        client.getCaller();
        proxy.deafen();
        Future<AgentThread> spawned = inBackground(() -> client.spawn(STALLED));
        proxy.awaitDropped("stalled");
        proxy.cut();
        AgentThread thread = spawned.get();
        assertThat(direct.listRuns(ALL_RUNS)).hasSize(1);
        readTo(thread, KindCase.LLM_CALL);

        proxy.deafen();
        Future<Boolean> delivered = inBackground(() -> thread.steer(GO_ON));
        direct.watch(thread.id()).result();
        proxy.cut();
        assertThat(delivered.get()).isTrue();
        assertThat(count(readAll(thread), KindCase.STEERED)).isOne();

        proxy.deafen();
        Future<Object> deleted = inBackground(Executors.callable(() -> client.deleteRun(thread.id())));
        until(() -> direct.listRuns(ALL_RUNS).findAny().isEmpty());
        proxy.cut();
        assertThat(deleted.get()).isNull();
    }

    @Test
    void answerWaitsForRoomToWakeItsRun() throws Exception {
        Server server = serve("../crowded");
        Client hasty = connectWithoutPatience(server.connection());
        for (String goal : List.of("Pick a colour", "Pick a colour", "Work")) {
            // It gets in once the run before it sleeps.
            until(() -> catchThrowable(() -> hasty.spawn(Task.of(goal).withInteractive(true))) == null);
        }
        String busy = hasty.listRuns(ALL_RUNS).findFirst().orElseThrow().getRunId();
        List<String> questions = hasty.listPending(ListPendingRequest.getDefaultInstance())
                .map(pending -> pending.getQuestion().getQuestionId())
                .toList();
        hasty.answer(questions.get(0), "Red");
        assertThat(refusal(() -> hasty.answer(questions.get(1), "Blue")).reason())
                .isEqualTo(Reason.TOO_MANY_RUNS);
        assertThat(refusal(() -> connect(server).spawn(WORK)).reason()).isEqualTo(Reason.TOO_MANY_RUNS);

        AtomicInteger attempts = new AtomicInteger();
        Client patient = connect(server.connection().withTokenSource(() -> {
            if (attempts.incrementAndGet() == 2) {
                hasty.cancel(busy, "");
            }
            return "";
        }));
        assertThat(patient.answer(questions.get(1), "Blue").getText()).isEqualTo("Blue");
        assertThat(attempts).hasValueGreaterThan(1);
    }

    @Test
    void eachWayAProxyReportsALostServerIsRetriedUnderOneId() throws Exception {
        Client client = connect(gateway(
                Status.UNAVAILABLE, Status.CANCELLED, Status.INTERNAL, Status.UNKNOWN, Status.OK, Status.NOT_FOUND));

        assertThat(refusal(() -> client.steer("thread", GO_ON)).code()).isEqualTo(Status.Code.NOT_FOUND);
        assertThat(requestIds).hasSize(6).containsOnly(requestIds.peek()).doesNotContain("");
    }

    @Test
    void patienceRunsOut() throws Exception {
        Client client = keep(new Client(gateway(Status.UNAVAILABLE), Duration.ofMillis(200)));

        TenterException failure = refusal(() -> client.steer("thread", GO_ON));
        assertThat(failure.code()).isEqualTo(Status.Code.UNAVAILABLE);
        assertThat(failure.reason()).isEqualTo(Reason.NONE);
        assertThat(requestIds).hasSizeGreaterThan(1);
    }

    @Test
    void closeStopsTheRetrying() throws Exception {
        Client client = keep(new Client(gateway(Status.UNAVAILABLE), Duration.ofDays(1)));
        Future<Boolean> steered = inBackground(() -> client.steer("thread", GO_ON));
        requestIds.take();
        requestIds.take();

        client.close();
        assertThatThrownBy(steered::get).hasCauseInstanceOf(CancellationException.class);
    }

    @Test
    void promptThatAProxyCutsShortIsAnError() throws Exception {
        assertThat(refusal(() -> connect(gateway(Status.OK)).getPrompt("run", 3))
                        .code())
                .isEqualTo(Status.Code.UNAVAILABLE);
    }

    /** Stands for an HTTP/2 proxy that has lost its server. It ends each Steer with the next status, or the last. */
    private Connection gateway(Status... statuses) throws IOException {
        AtomicInteger seen = new AtomicInteger();
        AgentServiceGrpc.AsyncService service = new AgentServiceGrpc.AsyncService() {
            @Override
            public void steer(SteerRequest request, StreamObserver<Update> responses) {
                requestIds.add(request.getRequestId());
                Status status = statuses[Math.min(seen.getAndIncrement(), statuses.length - 1)];
                if (status.isOk()) {
                    responses.onCompleted();
                } else {
                    responses.onError(status.asException());
                }
            }

            @Override
            public void getPrompt(GetPromptRequest request, StreamObserver<GetPromptResponse> responses) {
                responses.onNext(
                        GetPromptResponse.newBuilder().setJson("{\"model\":").build());
                responses.onCompleted();
            }
        };
        io.grpc.Server gateway = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
                .addService(AgentServiceGrpc.bindService(service))
                .build()
                .start();
        keep(gateway::shutdownNow);
        return Connection.to("http://127.0.0.1:" + gateway.getPort());
    }
}
