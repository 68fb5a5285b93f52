package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static tenter.Support.assertWhole;
import static tenter.Support.count;
import static tenter.Support.firstOf;
import static tenter.Support.readAll;
import static tenter.Support.refusal;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;
import tenter.proto.Event;
import tenter.proto.Event.KindCase;

class ForkTest extends DeskTest {
    @Test
    void forkGoesOnFromAnEventWithASteer() throws Exception {
        Client client = startDesk();
        AgentThread source = client.spawn(WORK);
        long last = readAll(source).size();

        AgentThread fork = client.fork(
                source.id(), last, ForkOptions.defaults().withSteer("Be brief.").withSteer("helper", "Be kind."));
        List<Event> events = readAll(fork);
        assertWhole(events);
        assertThat(count(events, KindCase.FORKED)).isOne();
        assertThat(lastPrompt(client, fork.id())).contains("Be brief.", "Be kind.");
        assertThat(client.getRun(fork.id()).getRun().getSourceRunId()).isEqualTo(source.id());
        assertThat(refusal(() -> client.fork(source.id(), last + 1, ForkOptions.defaults()))
                        .reason())
                .isEqualTo(Reason.SEQ_PAST_END);
    }

    @Test
    void approvalThatAForkCopiedIsAskedOnceUnderANewId() throws Exception {
        Client client = startDesk();
        AgentThread source = client.spawn(REFUND);
        Event asked = firstOf(source, KindCase.APPROVAL_REQUESTED);
        List<String> shown = new CopyOnWriteArrayList<>();
        ForkOptions options = ForkOptions.defaults().withOnApproval(approval -> {
            shown.add(approval.id());
            return Decision.allow();
        });

        assertThat(client.fork(source.id(), asked.getSeq(), options).result().isOk())
                .isTrue();
        assertThat(refunds).isEmpty();
        assertThat(client.fork(source.id(), asked.getSeq(), options.withLiveTools(true))
                        .result()
                        .isOk())
                .isTrue();
        assertThat(shown).hasSize(1).doesNotContain(asked.getApprovalRequested().getApprovalId());
        assertThat(refunds).hasSize(1);
    }

    @Test
    void rerunReusesAnswersAndIsSafeToRepeat() throws Exception {
        Client client = startDesk();
        String source = client.run(WORK).runId();
        RerunOptions options = RerunOptions.defaults().withRequestId("again").withLiveTools(true);

        AgentThread rerun = client.rerun(source, options);
        assertThat(firstOf(rerun, KindCase.SPAWNED).getSpawned().getLiveTools()).isTrue();
        assertThat(firstOf(rerun, KindCase.LLM_RESULT).getLlmResult().getReused())
                .isTrue();
        assertThat(rerun.result().output()).contains(new Text(GREETING));
        assertThat(client.rerun(source, options).id()).isEqualTo(rerun.id()).isNotEqualTo(source);
    }
}
