package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static tenter.Support.assertWhole;
import static tenter.Support.count;
import static tenter.Support.inBackground;
import static tenter.Support.readAll;
import static tenter.Support.readTo;
import static tenter.Support.refusal;

import com.google.protobuf.ByteString;
import io.grpc.Status;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import tenter.proto.Event;
import tenter.proto.Event.KindCase;
import tenter.proto.Outcome;
import tenter.proto.Update;
import tenter.proto.WatchRequest;

/** The scenario that the clients of all languages pass. */
class ScenarioTest extends ServerTest {
    @Test
    void spawnStreamsDeltasAndEvents() throws Exception {
        AgentThread thread = connect(serve(SCENARIO)).spawn(Task.of("Count").withDeltas(true));
        List<Event> events = new ArrayList<>();
        StringBuilder text = new StringBuilder();
        for (Update update : thread.updates()) {
            text.append(update.getDelta().getText());
            if (update.hasEvent()) {
                events.add(update.getEvent());
            }
        }

        assertThat(text).hasToString("One two three.");
        assertWhole(events);
        assertThat(thread.result().output()).contains(new Text("One two three."));
        assertThat(thread.result().runId()).isEqualTo(thread.id());
    }

    @Test
    void steerInterruptsAnAnswer() throws Exception {
        AgentThread thread = connect(serve(SCENARIO))
                .spawn(Task.of("Write").withProfile("slow").withDeltas(true));
        for (Update update : thread.updates()) {
            if (update.hasDelta()) {
                break;
            }
        }

        assertThat(thread.steer(GO_ON)).isTrue();
        assertThat(thread.result().output()).contains(new Text("Steered."));
    }

    @Test
    void cancelEndsTheThreadAndItsWaitingSteer() throws Exception {
        AgentThread thread = connect(serve(SCENARIO)).spawn(STALLED);
        readTo(thread, KindCase.LLM_CALL);
        Future<Boolean> delivered = inBackground(() -> thread.steer(Steering.of("Never read.")));
        readTo(thread, KindCase.STEERED);

        Result result = thread.cancel("Enough.");
        assertThat(result.outcome()).isEqualTo(Outcome.OUTCOME_CANCELLED);
        assertThat(result.error().orElseThrow().getMessage()).contains("Enough.");
        assertThat(delivered.get()).isFalse();
        assertThat(thread.result().isOk()).isFalse();
        assertThatIllegalStateException()
                .isThrownBy(() -> result.outputAs(String.class))
                .withMessageContaining("Enough.");
    }

    @Test
    void refusalHasCodeReasonAndField() throws Exception {
        Client client = connect(serve(SCENARIO));
        TenterException unknown = refusal(() -> client.spawn(WORK.withProfile("nobody")));
        assertThat(unknown.code()).isEqualTo(Status.Code.NOT_FOUND);
        assertThat(unknown.reason()).isEqualTo(Reason.PROFILE_NOT_FOUND);
        assertThat(unknown).hasMessageStartingWith("PROFILE_NOT_FOUND: ").hasMessageContaining("nobody");

        TenterException empty = refusal(() -> client.run(Task.of("")));
        assertThat(empty.reason()).isEqualTo(Reason.INVALID_FIELD);
        assertThat(empty.field()).contains("assignment.goal");
    }

    @Test
    void valueOverFourMebibytesGoesInAndOut() throws Exception {
        record Echo(String text, BigInteger id) {}
        Echo sent = new Echo("añb€".repeat(800_000), new BigInteger("9223372036854775809"));
        Task task = Task.of("Echo")
                .withProfile("echo")
                .withInput("text", sent.text())
                .withInput("id", sent.id());

        assertThat(connect(serve(SCENARIO)).run(task).outputAs(Echo.class)).isEqualTo(sent);
    }

    @Test
    void streamGoesOnAfterTheServerIsKilled() throws Exception {
        Server server = serve(SCENARIO);
        AgentThread thread = connect(server).spawn(STALLED);
        List<Event> events = readTo(thread, KindCase.LLM_CALL);
        Future<List<Event>> later = inBackground(() -> readAll(thread));

        server.crash();
        assertThat(thread.steer(GO_ON)).isTrue();
        events.addAll(later.get());
        assertWhole(events);
        assertThat(count(events, KindCase.RESUMED)).isOne();
        assertThat(thread.result().output()).contains(new Text("Steered."));
    }

    @Test
    void cursorOutlastsAConnectionThatBringsNoEvent() throws Exception {
        Server server = serve(SCENARIO);
        Proxy proxy = proxy(server);
        AgentThread thread = connect(proxy.connection()).spawn(STALLED);
        List<Event> events = readTo(thread, KindCase.LLM_CALL);
        Future<List<Event>> later = inBackground(() -> readAll(thread));
        ByteString resume = WatchRequest.newBuilder()
                .setThreadId(thread.id())
                .setAfterSeq(events.size())
                .build()
                .toByteString();

        proxy.cut();
        proxy.awaitSent(resume);
        proxy.deafen();
        connect(server).steer(thread.id(), GO_ON);
        proxy.cut();

        proxy.awaitSent(resume);
        events.addAll(later.get());
        assertWhole(events);
    }
}
