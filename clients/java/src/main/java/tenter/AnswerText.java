package tenter;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.util.List;
import java.util.Optional;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import tenter.proto.Delta;
import tenter.proto.Event;

/**
 * Picks the text that is meant for the user out of a run's updates. Its methods return the text that the user has not
 * had yet, which may be none.
 */
final class AnswerText {
    private static final Pattern SENTENCE_END = Pattern.compile("[.!?]\\s|[\\n。！？]");
    private static final List<String> REASONING_TAGS = List.of("think", "thinking", "reasoning");

    /** The user-facing model call that has no result yet, or 0. */
    private long call;

    private int attempt;
    /** That attempt's text up to the first gap. It is in UTF-8, as the offsets of deltas are. */
    private final ByteArrayOutputStream heard = new ByteArrayOutputStream();

    /** What the user has of the passage that is being written. It outlasts a failed call, which may be made again. */
    private String given = "";
    /** The last passage that was finished. */
    private String finished = "";
    /** The thread that finished it, until that goes on to call a tool or a model. */
    private String answerer = "";

    private boolean hasGiven;

    void note(Event event) {
        if (event.getLlmCall().getUserFacing()) {
            call = event.getSeq();
            attempt = 0;
            answerer = "";
            heard.reset();
        } else if (event.hasToolCall()
                && !event.getToolCall().getName().equals("check")
                && event.getThreadId().equals(answerer)) {
            answerer = "";
        }
    }

    boolean follows(long seq) {
        return call != 0 && seq == call;
    }

    /** Takes a delta that {@link FreshDeltas} has trimmed. */
    String delta(Delta delta) {
        if (!follows(delta.getCall()) || delta.getAttempt() < attempt) {
            return "";
        }
        if (delta.getAttempt() > attempt) {
            attempt = delta.getAttempt();
            heard.reset();
        }
        // Only the result can fill a gap.
        if (delta.getOffset() != heard.size()) {
            return "";
        }
        heard.writeBytes(delta.getText().getBytes(UTF_8));
        return advance(afterReasoning(heard.toString(UTF_8)));
    }

    /** Takes the whole text of the open call, which was answered. */
    String result(String threadId, String whole) {
        String text = afterReasoning(whole);
        String fresh = advance(text);
        call = 0;
        given = "";
        if (!text.isEmpty()) {
            finished = text;
            answerer = threadId;
        }
        return fresh;
    }

    /** Takes the root's output. */
    String end(Optional<Value> output) {
        // The server rewrites a JSON answer, so it cannot be told by its text.
        if (output.orElse(null) instanceof Json && !answerer.isEmpty()) {
            return "";
        }
        String text = Values.textOf(output);
        if (given.isEmpty()) {
            if (finished.strip().endsWith(text.strip())) {
                return "";
            }
            if (text.startsWith(finished)) {
                given = finished;
            }
        }
        return advance(text);
    }

    private String advance(String text) {
        String before = given;
        if (before.startsWith(text)) {
            return "";
        }
        String opening = hasGiven ? "\n\n" : "";
        given = text;
        hasGiven = true;
        if (!before.isEmpty() && text.startsWith(before)) {
            return text.substring(before.length());
        }
        // Text cannot be taken back, so a second try that says something else goes on in a paragraph of its own.
        return opening + text.substring(sharedSentences(before, text));
    }

    /** Drops the reasoning that some models put in tags before they answer, as the server does in an output. */
    private static String afterReasoning(String written) {
        String text = written.stripLeading();
        for (String tag : REASONING_TAGS) {
            String opening = "<" + tag + ">";
            String closing = "</" + tag + ">";
            if (opening.startsWith(text) || text.startsWith(opening)) {
                int end = text.indexOf(closing);
                return end < 0 ? "" : text.substring(end + closing.length()).stripLeading();
            }
        }
        return text;
    }

    /** Returns the length of the whole sentences that both texts begin with. */
    private static int sharedSentences(String first, String second) {
        int shared = 0;
        while (shared < Math.min(first.length(), second.length()) && first.charAt(shared) == second.charAt(shared)) {
            shared++;
        }
        return SENTENCE_END
                .matcher(first)
                .region(0, shared)
                .results()
                .mapToInt(MatchResult::end)
                .max()
                .orElse(0);
    }
}
