package tenter;

import java.util.List;
import tenter.proto.HistoryMessage;
import tenter.proto.ModelCall;

/** A worker's question for a model. It is immutable, so each {@code with} method returns a copy. */
public final class Prompt {
    private final ModelCall request;

    private Prompt(ModelCall.Builder request) {
        this.request = request.build();
    }

    /** Returns a prompt that is one message of the user. */
    public static Prompt of(String text) {
        return of(List.of(Messages.userSays(text)));
    }

    /** Returns a prompt of several turns, which {@link Messages} helps to write. */
    public static Prompt of(List<HistoryMessage> messages) {
        return new Prompt(ModelCall.newBuilder().addAllMessages(messages));
    }

    /** Sets the instructions. */
    public Prompt withSystem(String system) {
        return new Prompt(request.toBuilder().setSystem(system));
    }

    /** Asks the model with this alias or name, and not the thread's. */
    public Prompt withModel(String model) {
        return new Prompt(request.toBuilder().setModel(model));
    }

    /** Sets the temperature. */
    public Prompt withTemperature(double temperature) {
        return new Prompt(request.toBuilder().setTemperature(temperature));
    }

    /** Asks for a JSON object. */
    public Prompt withJson(boolean json) {
        return new Prompt(request.toBuilder().setJson(json));
    }

    ModelCall toRequest(Call call, String key) {
        return request.toBuilder()
                .setCallId(call.id())
                .setAttempt(call.attempt())
                .setKey(key)
                .build();
    }
}
