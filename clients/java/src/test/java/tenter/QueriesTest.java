package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static tenter.Support.inBackground;
import static tenter.Support.readAll;
import static tenter.Support.refusal;

import com.google.protobuf.ByteString;
import io.grpc.Status;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import tenter.proto.Event;
import tenter.proto.GetRunResponse;
import tenter.proto.ListRunsRequest;
import tenter.proto.Profile;
import tenter.proto.Run;
import tenter.proto.RunState;
import tenter.proto.WatchRunsRequest;

class QueriesTest extends ServerTest {
    @Test
    void runsArePagedFilteredAndDeleted() throws Exception {
        Client client = connect(serve(SCENARIO));
        List<String> ids = Stream.of("a", "b", "a")
                .map(team -> client.run(WORK.withLabel("team", team)).runId())
                .toList();
        ListRunsRequest oneByOne = ListRunsRequest.newBuilder().setPageSize(1).build();

        assertThat(client.listRuns(oneByOne).map(Run::getRunId)).containsExactly(ids.get(2), ids.get(1), ids.get(0));
        assertThat(client.listRuns(oneByOne.toBuilder().putLabels("team", "a").build())
                        .map(Run::getRunId))
                .containsExactly(ids.get(2), ids.get(0));
        client.deleteRun(ids.get(1));
        assertThat(client.listRuns(ALL_RUNS)).hasSize(2);
        assertThat(refusal(() -> client.deleteRun(ids.get(1))).reason()).isEqualTo(Reason.RUN_NOT_FOUND);
    }

    @Test
    void pageIsFetchedOnlyWhenItIsNeeded() throws Exception {
        AtomicInteger requests = new AtomicInteger();
        Client client =
                connect(serve(SCENARIO).connection().withTokenSource(() -> "token-" + requests.incrementAndGet()));
        client.run(WORK);
        client.run(WORK);
        requests.set(0);

        assertThat(client.listRuns(ListRunsRequest.newBuilder().setPageSize(1).build())
                        .findFirst())
                .isPresent();
        assertThat(requests).hasValue(1);
    }

    @Test
    void runProfilesValuesAndPromptsAreRead() throws Exception {
        Client client = connect(serve(SCENARIO));
        AgentThread thread = client.spawn(WORK.withInput("note", "Remember this."));
        List<Event> events = readAll(thread);

        GetRunResponse view = client.getRun(thread.id());
        assertThat(view.getLastSeq()).isEqualTo(events.size());
        assertThat(view.getThreadsList()).extracting(each -> each.getPath()).containsExactly("quick");
        assertThat(client.listProfiles().getRoot()).isEqualTo("quick");
        assertThat(client.listProfiles().getProfilesList())
                .extracting(Profile::getName)
                .contains("echo", "slow");
        assertThat(client.getValue(thread.id(), "note")).isEqualTo(new Text("Remember this."));
        assertThat(client.resolve(tenter.proto.Value.getDefaultInstance())).isEmpty();
        assertThat(lastPrompt(client, thread.id())).contains("Remember this.");
        assertThat(refusal(() -> client.getPrompt(thread.id(), 1)).reason()).isEqualTo(Reason.CALL_NOT_FOUND);
    }

    @Test
    void watchRunsMissesNoChangeAfterItHasReturned() throws Exception {
        Client client = connect(serve(SCENARIO));
        RunChanges watch = client.watchRuns(
                WatchRunsRequest.newBuilder().putLabels("team", "a").build());
        client.run(WORK.withLabel("team", "b"));
        String id = client.run(WORK.withLabel("team", "a")).runId();

        List<Run> changes = new ArrayList<>();
        for (Run run : watch.runs()) {
            changes.add(run);
            if (run.getState() == RunState.RUN_STATE_ENDED) {
                break;
            }
        }
        assertThat(changes).extracting(Run::getRunId).containsOnly(id);
        assertThat(changes).extracting(Run::getState).endsWith(RunState.RUN_STATE_RUNNING, RunState.RUN_STATE_ENDED);

        Future<Run> next = inBackground(() -> watch.runs().iterator().next());
        watch.close();
        assertThatThrownBy(next::get).hasCauseInstanceOf(CancellationException.class);
    }

    @Test
    void watchRunsTriesAgainToOpenAndReportsALaterBreak() throws Exception {
        Proxy proxy = proxy(serve(SCENARIO));
        Client client = connect(proxy.connection());
        client.getCaller();
        proxy.deafen();
        Future<RunChanges> opened = inBackground(() -> client.watchRuns(
                WatchRunsRequest.newBuilder().setSessionId("marker").build()));
        proxy.awaitSent(ByteString.copyFromUtf8("marker"));
        proxy.cut();
        RunChanges watch = opened.get();

        proxy.cut();
        assertThat(refusal(() -> watch.runs().iterator().next()).code()).isEqualTo(Status.Code.UNAVAILABLE);
        RunChanges again = client.watchRuns(WatchRunsRequest.getDefaultInstance());
        String id = client.run(WORK).runId();
        assertThat(again.runs().iterator().next().getRunId()).isEqualTo(id);
        assertThat(refusal(() -> watch.runs().iterator().next()).code()).isEqualTo(Status.Code.UNAVAILABLE);
    }
}
