package tenter;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static tenter.Support.firstOf;
import static tenter.Support.inBackground;
import static tenter.Support.readAll;
import static tenter.Support.refusal;

import com.google.protobuf.ByteString;
import io.grpc.Status;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import tenter.proto.Event;
import tenter.proto.Event.KindCase;
import tenter.proto.GetRunResponse;
import tenter.proto.GetTableResponse;
import tenter.proto.ListProfilesResponse;
import tenter.proto.ListRunsRequest;
import tenter.proto.Policy;
import tenter.proto.PolicyInForce;
import tenter.proto.PolicySource;
import tenter.proto.Profile;
import tenter.proto.Run;
import tenter.proto.RunState;
import tenter.proto.Sandbox;
import tenter.proto.TableColumn;
import tenter.proto.TableFormat;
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
    void rowsOfATableAreJoinedUpToMaxRows() throws Exception {
        Client client = connect(serve(SCENARIO));
        List<String> lines =
                IntStream.range(0, 2100).mapToObj(n -> n + ",city " + n).toList();
        Table file = Table.of(TableFormat.TABLE_FORMAT_CSV, ("n,city\n" + String.join("\n", lines)).getBytes(UTF_8));
        String id = client.run(WORK.withInput("table", file).withInput("note", "Text."))
                .runId();

        for (int maxRows : List.of(2, 1001, 2100)) {
            GetTableResponse table = client.getTable(id, "table", maxRows);
            assertThat(table.getRowsList())
                    .extracting(row -> String.join(",", row.getCellsList()))
                    .isEqualTo(lines.subList(0, maxRows));
            assertThat(table.getColumnsList()).extracting(TableColumn::getName).containsExactly("n", "city");
            assertThat(table.getRowCount()).isEqualTo(2100);
            assertThat(table.getNextPageToken().isEmpty()).isEqualTo(maxRows == 2100);
        }
        assertThat(client.getTable(id, "table").getRowsList()).hasSize(2100);
        assertThat(refusal(() -> client.getTable(id, "note")).reason()).isEqualTo(Reason.NOT_A_TABLE);
        assertThatIllegalArgumentException().isThrownBy(() -> client.getTable(id, "table", 0));
    }

    @Test
    void eachStepHasItsPatchWhileTheThreadWorks() throws Exception {
        Client client = connectToSteps();
        AgentThread thread = client.spawn(WORK.withProfile("writer"));
        List<Long> seqs = IntStream.range(0, 4)
                .mapToObj(step -> firstOf(thread, KindCase.TOOL_RESULT).getSeq())
                .toList();
        GetChangeOptions second = GetChangeOptions.defaults().withAtSeq(seqs.get(1));

        assertThat(edits(client.getChange(thread.id(), second))).containsExactly("+two");
        assertThat(edits(client.getChange(thread.id(), second.withAfterSeq(seqs.get(0)))))
                .containsExactly("-one", "+two");
        assertThat(refusal(() -> client.getChange(thread.id(), second.withAtSeq(seqs.get(3))))
                        .reason())
                .isEqualTo(Reason.FILES_NOT_RECORDED);
        assertThatIllegalArgumentException().isThrownBy(() -> second.withAfterSeq(-1));
    }

    @Test
    void runHasItsThreadsUpToMaxThreadsEachWithItsPolicy() throws Exception {
        Client client = connectToSteps();
        Policy readOnly =
                Policy.newBuilder().setSandbox(Sandbox.SANDBOX_READ_ONLY).build();
        String id = client.run(WORK.withPolicy(readOnly)).runId();

        assertThat(client.getRun(id, 1).getThreadsList())
                .extracting(each -> each.getPath())
                .containsExactly("lead");
        PolicyInForce helpers = client.getRun(id).getThreads(1).getPolicy();
        assertThat(helpers.getSandbox()).isEqualTo(Sandbox.SANDBOX_READ_ONLY);
        assertThat(helpers.getLayersList())
                .anyMatch(layer -> layer.getSource() == PolicySource.POLICY_SOURCE_SPAWN
                        && layer.getPath().equals("lead"));
        assertThatIllegalArgumentException().isThrownBy(() -> client.getRun(id, 0));
    }

    @Test
    void profilesComeWithTheWorkspacesAndModels() throws Exception {
        ListProfilesResponse listing = connectToSteps().listProfiles();
        assertThat(listing.getWorkspacesList()).containsExactly("app");
        assertThat(listing.getModelsList()).containsExactly("small");

        Profile writer = listing.getProfilesList().stream()
                .filter(each -> each.getName().equals("writer"))
                .findAny()
                .orElseThrow();
        assertThat(writer.getInstructions()).contains("Writes four versions.");
        assertThat(writer.getModel()).isEqualTo("small");
        assertThat(writer.getToolsList()).containsExactly("write_file");
        assertThat(writer.getPolicy().getTools().getNamesList()).containsExactly("write_file");
        assertThat(writer.getBudget().getMaxLlmCalls()).isEqualTo(9);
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

    private Client connectToSteps() throws IOException {
        String workspace = Files.createDirectory(folder.resolve("app")).toString();
        return connect(serve("../test-configs/steps", "--workspace", workspace, "--no-sandbox"));
    }

    private static Stream<String> edits(byte[] patch) {
        return new String(patch, UTF_8).lines().filter(line -> line.matches("[+-]\\w+"));
    }
}
