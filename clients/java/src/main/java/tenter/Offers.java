package tenter;

import static java.util.Objects.requireNonNull;

import java.util.Map;
import java.util.TreeMap;
import tenter.proto.Announcement;
import tenter.proto.FunctionOffer;
import tenter.proto.ToolOffer;

/** What a worker announces, and the code behind each name. */
final class Offers {
    private record Offer<T>(T message, Handler handler) {}

    // They are sorted, so that all the members of a pool announce the same.
    private final Map<String, Offer<FunctionOffer>> functions = new TreeMap<>();
    private final Map<String, Offer<ToolOffer>> tools = new TreeMap<>();

    void add(FunctionOffer function, Handler handler) {
        add(functions, "function", function.getName(), new Offer<>(function, handler));
    }

    void add(ToolOffer tool, Handler handler) {
        ToolOffer whole = tool.getParameters().isEmpty()
                ? tool.toBuilder().setParameters("{\"type\":\"object\"}").build()
                : tool;
        add(tools, "tool", tool.getName(), new Offer<>(whole, handler));
    }

    private static <T> void add(Map<String, Offer<T>> offers, String kind, String name, Offer<T> offer) {
        requireNonNull(offer.handler(), "handler");
        if (offers.putIfAbsent(name, offer) != null) {
            throw new IllegalArgumentException("the " + kind + " `" + name + "` is offered twice");
        }
    }

    boolean isEmpty() {
        return functions.isEmpty() && tools.isEmpty();
    }

    Offers copy() {
        Offers copy = new Offers();
        copy.functions.putAll(functions);
        copy.tools.putAll(tools);
        return copy;
    }

    Announcement.Builder announcement() {
        return Announcement.newBuilder()
                .addAllFunctions(functions.values().stream().map(Offer::message).toList())
                .addAllTools(tools.values().stream().map(Offer::message).toList());
    }

    /** For work that the worker does not offer, returns a handler that says so. */
    Handler handlerOf(tenter.proto.Call request) {
        Offer<?> offer = switch (request.getWorkCase()) {
            case FUNCTION -> functions.get(request.getName());
            case TOOL -> tools.get(request.getName());
            default -> null;
        };
        if (offer != null) {
            return offer.handler();
        }
        return call -> {
            throw new UnsupportedOperationException("this worker does not offer `" + request.getName() + "`");
        };
    }
}
