package tenter;

import java.util.Arrays;

/** Why the server refused a call. The comments in the protos say which call gives which. More may be added. */
public enum Reason {
    /** The error is the connection's or the token source's, and not the server's. */
    NONE,
    /** The server is newer than this client. {@link TenterException#reasonName} has what it said. */
    UNRECOGNIZED,
    AMBIGUOUS_ROOT,
    APPROVAL_NOT_FOUND,
    APPROVAL_SETTLED,
    ARGUMENTS_NOT_EDITABLE,
    BAD_TOKEN,
    BUDGET_EXCEEDED,
    CALL_NOT_FOUND,
    CHECKS_CANNOT_RUN,
    CONVERSATION_BUSY,
    CONVERSATION_FULL,
    CONVERSATION_NOT_FOUND,
    CURSOR_AHEAD,
    FIELD_TOO_LARGE,
    FILES_ELSEWHERE,
    FILES_NOT_RECORDED,
    INBOX_FULL,
    INVALID_FIELD,
    ISSUER_UNAVAILABLE,
    NO_CHANGE,
    NOT_A_SUB_AGENT,
    NOT_A_TABLE,
    NOT_ACCEPTABLE,
    NOT_PERMITTED,
    NOT_REVERTIBLE,
    PARENT_NOT_DELEGATING,
    PROFILE_NOT_FOUND,
    PROMPT_NOT_RECORDED,
    QUESTION_NOT_FOUND,
    QUESTION_SETTLED,
    QUOTA_EXCEEDED,
    REQUEST_BUFFERS_FULL,
    REQUEST_ID_REUSED,
    REQUEST_TOO_LARGE,
    REVIEWER_NOT_STEERABLE,
    RUN_IS_CONTINUED,
    RUN_NOT_ENDED,
    RUN_NOT_FOUND,
    RUN_OWNED_ELSEWHERE,
    RUN_PARKED,
    SEQ_PAST_END,
    SHUTTING_DOWN,
    SOURCE_NOT_USABLE,
    STORE_DAMAGED,
    STORE_UNAVAILABLE,
    STREAM_BUFFERS_FULL,
    STREAM_STALLED,
    THREAD_ENDED,
    THREAD_NOT_FOUND,
    TOKEN_EXPIRED,
    TOO_MANY_RUNS,
    TOO_MANY_WATCHERS,
    UNKNOWN_WORKER,
    UNKNOWN_WORKSPACE,
    VALUE_NOT_FOUND,
    WORKER_MISMATCH;

    static Reason named(String name) {
        if (name.isEmpty()) {
            return NONE;
        }
        return Arrays.stream(values())
                .filter(reason -> reason.name().equals(name))
                .findAny()
                .orElse(UNRECOGNIZED);
    }
}
