package tenter;

import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** A real server. */
final class Server implements AutoCloseable {
    static final String BIN = System.getenv()
            .getOrDefault(
                    "TENTER_BIN",
                    Path.of("../../target/debug/tenter").toAbsolutePath().toString());

    private static final String LISTENING = "listening on ";

    private final List<String> command = new ArrayList<>();
    private final Path log;
    private String address;
    private Process process;

    Server(Path folder, String address, String config, String... flags) throws IOException {
        command.addAll(
                List.of(BIN, "serve", config, "--data", folder.resolve("data").toString()));
        command.addAll(List.of(flags));
        this.log = folder.resolve("log");
        this.address = address;
        listen();
    }

    int port() {
        return URI.create(url()).getPort();
    }

    String url() {
        return "http://" + address;
    }

    Connection connection() {
        return Connection.to(url());
    }

    /** Kills the server without warning, and starts another on the same data and port. */
    void crash() throws IOException {
        close();
        listen();
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }

    private void listen() throws IOException {
        List<String> whole =
                Stream.concat(command.stream(), Stream.of("--listen", address)).toList();
        process = new ProcessBuilder(whole).redirectError(log.toFile()).start();
        Optional<String> line = process.inputReader()
                .lines()
                .filter(each -> each.startsWith(LISTENING))
                .findFirst();
        if (line.isEmpty()) {
            throw new IOException("the server did not start: " + Files.readString(log));
        }
        address = line.get().substring(LISTENING.length());
    }
}
