package tenter;

import static java.util.Objects.requireNonNull;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Says how to reach a server. It is immutable, and what is not set comes from the environment variable that is named. A
 * {@link Client} or a {@link Worker} checks it, and reads its files, when it is made.
 */
public final class Connection {
    private static final String SERVER = "TENTER_SERVER";
    private static final String TOKEN = "TENTER_TOKEN";
    private static final String CA = "TENTER_CA";
    private static final String CLIENT_CERT = "TENTER_CLIENT_CERT";
    private static final String CLIENT_KEY = "TENTER_CLIENT_KEY";

    private final Map<String, String> environment;
    /** What the code has set, under the names of the variables that it overrides. */
    private final Map<String, String> overrides;

    private final TokenSource tokenSource;

    private Connection(Map<String, String> environment, Map<String, String> overrides, TokenSource tokenSource) {
        this.environment = environment;
        this.overrides = overrides;
        this.tokenSource = tokenSource;
    }

    /** Returns the connection that the environment describes: by default, to {@code http://127.0.0.1:50051}. */
    public static Connection fromEnvironment() {
        return from(System.getenv());
    }

    static Connection from(Map<String, String> environment) {
        return new Connection(environment, Map.of(), null);
    }

    /** Returns a connection to {@code http://HOST:PORT} or, for TLS, {@code https://HOST:PORT}, not TENTER_SERVER. */
    public static Connection to(String server) {
        return fromEnvironment().with(SERVER, server);
    }

    /** Sends this bearer token, with or without TLS, in place of TENTER_TOKEN or a token source. Empty means none. */
    public Connection withToken(String token) {
        return new Connection(environment, with(TOKEN, token).overrides, null);
    }

    /** Asks this source for the token of each request, in place of a fixed token. */
    public Connection withTokenSource(TokenSource source) {
        return new Connection(environment, overrides, requireNonNull(source, "source"));
    }

    /** Trusts the certificates in this PEM file, in place of TENTER_CA's or the JVM's. */
    public Connection withCa(Path certificates) {
        return with(CA, certificates.toString());
    }

    /** Uses these PEM files for mutual TLS, in place of TENTER_CLIENT_CERT and TENTER_CLIENT_KEY. */
    public Connection withClientCert(Path certificate, Path key) {
        return with(CLIENT_CERT, certificate.toString()).with(CLIENT_KEY, key.toString());
    }

    private Connection with(String variable, String value) {
        Map<String, String> changed = new HashMap<>(overrides);
        changed.put(variable, requireNonNull(value));
        return new Connection(environment, changed, tokenSource);
    }

    /** Checks the settings, so that a mistake in them is never retried. */
    Endpoint endpoint() {
        URI server = server();
        boolean isSecure = server.getScheme().equals("https");
        int defaultPort = isSecure ? 443 : 80;
        int port = server.getPort() == -1 ? defaultPort : server.getPort();
        Headers headers = tokenSource == null ? Headers.withToken(setting(TOKEN)) : Headers.withSource(tokenSource);
        return new Endpoint(server.getHost(), port, credentials(isSecure), headers);
    }

    private URI server() {
        String address = setting(SERVER);
        try {
            URI server =
                    new URI(address.isEmpty() && !overrides.containsKey(SERVER) ? "http://127.0.0.1:50051" : address);
            boolean isValid = ("http".equals(server.getScheme()) || "https".equals(server.getScheme()))
                    && server.getHost() != null
                    && server.getPort() <= 65_535
                    && server.getRawUserInfo() == null
                    && server.getRawQuery() == null
                    && List.of("", "/").contains(server.getRawPath());
            if (isValid) {
                return server;
            }
        } catch (URISyntaxException malformed) {
            throw badAddress();
        }
        throw badAddress();
    }

    /** Neither quotes the address nor has a cause that does, since it may hold a password. */
    private static IllegalArgumentException badAddress() {
        return new IllegalArgumentException("the server's address must be http://HOST:PORT or https://HOST:PORT");
    }

    private ChannelCredentials credentials(boolean isSecure) {
        if (isSecure) {
            return Tls.credentials(setting(CA), setting(CLIENT_CERT), setting(CLIENT_KEY));
        }
        // The environment's files are not meant for a plaintext server that the code names itself.
        Predicate<String> isSet = overrides.containsKey(SERVER)
                ? overrides::containsKey
                : name -> !setting(name).isEmpty();
        if (Stream.of(CA, CLIENT_CERT, CLIENT_KEY).anyMatch(isSet)) {
            throw new IllegalArgumentException("TLS files are set, so the server's address must start with https://");
        }
        return InsecureChannelCredentials.create();
    }

    private String setting(String variable) {
        return overrides.getOrDefault(variable, environment.getOrDefault(variable, ""));
    }
}
