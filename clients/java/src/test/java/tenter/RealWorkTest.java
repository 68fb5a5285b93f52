package tenter;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static tenter.Support.firstOf;
import static tenter.Support.readTo;
import static tenter.Support.refusal;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import tenter.proto.ChangeState;
import tenter.proto.Check;
import tenter.proto.Event.KindCase;
import tenter.proto.Policy;
import tenter.proto.Sandbox;
import tenter.proto.ToolStatus;
import tenter.proto.Update;

class RealWorkTest extends ServerTest {
    private static final Task WRITE = Task.of("Write");
    private static final Policy ASK_FIRST =
            Policy.newBuilder().addAsk("write_file").build();

    private Path note;
    private Client client;

    @BeforeEach
    void serveAWorkspace() throws Exception {
        Path workspace = Files.createDirectory(folder.resolve("workspace"));
        note = workspace.resolve("note.txt");
        client = connect(serve("../test-configs/files", "--workspace", workspace.toString(), "--no-sandbox"));
    }

    @Test
    void changeIsReadAcceptedAndReverted() {
        Result result = client.run(WRITE);
        assertThat(client.getChange(result.threadId())).asString(UTF_8).contains("+Noted.");
        assertThat(refusal(() -> client.revert(result.runId())).reason()).isEqualTo(Reason.NOT_REVERTIBLE);

        assertThat(client.accept(result.runId(), result.details().getChange().getTree())
                        .getState())
                .isEqualTo(ChangeState.CHANGE_STATE_MERGED);
        assertThat(note).hasContent("Noted.\n");
        assertThat(client.revert(result.runId()).getState()).isEqualTo(ChangeState.CHANGE_STATE_REVERTED);
        assertThat(note).doesNotExist();
    }

    @Test
    void emptyListOfWorkspacesSelectsNone() {
        assertThat(client.getRun(client.run(WRITE).runId()).getRun().getWorkspaceRootsList())
                .hasSize(1);
        assertThat(client.getRun(client.run(WRITE.withWorkspaceRoots(List.of())).runId())
                        .getRun()
                        .getWorkspaceRootsList())
                .isEmpty();
    }

    @Test
    void policyThatIsSetLaterStopsAWaitingCall() {
        AgentThread thread = client.spawn(WRITE.withPolicy(ASK_FIRST));
        readTo(thread, KindCase.APPROVAL_REQUESTED);

        long seq = client.setPolicy(
                thread.id(),
                Policy.newBuilder().setSandbox(Sandbox.SANDBOX_READ_ONLY).build());
        assertThat(firstOf(thread, KindCase.POLICY_SET).getSeq()).isEqualTo(seq);
        assertThat(firstOf(thread, KindCase.TOOL_RESULT).getToolResult().getStatus())
                .isEqualTo(ToolStatus.TOOL_STATUS_DENIED);
    }

    @ParameterizedTest
    @CsvSource({"true, false, Done.", "false, true, Noted.", "true, true, Done.Noted."})
    void deltasAndCommandOutputComeOnlyIfAskedFor(boolean deltas, boolean commandOutput, String expected) {
        List<Check> checks =
                List.of(Check.newBuilder().setCommand("cat note.txt").build());
        AgentThread thread = client.spawn(WRITE.withPolicy(ASK_FIRST)
                .withChecks(checks)
                .withDeltas(deltas)
                .withCommandOutput(commandOutput));
        AgentThread watch = client.watch(
                thread.id(), WatchOptions.defaults().withDeltas(deltas).withCommandOutput(commandOutput));

        client.approve(firstOf(watch, KindCase.APPROVAL_REQUESTED)
                .getApprovalRequested()
                .getApprovalId());
        assertThat(liveText(thread)).isEqualTo(expected);
        assertThat(liveText(watch)).isEqualTo(expected);
    }

    private static String liveText(AgentThread thread) {
        StringBuilder text = new StringBuilder();
        for (Update update : thread.updates()) {
            text.append(update.getDelta().getText())
                    .append(update.getCommandOutput().getData().toStringUtf8());
        }
        return text.toString().strip();
    }
}
