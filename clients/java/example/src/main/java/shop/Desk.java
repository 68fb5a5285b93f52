package shop;

import java.util.List;
import java.util.UUID;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import tenter.Approval;
import tenter.Client;
import tenter.Conversation;
import tenter.Decision;
import tenter.Reply;
import tenter.Worker;

/** Gives a support desk its tools, and talks to it as a customer. */
public final class Desk {
    private static final int MOST_DOLLARS = 100;

    private Desk() {}

    /** Needs a server on the example's config. */
    public static void main(String[] args) throws Exception {
        ExecutorService background = Executors.newSingleThreadExecutor();
        try (Worker worker = Worker.builder("shop").offer(new Orders()).build();
                Client client = new Client()) {
            Future<?> serving = background.submit(() -> {
                worker.run();
                return null;
            });
            talk(client.conversation(UUID.randomUUID().toString(), task -> task.withOnApproval(Desk::decide)));
            worker.drain();
            serving.get();
        } finally {
            background.shutdown();
        }
    }

    private static void talk(Conversation chat) {
        for (String message : List.of("Order 1002 came broken.", "Please refund it.")) {
            System.out.println("> " + message);
            try (Reply reply = chat.send(message)) {
                reply.text().forEach(System.out::print);
                System.out.println();
                reply.result().error().ifPresent(error -> System.err.println(error.getMessage()));
            }
        }
    }

    private static Decision decide(Approval approval) {
        Orders.Refund refund = approval.arguments().as(Orders.Refund.class);
        return refund.dollars() <= MOST_DOLLARS
                ? Decision.allow().withApprover("the desk")
                : Decision.deny().withReason("A manager must make a refund of that size.");
    }
}
