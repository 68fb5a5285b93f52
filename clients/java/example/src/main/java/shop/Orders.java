package shop;

import com.fasterxml.jackson.annotation.JsonPropertyDescription;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import tenter.Call;
import tenter.Failure;
import tenter.WorkerTool;

/** The tools that the desk's model is given. */
final class Orders {
    record Order(String item, int dollars) {}

    record Refund(
            int order,

            @JsonPropertyDescription("At most the order's price.")
            int dollars) {}

    private final Map<Integer, Order> orders = Map.of(1002, new Order("teapot", 40));
    private final Set<Integer> refunded = ConcurrentHashMap.newKeySet();

    @WorkerTool(name = "look_up_order", description = "Gives an order's item and price.", idempotent = true)
    Order lookUp(int order) {
        if (!orders.containsKey(order)) {
            throw new Failure("data", "no_such_order", "there is no order " + order);
        }
        return orders.get(order);
    }

    @WorkerTool(description = "Refunds an order, once.")
    String refund(Refund refund, Call call) {
        if (refund.dollars() < 1 || refund.dollars() > lookUp(refund.order()).dollars()) {
            throw new Failure("data", "bad_amount", "a refund is from 1 dollar to the order's price");
        }
        // A regenerated answer may ask for the same refund again.
        if (!refunded.add(refund.order())) {
            return "It was refunded before.";
        }
        System.out.printf(
                "[refunded %d dollars, approved by %s]%n",
                refund.dollars(), call.approver().orElse("nobody"));
        return "Refunded.";
    }
}
