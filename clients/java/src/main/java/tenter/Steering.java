package tenter;

import java.util.UUID;
import tenter.proto.SteerRequest;

/** A message for a running thread. It is immutable, so each {@code with} method returns a copy. */
public final class Steering {
    private final SteerRequest request;

    private Steering(SteerRequest.Builder request) {
        this.request = request.build();
    }

    /** Returns a message for the thread's next model request. */
    public static Steering of(String message) {
        return new Steering(SteerRequest.newBuilder().setMessage(message));
    }

    /** Abandons the answer that the model is writing, and asks again. */
    public Steering withInterrupt(boolean interrupt) {
        return new Steering(request.toBuilder().setInterrupt(interrupt));
    }

    /** Makes the steer safe to repeat from another process. By default each use has a random id. */
    public Steering withRequestId(String requestId) {
        return new Steering(request.toBuilder().setRequestId(requestId));
    }

    SteerRequest toRequest(String threadId) {
        String requestId = request.getRequestId().isEmpty() ? UUID.randomUUID().toString() : request.getRequestId();
        return request.toBuilder().setThreadId(threadId).setRequestId(requestId).build();
    }
}
