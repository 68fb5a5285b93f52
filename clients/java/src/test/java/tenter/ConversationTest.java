package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static tenter.Support.inBackground;
import static tenter.Support.readTo;
import static tenter.Support.refusal;

import com.fasterxml.jackson.annotation.JsonPropertyDescription;
import java.time.LocalDate;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import tenter.proto.ConversationMessage;
import tenter.proto.Event.KindCase;
import tenter.proto.GetConversationRequest;
import tenter.proto.ListConversationsRequest;
import tenter.proto.Outcome;
import tenter.proto.WhenBusy;
import tools.jackson.core.type.TypeReference;

class ConversationTest extends DeskTest {
    record Verdict(
            @JsonPropertyDescription("Whether customers were affected")
            boolean serious,

            LocalDate since,
            Optional<List<String>> actions) {}

    @Test
    void messagesGoOnFromEachOtherAndAreListedAndDeleted() throws Exception {
        Client client = startDesk();
        Conversation chat = client.conversation("c1");
        assertThat(textOf(chat.send("First"))).isEqualTo(GREETING);
        Result second = client.conversation("c1").send("Second").result();
        client.conversation("c2").send("Elsewhere").result();

        assertThat(lastPrompt(client, second.runId())).contains("First");
        assertThat(chat.messages().map(ConversationMessage::getText))
                .containsExactly("First", GREETING, "Second", GREETING);
        GetConversationRequest backwards = GetConversationRequest.newBuilder()
                .setConversationId("c1")
                .setNewestFirst(true)
                .setPageSize(1)
                .build();
        assertThat(client.listMessages(backwards).map(ConversationMessage::getText))
                .containsExactly(GREETING, "Second", GREETING, "First");
        assertThat(client.getConversation("c1").getLastRunId()).isEqualTo(second.runId());
        assertThat(client.listConversations(
                        ListConversationsRequest.newBuilder().setPageSize(1).build()))
                .extracting(each -> each.getConversationId())
                .containsExactly("c2", "c1");

        chat.delete();
        assertThat(refusal(chat::delete).reason()).isEqualTo(Reason.CONVERSATION_NOT_FOUND);
    }

    @Test
    void messageIsEditedAfterARunOrFromTheStart() throws Exception {
        Conversation chat = startDesk().conversation("c1");
        String first = chat.send("First").result().runId();
        chat.send("Second").result();

        chat.send("Edited", task -> task.withAfterRunId(first)).result();
        assertThat(chat.messages().map(ConversationMessage::getText))
                .containsExactly("First", GREETING, "Edited", GREETING);
        chat.send("Afresh", task -> task.withFromStart(true)).result();
        assertThat(chat.messages().map(ConversationMessage::getText)).containsExactly("Afresh", GREETING);
    }

    @Test
    void optionsOfOneMessageLeaveTheDefaultsAlone() throws Exception {
        Client client = startDesk();
        Conversation chat =
                client.conversation("c1", task -> task.withProfile("greeter").withVariable("customer", "Ada"));

        assertThat(lastPrompt(
                        client,
                        chat.send("Hi", task -> task.withVariable("plan", "plus"))
                                .runId()))
                .contains("Ada, who is on the plus plan");
        assertThat(lastPrompt(client, chat.send("Hi").runId())).contains("Ada, who is on the free plan");
    }

    @Test
    void replyCanBeSteeredAndCancelledAndHoldsUpTheNextMessage() throws Exception {
        Client client = startDesk();
        Conversation chat = client.conversation("c1");
        Reply reply = chat.send("Stall");
        AgentThread watch = client.watch(reply.runId());
        readTo(watch, KindCase.LLM_CALL);
        Future<Boolean> delivered = inBackground(() -> reply.steer(Steering.of("Never read.")));
        readTo(watch, KindCase.STEERED);

        assertThat(refusal(() -> chat.send("Hi", task -> task.withWhenBusy(WhenBusy.WHEN_BUSY_REJECT)))
                        .reason())
                .isEqualTo(Reason.CONVERSATION_BUSY);
        assertThat(reply.cancel("").outcome()).isEqualTo(Outcome.OUTCOME_CANCELLED);
        assertThat(delivered.get()).isFalse();
        assertThat(reply.text()).isEmpty();
    }

