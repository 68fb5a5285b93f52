package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static tenter.Support.firstOf;
import static tenter.Support.inBackground;
import static tenter.Support.readAll;
import static tenter.Support.refusal;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import tenter.proto.Event.KindCase;
import tenter.proto.ListPendingRequest;

class CallbacksTest extends DeskTest {
    private static final Task PICK = Task.of("Pick a colour");

    private final List<Approval> shown = new CopyOnWriteArrayList<>();

    @Test
    void onQuestionMakesTheRunInteractive() throws Exception {
        Client client = startDesk();
        CompletableFuture<Question> asked = new CompletableFuture<>();
        Result result = client.run(PICK.withOnQuestion(question -> {
            asked.complete(question);
            return "Mauve.";
        }));

        assertThat(lastPrompt(client, result.runId())).contains("Mauve.");
        assertThat(asked.get())
                .returns("Which colour?", Question::text)
                .returns(List.of("red", "blue"), Question::options)
                .returns("helper", Question::path)
                .returns(result.runId(), Question::runId)
                .returns(result.threadId(), Question::threadId);
        assertThat(asked.get().expireTime()).isAfter(Instant.EPOCH);
        assertThat(lastPrompt(client, client.run(WORK).runId())).doesNotContain("ask_user");
    }

    @Test
    void onApprovalAllowsEditsOrDenies() throws Exception {
        Client client = startDesk();
        client.run(deciding(Decision.allow()));
        client.run(deciding(Decision.allowWith(Map.of("amount", 50)).withApprover("Ada")));
        Result denied = client.run(deciding(Decision.deny().withReason("Too much.")));
        client.run(deciding(Decision.deny()).withGoal("A small refund"));

        assertThat(shown)
                .hasSize(3)
                .last()
                .returns("refund", Approval::tool)
                .returns(new Json("{\"amount\":500}"), Approval::arguments)
                .returns("billing", Approval::path)
                .returns(denied.runId(), Approval::runId);
        assertThat(refunds)
                .containsExactly(
                        new Refund(500, Optional.of("")),
                        new Refund(50, Optional.of("Ada")),
                        new Refund(20, Optional.empty()));
        assertThat(lastPrompt(client, denied.runId())).contains("Too much.");
    }

    @Test
    void onApprovalIsShownTheSteersThatTheModelHasNotRead() throws Exception {
        Client client = startDesk();
        AgentThread unattended = client.spawn(REFUND.withRequestId("refund"));
        firstOf(unattended, KindCase.APPROVAL_REQUESTED);
        Future<Boolean> steered = inBackground(() -> unattended.steer(Steering.of("Not that much.")));
        firstOf(unattended, KindCase.STEERED);

        client.run(deciding(Decision.deny()).withRequestId("refund"));

        assertThat(shown).singleElement().returns(List.of("Not that much."), Approval::unreadSteers);
        assertThat(steered.get()).isTrue();
    }

    @Test
    void onApprovalIsShownArgumentsThatTheEventCuts() throws Exception {
        // One is in its tool_call, and the other is only a reference there.
        List<String> whole = Stream.of(20_000, 400_000)
                .map(size -> "{\"amount\":500,\"note\":\"" + "n".repeat(size) + "\"}")
                .toList();
        Path script = Files.writeString(folder.resolve("replies.yaml"), """
                replies:
                  - {path: billing, turn: 1, tool_calls: [{name: refund, arguments: %s}]}
                  - {path: billing, turn: 2, tool_calls: [{name: refund, arguments: %s}]}
                  - {path: billing, text: Done.}
                """.formatted(whole.toArray()));

        startDesk("--script", script.toString()).run(deciding(Decision.allow()));
        assertThat(shown)
                .extracting(approval -> approval.arguments().document())
                .isEqualTo(whole);
    }

    @Test
    void handlerThatWaitsStallsNothingAndIsInterruptedByASettlement() throws Exception {
        Client client = startDesk();
        CompletableFuture<String> asked = new CompletableFuture<>();
        CountDownLatch interrupted = new CountDownLatch(1);
        Reply reply = client.conversation("c1")
                .send(
                        "Refund",
                        task -> task.withProfile("billing").withOnApproval(approval -> {
                            asked.complete(approval.id());
                            try {
                                return new CompletableFuture<Decision>().get();
                            } finally {
                                interrupted.countDown();
                            }
                        }));
        Future<String> text = inBackground(() -> textOf(reply));

        client.decide(asked.get(), Decision.allowWith(new Json("{\"amount\": 7}")));
        interrupted.await();
        assertThat(text.get()).isEqualTo("One moment.\n\nDone.");
        assertThat(refunds).extracting(Refund::amount).containsExactly(7);
    }

    @Test
    void lateAnswerIsNoErrorAndAReplayAsksNothingAgain() throws Exception {
        Client client = startDesk();
        AtomicInteger asked = new AtomicInteger();
        Task approving = REFUND.withRequestId("a").withOnApproval(approval -> {
            asked.incrementAndGet();
            client.deny(approval.id(), "");
            return Decision.allow();
        });
        Task answering = PICK.withRequestId("b").withOnQuestion(question -> {
            asked.incrementAndGet();
            client.answer(question.id(), "First.");
            return "Second.";
        });

        assertThat(Stream.of(approving, answering, approving, answering).map(client::run))
                .allMatch(Result::isOk);
        assertThat(asked).hasValue(2);
        assertThat(refunds).isEmpty();
    }

    @Test
    void failedHandlerReachesTheReaderAndLeavesTheRequestOpen() throws Exception {
        Client client = startDesk();
        IOException failure = new IOException("no operator");
        AgentThread thread = client.spawn(PICK.withOnQuestion(question -> {
            throw failure;
        }));
        assertThatThrownBy(() -> readAll(thread))
                .isInstanceOf(CallbackException.class)
                .cause()
                .isSameAs(failure);
        assertThatThrownBy(thread::result).cause().isSameAs(failure);

        Task badEdit = deciding(Decision.allowWith(Map.of("amount", "all")));
        assertThatThrownBy(() -> client.run(badEdit))
                .isInstanceOf(CallbackException.class)
                .hasMessageContaining("INVALID_FIELD");
        assertThatThrownBy(() -> client.run(deciding(null).withRequestId("a")))
                .hasMessageContainingAll("onApproval", "returned null");
        assertThat(client.listPending(
                        ListPendingRequest.newBuilder().setPageSize(1).build()))
                .hasSize(3);

        assertThat(client.run(deciding(Decision.allow()).withRequestId("a")).isOk())
                .isTrue();
        assertThat(refunds).hasSize(1);
    }

    @Test
    void questionCanBeAnsweredWithNoHandler() throws Exception {
        Client client = startDesk();
        AgentThread thread = client.spawn(PICK.withInteractive(true));
        String id = firstOf(thread, KindCase.QUESTION_ASKED).getQuestionAsked().getQuestionId();

        assertThat(client.answer(id, "Red.").getText()).isEqualTo("Red.");
        assertThat(refusal(() -> client.answer(id, "Blue.")).reason()).isEqualTo(Reason.QUESTION_SETTLED);
        assertThat(thread.result().output()).contains(new Text(GREETING));
    }

    private Task deciding(Decision decision) {
        return REFUND.withOnApproval(approval -> {
            shown.add(approval);
            return decision;
        });
    }
}
