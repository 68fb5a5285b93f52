package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static tenter.Support.refusal;

import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.assertj.core.util.Throwables;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ConnectionTest extends ServerTest {
    private static final String CERTIFICATES = """
            ec="-newkey ec -pkeyopt ec_paramgen_curve:P-256"
            openssl req -x509 $ec -nodes -subj /CN=ca -keyout ca.key -out ca.pem
            issue() {
              openssl req -new $2 -nodes -subj /CN=$1 -keyout $1.key |
                openssl x509 -req -CA ca.pem -CAkey ca.key -CAcreateserial -extfile <(echo "$3") -out $1.pem
            }
            issue server "$ec" subjectAltName=DNS:tenter.test,IP:127.0.0.1
            issue ec "$ec" extendedKeyUsage=clientAuth
            issue rsa "-newkey rsa:2048" extendedKeyUsage=clientAuth
            """;

    @Test
    void mutualTlsIsSetInTheCodeOrTheEnvironment() throws Exception {
        Server server = serveTls(WORKERS);
        String url = "https://127.0.0.1:" + server.port();
        // The certificate does not cover this address, so a worker gets in only by the host's name.
        int port = keep(new Proxy("127.0.0.2", server.port())).port();
        Worker.Lookup lookup = host -> List.of(InetAddress.getByName("127.0.0.2"));
        start(Member.offering(secure("https://tenter.test:" + port), call -> "Done.")
                .lookup(lookup));
        Member misled = start(Member.offering(secure("https://other.test:" + port), call -> null)
                .lookup(lookup));
        misled.log().await("not attached");
        assertThat(misled.log().toString()).contains("other.test");

        Connection environment = Connection.from(Map.of(
                "TENTER_SERVER",
                url,
                "TENTER_CA",
                file("ca.pem"),
                "TENTER_CLIENT_CERT",
                file("ec.pem"),
                "TENTER_CLIENT_KEY",
                file("ec.key")));
        assertThat(connect(environment).run(WORK).outputAs(String.class)).isEqualTo("Done.");
        Connection anonymous = Connection.to(url).withCa(folder.resolve("ca.pem"));
        Connection untrusting = Connection.to(url).withClientCert(folder.resolve("ec.pem"), folder.resolve("ec.key"));
        assertThat(refusal(connectWithoutPatience(anonymous)::getCaller).reason())
                .isEqualTo(Reason.NONE);
        assertThat(refusal(connectWithoutPatience(untrusting)::getCaller)).hasMessageContaining("certification path");
    }

    @ParameterizedTest
    @ValueSource(strings = {"ec", "rsa"})
    void keyMayBeInTheTraditionalFormAndFilesMayStartWithAByteOrderMark(String kind) throws Exception {
        Server server = serveTls(SCENARIO);
        String key = Shell.run(folder, Map.of(), "openssl pkey -traditional -in " + kind + ".key");
        assertThat(key).startsWith("-----BEGIN " + kind.toUpperCase(Locale.ROOT) + " PRIVATE KEY");
        Connection connection = Connection.to("https://127.0.0.1:" + server.port())
                .withCa(marked(Files.readString(folder.resolve("ca.pem"))))
                .withClientCert(marked(Files.readString(folder.resolve(kind + ".pem"))), marked(key));

        assertThat(connect(connection).run(WORK).isOk()).isTrue();
    }

    @Test
    void badSettingsAreRefusedAtOnceAndShowNoSecret() throws Exception {
        Shell.run(folder, Map.of(), CERTIFICATES);
        Connection plain = Connection.to("http://127.0.0.1:1");
        Connection tls = Connection.to("https://127.0.0.1:1");
        Map<Connection, String> complaints = Map.of(
                Connection.to("localhost:1"), "must be http",
                Connection.to("https://me:hunter2@127.0.0.1:1"), "must be http",
                Connection.to("https://me:hunter2 @127.0.0.1:1"), "must be http",
                plain.withToken("a\nhunter2"), "printable",
                plain.withCa(folder.resolve("ca.pem")), "must start with https://",
                tls.withCa(folder.resolve("ca.key")), "ca.key holds no PEM certificate",
                tls.withCa(folder.resolve("none.pem")), "none.pem",
                tls.withClientCert(folder.resolve("ec.pem"), folder.resolve("ec.pem")),
                        "no unencrypted PEM private key",
                tls.withClientCert(folder.resolve("ec.pem"), folder.resolve("rsa.key")), "no valid EC key",
                Connection.from(Map.of("TENTER_SERVER", "https://127.0.0.1:1", "TENTER_CLIENT_KEY", "ec.key")),
                        "together");

        complaints.forEach((connection, complaint) -> {
            Throwable thrown = catchThrowable(() -> connect(connection));
            assertThat(thrown).isInstanceOf(IllegalArgumentException.class).hasMessageContaining(complaint);
            assertThat(Throwables.getStackTrace(thrown)).doesNotContain("hunter2");
        });
    }

    private Server serveTls(String config) throws Exception {
        Shell.run(folder, Map.of(), CERTIFICATES);
        return serve(
                config,
                "--tls-cert",
                file("server.pem"),
                "--tls-key",
                file("server.key"),
                "--tls-client-ca",
                file("ca.pem"));
    }

    private Connection secure(String url) {
        return Connection.to(url)
                .withCa(folder.resolve("ca.pem"))
                .withClientCert(folder.resolve("ec.pem"), folder.resolve("ec.key"));
    }

    private Path marked(String text) throws IOException {
        return Files.writeString(Files.createTempFile(folder, "marked", null), "\ufeff" + text);
    }

    private String file(String name) {
        return folder.resolve(name).toString();
    }
}
