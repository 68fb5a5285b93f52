package tenter;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import com.google.rpc.ErrorInfo;
import com.google.rpc.RetryInfo;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/** The server refused a call, or could not be reached. A run that fails is a {@link Result}, and no exception. */
public final class TenterException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    private final Status.Code code;
    private final ErrorInfo info;
    private final Duration retryAfter;

    TenterException(Status.Code code, String message, Throwable cause) {
        this(code, message, ErrorInfo.getDefaultInstance(), null, cause);
    }

    private TenterException(Status.Code code, String message, ErrorInfo info, Duration retryAfter, Throwable cause) {
        super((info.getReason().isEmpty() ? code.name() : info.getReason()) + ": " + message, cause);
        this.code = code;
        this.info = info;
        this.retryAfter = retryAfter;
    }

    /** Returns the gRPC status. */
    public Status.Code code() {
        return code;
    }

    /** Returns why the server refused, or {@link Reason#NONE} if the error is not the server's. */
    public Reason reason() {
        return Reason.named(info.getReason());
    }

    /** Returns the reason as the server wrote it, also one that this client does not know. It is empty for none. */
    public String reasonName() {
        return info.getReason();
    }

    /** Returns the field of the request that is at fault, such as {@code assignment.goal}. */
    public Optional<String> field() {
        return Optional.ofNullable(metadata().get("field"));
    }

    /**
     * Returns the ErrorInfo's metadata. A quota's has {@code per}, {@code value}, {@code limit} and any {@code window}.
     */
    public Map<String, String> metadata() {
        return info.getMetadataMap();
    }

    /** Returns when to try again, if the server says so. For a quota, that may be weeks. */
    public Optional<Duration> retryAfter() {
        return Optional.ofNullable(retryAfter);
    }

    /** Tells whether the same request may well succeed once the server is back. */
    boolean isTransient() {
        return switch (code) {
            case UNAVAILABLE -> true;
            // Without a reason, this is a reset stream, or a proxy that lost the server or tired of the call.
            case CANCELLED, DEADLINE_EXCEEDED, INTERNAL, UNKNOWN -> reason() == Reason.NONE;
            default -> false;
        };
    }

    /** Stands for a stream that should have brought more. A proxy that shuts down may close one OK. */
    static TenterException unfinished() {
        return new TenterException(Status.Code.UNAVAILABLE, "the stream closed before its last message", null);
    }

    static TenterException from(Throwable failure) {
        Status status = Status.fromThrowable(failure);
        ErrorInfo info = detail(failure, ErrorInfo.class)
                .filter(found -> found.getDomain().equals("tenter"))
                .orElse(ErrorInfo.getDefaultInstance());
        Duration retryAfter = detail(failure, RetryInfo.class)
                .map(RetryInfo::getRetryDelay)
                .map(delay -> Duration.ofSeconds(delay.getSeconds(), delay.getNanos()))
                .orElse(null);
        return new TenterException(status.getCode(), describe(status), info, retryAfter, failure);
    }

    /** Adds the first cause, since gRPC's own words for a failed connection are only "io exception". */
    private static String describe(Status status) {
        String description = Objects.requireNonNullElse(status.getDescription(), "no description");
        return Causes.of(status.getCause())
                .reduce((outer, inner) -> inner)
                .map(first -> description + ": " + first)
                .orElse(description);
    }

    private static <T extends Message> Optional<T> detail(Throwable failure, Class<T> type) {
        try {
            com.google.rpc.Status status = StatusProto.fromThrowable(failure);
            for (Any detail : status == null ? List.<Any>of() : status.getDetailsList()) {
                if (detail.is(type)) {
                    return Optional.of(detail.unpack(type));
                }
            }
            return Optional.empty();
        } catch (InvalidProtocolBufferException | IllegalArgumentException garbled) {
            // The code and the message are still worth having.
            return Optional.empty();
        }
    }
}
