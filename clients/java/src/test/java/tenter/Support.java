package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.function.BooleanSupplier;
import java.util.stream.LongStream;
import java.util.stream.StreamSupport;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import tenter.proto.Event;
import tenter.proto.Event.KindCase;
import tenter.proto.Update;

/** Helpers that several tests share. */
final class Support {
    private Support() {}

    /** Repeats a question to the server, for a state of which it sends no event. */
    static void until(BooleanSupplier isSo) throws InterruptedException {
        while (!isSo.getAsBoolean()) {
            if (Thread.interrupted()) {
                throw new InterruptedException();
            }
        }
    }

    static <T> Future<T> inBackground(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        Thread thread = new Thread(task);
        thread.setDaemon(true);
        thread.start();
        return task;
    }

    /** Reads events up to and with the next of this kind. */
    static List<Event> readTo(AgentThread thread, KindCase kind) {
        List<Event> events = new ArrayList<>();
        for (Update update : thread.updates()) {
            if (update.hasEvent()) {
                events.add(update.getEvent());
            }
            if (update.getEvent().getKindCase() == kind) {
                return events;
            }
        }
        throw new AssertionError("no " + kind + " came among " + events);
    }

    static Event firstOf(AgentThread thread, KindCase kind) {
        List<Event> events = readTo(thread, kind);
        return events.get(events.size() - 1);
    }

    static List<Event> readAll(AgentThread thread) {
        return StreamSupport.stream(thread.updates().spliterator(), false)
                .filter(Update::hasEvent)
                .map(Update::getEvent)
                .toList();
    }

    static long count(List<Event> events, KindCase kind) {
        return events.stream().filter(event -> event.getKindCase() == kind).count();
    }

    /** Asserts that the events are a run's whole log: from 1 to its end, with no gap or repeat. */
    static void assertWhole(List<Event> events) {
        assertThat(events)
                .extracting(Event::getSeq)
                .isEqualTo(LongStream.rangeClosed(1, events.size()).boxed().toList());
        assertThat(events.get(events.size() - 1).hasEnded()).isTrue();
    }

    static TenterException refusal(ThrowingCallable call) {
        Throwable thrown = catchThrowable(call);
        Throwable cause = thrown instanceof ExecutionException ? thrown.getCause() : thrown;
        assertThat(cause).isInstanceOf(TenterException.class);
        return (TenterException) cause;
    }
}
