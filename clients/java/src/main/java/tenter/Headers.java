package tenter;

import static java.util.Objects.requireNonNull;

import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.stub.AbstractStub;
import io.grpc.stub.MetadataUtils;
import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;

/** Adds the token and the caller's trace context to a request. */
final class Headers {
    private final TokenSource source;
    private final boolean canRenewToken;

    private Headers(TokenSource source, boolean canRenewToken) {
        this.source = source;
        this.canRenewToken = canRenewToken;
    }

    static Headers withToken(String token) {
        String checked = checked(token);
        return new Headers(() -> checked, false);
    }

    static Headers withSource(TokenSource source) {
        return new Headers(source, true);
    }

    boolean canRenewToken() {
        return canRenewToken;
    }

    /** Returns a stub for one request. The source is asked on the caller's thread, where it may block or throw. */
    <S extends AbstractStub<S>> S addTo(S stub) {
        Metadata headers = new Metadata();
        String token = token();
        if (!token.isEmpty()) {
            headers.put(key("authorization"), "Bearer " + token);
        }
        // The server reads only W3C Trace Context, so the global propagator is not used.
        W3CTraceContextPropagator.getInstance()
                .inject(Context.current(), headers, (carrier, name, value) -> carrier.put(key(name), value));
        return stub.withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers));
    }

    private String token() {
        try {
            return checked(requireNonNull(source.token(), "it returned null"));
        } catch (InterruptedException interrupted) {
            throw Scope.interrupted();
        } catch (Exception failure) {
            throw new TenterException(Status.Code.UNAUTHENTICATED, "the token source failed: " + failure, failure);
        }
    }

    /** gRPC would take a token with a line break in it, and log that it left the header out. */
    private static String checked(String token) {
        String stripped = token.strip();
        if (stripped.chars().anyMatch(c -> c < ' ' || c > '~')) {
            throw new IllegalArgumentException("the token must be printable ASCII");
        }
        return stripped;
    }

    private static Metadata.Key<String> key(String name) {
        return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
    }
}
