package tenter;

import tenter.proto.HistoryMessage;
import tenter.proto.Role;

/** Makes the turns of a {@linkplain Task#withHistory history} or a {@link Prompt}. */
public final class Messages {
    private Messages() {}

    /** Returns a turn of the user. */
    public static HistoryMessage userSays(String text) {
        return HistoryMessage.newBuilder().setRole(Role.ROLE_USER).setText(text).build();
    }

    /** Returns a turn of the assistant. */
    public static HistoryMessage assistantSays(String text) {
        return HistoryMessage.newBuilder()
                .setRole(Role.ROLE_ASSISTANT)
                .setText(text)
                .build();
    }
}
