package tenter;

import java.io.IOException;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;

/** Starts the support desk, with the worker that makes its refunds. */
abstract class DeskTest extends ServerTest {
    static final String GREETING = "Grüße from the helper.";
    static final Task REFUND = Task.of("Refund").withProfile("billing");

    record Refund(int amount, Optional<String> approver) {}

    final List<Refund> refunds = new CopyOnWriteArrayList<>();

    Client startDesk(String... flags) throws IOException {
        Server server = serve(SUPPORT, flags);
        start(Worker.builder("pool").connection(server.connection()).offer(this));
        return connect(server);
    }

    @WorkerFunction
    String shout(Call call) {
        return call.goal().toUpperCase(Locale.ROOT);
    }

    @WorkerTool(description = "Refunds.")
    String refund(int amount, Optional<String> note, Call call) {
        refunds.add(new Refund(amount, call.approver()));
        return "Refunded.";
    }

    static String textOf(Reply reply) {
        return String.join("", reply.text());
    }
}
