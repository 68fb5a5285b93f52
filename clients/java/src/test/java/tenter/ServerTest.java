package tenter;

import static tenter.Support.readAll;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.io.TempDir;
import tenter.proto.Event;
import tenter.proto.ListRunsRequest;

/** Starts servers, clients and workers that last as long as one test. */
abstract class ServerTest {
    static final String SCENARIO = "../scenario";
    static final String SUPPORT = "../test-configs/support";
    static final String WORKERS = "../test-configs/workers";

    static final Task WORK = Task.of("Work");
    static final Task STALLED = Task.of("Wait").withProfile("stalled");
    static final Steering GO_ON = Steering.of("Go on.").withInterrupt(true);
    static final ListRunsRequest ALL_RUNS = ListRunsRequest.getDefaultInstance();

    @TempDir
    Path folder;

    private final Deque<AutoCloseable> started = new ArrayDeque<>();

    @AfterEach
    void stopAll() throws Exception {
        while (!started.isEmpty()) {
            started.pop().close();
        }
    }

    <T extends AutoCloseable> T keep(T resource) {
        started.push(resource);
        return resource;
    }

    Server serve(String config, String... flags) throws IOException {
        return serveAt("127.0.0.1:0", config, flags);
    }

    Server serveAt(String address, String config, String... flags) throws IOException {
        return keep(new Server(Files.createTempDirectory(folder, "server"), address, config, flags));
    }

    Client connect(Server server) {
        return connect(server.connection());
    }

    Client connect(Connection connection) {
        return keep(new Client(connection));
    }

    Client connectWithoutPatience(Connection connection) {
        return keep(new Client(connection, Duration.ZERO));
    }

    Proxy proxy(Server server) throws IOException {
        return keep(new Proxy("127.0.0.1", server.port()));
    }

    Member start(Worker.Builder worker) {
        return keep(new Member(worker));
    }

    Member startJob(Server server, Handler job) {
        return start(Member.offering(server.connection(), job));
    }

    static String lastPrompt(Client client, String runId) {
        long seq = readAll(client.watch(runId)).stream()
                .filter(Event::hasLlmCall)
                .mapToLong(Event::getSeq)
                .max()
                .orElseThrow();
        return client.getPrompt(runId, seq).document();
    }
}
