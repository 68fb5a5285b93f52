package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static tenter.Support.inBackground;

import java.util.concurrent.Future;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import tenter.proto.Delta;
import tenter.proto.Update;

/** Reads a reply while the test writes its model's answer, and breaks things in between. */
class LiveReplyTest extends ServerTest {
    private final Transcript read = new Transcript();
    private Model model;
    private Server server;
    private Proxy proxy;
    private Reply reply;
    private Future<String> whole;
    private Model.Answer answer;

    @BeforeEach
    void beginToRead() throws Exception {
        model = keep(new Model());
        server = serve("../test-configs/live", "--llm-url", model.url());
        proxy = proxy(server);
        reply = connect(proxy.connection()).conversation("c1").send("Go");
        whole = inBackground(() -> {
            reply.text().forEach(read::append);
            return read.toString();
        });
        answer = model.next();
    }

    @Test
    void textThatALostConnectionDroppedComesOnce() throws Exception {
        sayAndAwait("Één 🙂. ");
        sayAndAwait("Twéé. ");
        proxy.deafen();
        answer.say("Lost. ");
        proxy.awaitDropped("Lost. ");
        proxy.cut();
        read.await("Lost. ");
        // It is so long that its event holds only a reference.
        String rest = "After the gap. ".repeat(20_000) + "End.";
        answer.finishWith(rest);

        assertThat(whole.get()).isEqualTo("Één 🙂. Twéé. Lost. " + rest);
    }

    @Test
    void deltasBeginWithTheTextSoFarAndRepeatNoneOfIt() throws Exception {
        sayAndAwait("Één. ");
        AgentThread late = connect(proxy.connection())
                .watch(reply.runId(), WatchOptions.defaults().withDeltas(true));
        assertThat(nextDelta(late)).returns(0L, Delta::getOffset).returns("Één. ", Delta::getText);

        proxy.cut();
        sayAndAwait("Twéé.");
        assertThat(nextDelta(late)).returns(7L, Delta::getOffset).returns("Twéé.", Delta::getText);
    }

    @Test
    void secondAttemptThatSaysTheSameGoesOnWhereTheFirstStopped() throws Exception {
        sayAndAwait("One. Tw");
        answer.cutOff();
        Model.Answer again = model.next();
        again.say("One. ");
        again.say("Two. ");
        read.await("One. Two. ");
        again.finishWith("Three.");

        assertThat(whole.get()).isEqualTo("One. Two. Three.");
    }

    @Test
    void secondAttemptThatDiffersGoesOnFromThatSentence() throws Exception {
        sayAndAwait("Hello. It is red");
        answer.cutOff();
        model.next().finishWith("Hello. It is blue.");

        assertThat(whole.get()).isEqualTo("Hello. It is red\n\nIt is blue.");
    }

    @Test
    void callThatARestartCutOffIsNotHeardTwice() throws Exception {
        sayAndAwait("One. Tw");
        server.crash();
        model.next().finishWith("One. Two.");

        assertThat(whole.get()).isEqualTo("One. Two.");
    }

    private static Delta nextDelta(AgentThread thread) {
        for (Update update : thread.updates()) {
            if (update.hasDelta()) {
                return update.getDelta();
            }
        }
        throw new AssertionError("no delta came");
    }

    private void sayAndAwait(String text) throws Exception {
        answer.say(text);
        read.await(text);
    }
}
