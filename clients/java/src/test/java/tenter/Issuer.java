package tenter;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.Signature;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Map;

/** An OpenID issuer on the loopback address. */
final class Issuer implements AutoCloseable {
    static final Duration BRIEF = Duration.ofMillis(500);
    static final Duration LASTING = Duration.ofHours(1);
    static final Duration EXPIRED = Duration.ofHours(-1);

    private static final int KEY_BYTES = 32;

    private final KeyPair keys = KeyPairGenerator.getInstance("Ed25519").generateKeyPair();
    private final HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);

    Issuer() throws IOException, GeneralSecurityException {
        byte[] encoded = keys.getPublic().getEncoded();
        String key = base64(Arrays.copyOfRange(encoded, encoded.length - KEY_BYTES, encoded.length));
        answer("/keys", Map.of("keys", List.of(Map.of("kty", "OKP", "crv", "Ed25519", "kid", "one", "x", key))));
        answer("/", Map.of("issuer", url(), "jwks_uri", url() + "/keys"));
        server.start();
    }

    String url() {
        return "http://127.0.0.1:" + server.getAddress().getPort();
    }

    String token(Duration life) throws GeneralSecurityException {
        long expiry = Instant.now().plus(life).getEpochSecond() + 1;
        String signed = base64(json(Map.of("alg", "EdDSA", "typ", "JWT", "kid", "one"))) + "."
                + base64(json(Map.of("iss", url(), "aud", "tenter", "sub", "eve", "exp", expiry)));
        Signature signature = Signature.getInstance("Ed25519");
        signature.initSign(keys.getPrivate());
        signature.update(signed.getBytes(UTF_8));
        return signed + "." + base64(signature.sign());
    }

    @Override
    public void close() {
        server.stop(0);
    }

    private void answer(String path, Object document) {
        server.createContext(path, exchange -> {
            try (exchange) {
                exchange.getResponseHeaders().set("Content-Type", "application/json");
                exchange.sendResponseHeaders(200, 0);
                exchange.getResponseBody().write(json(document));
            }
        });
    }

    private static byte[] json(Object document) {
        return JsonCodec.write(document).getBytes(UTF_8);
    }

    private static String base64(byte[] bytes) {
        return Base64.getUrlEncoder().withoutPadding().encodeToString(bytes);
    }
}