    @Test
    void settingsThatCannotHoldAreRefusedAtOnce() throws Exception {
        Client client = connect(serve(SCENARIO));

        assertThatIllegalArgumentException()
                .isThrownBy(() -> client.conversation(""))
                .withMessageContaining("needs an id");
        assertThatIllegalArgumentException()
                .isThrownBy(() -> client.conversation("c1", task -> task.withRequestId("a")))
                .withMessageContaining("for one message");
        assertThatIllegalArgumentException()
                .isThrownBy(() -> client.conversation("c1").send("Hi", task -> task.withCommandOutput(true)))
                .withMessageContaining("commandOutput");
    }

    @Test
    void textIsTheRootsAndThatOfTheChildThatTookOver() throws Exception {
        Conversation chat = startDesk().conversation("c1", task -> task.withProfile("triage"));
        String said = "Let me look.\n\nBilling will help.\n\nBilling here.";

        assertThat(textOf(chat.send("Help", task -> task.withRequestId("first"))))
                .isEqualTo(said);
        // This is a replay, which has no deltas.
        assertThat(textOf(chat.send("Help", task -> task.withRequestId("first"))))
                .isEqualTo(said);
        assertThat(textOf(chat.send("More"))).isEqualTo("Billing here.");
    }

    @Test
    void rootWithNoToolLoopGivesItsOutputAtTheEnd() throws Exception {
        Conversation chat = startDesk().conversation("c1", task -> task.withProfile("shouter"));

        assertThat(textOf(chat.send("hello"))).isEqualTo("HELLO");
        assertThat(textOf(chat.send("long ".repeat(20_000) + "end"))).isEqualTo("LONG ".repeat(20_000) + "END");
    }

    @Test
    void reasoningInTagsIsNotForTheUser() throws Exception {
        assertThat(textOf(startDesk().conversation("c1").send("Ponder"))).isEqualTo("Yes. ");
    }

    @Test
    void runThatFailsEndsTheTextAndIsAResult() throws Exception {
        Reply reply = startDesk().conversation("c1").send("Break");

        assertThat("Half an ").startsWith(textOf(reply));
        assertThat(reply.result().error().orElseThrow().getMessage()).contains("Refused.");
    }

    @Test
    void loopThatIsLeftEarlyIsTakenUpByTheNext() throws Exception {
        Reply reply = startDesk().conversation("c1").send("Hi");

        assertThat(reply.text().iterator().next() + textOf(reply)).isEqualTo(GREETING);
    }

    @Test
    void typedAnswerIsReadAsItsRecordAndIsTheOnlyText() throws Exception {
        Client client = startDesk();
        Reply reply = client.conversation("c1")
                .send("Try twice", task -> task.withProfile("judge").withOutput(Verdict.class));
        Verdict expected = new Verdict(true, LocalDate.of(2026, 1, 2), Optional.empty());

        assertThat(new Json(textOf(reply)).as(Verdict.class)).isEqualTo(expected);
        assertThat(reply.result().outputAs(Verdict.class)).isEqualTo(expected);
        assertThat(lastPrompt(client, reply.runId())).contains("Whether customers were affected");
    }

    @Test
    void answerThatNeverFitsIsAResultThatIsNotOk() throws Exception {
        Client client = startDesk();
        Task judge = Task.of("Judge").withProfile("judge");
        TypeReference<Map<String, Object>> anyObject = new TypeReference<>() {};

        assertThat(client.run(judge.withOutput(anyObject)).outputAs(anyObject)).containsEntry("serious", true);
        assertThat(client.run(judge.withOutputSchema("{\"type\": \"object\", \"required\": [\"cause\"]}"))
                        .isOk())
                .isFalse();
        assertThat(refusal(() -> client.run(judge.withOutputSchema("{"))).field())
                .contains("output_schema");
    }
}
