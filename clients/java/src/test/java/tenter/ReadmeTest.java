package tenter;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

/** Compiles all the code of the README and the example, and runs their programs. */
class ReadmeTest extends ServerTest {
    /** A block whose fence has a file's name is that file. */
    private static final Pattern BLOCK = Pattern.compile("(?ms)^```(\\w+) ?(\\S*)\n(.*?)^```");

    private static final String FRAGMENTS = """
            import com.fasterxml.jackson.annotation.*;
            import java.nio.file.*;
            import java.util.*;
            import tenter.*;
            import tenter.proto.*;
            import tenter.Conversation;
            import tenter.Decision;
            import tenter.Media;
            import tenter.Table;

            class Fragments {
                void compile(Client client, String runId) throws Exception {
                    %s
                }
            }
            """;

    @Test
    void readmeCompilesAndItsProgramsRun() throws Exception {
        List<String> fragments = new ArrayList<>();
        List<String> scripts = new ArrayList<>();
        for (MatchResult block :
                BLOCK.matcher(Files.readString(Path.of("README.md"))).results().toList()) {
            if (!block.group(2).isEmpty()) {
                Path file = folder.resolve(block.group(2));
                Files.createDirectories(file.getParent());
                Files.writeString(file, block.group(3));
            } else if (block.group(1).equals("java")) {
                fragments.add("{\n" + block.group(3) + "}\n");
            } else if (block.group(1).equals("sh")) {
                scripts.add(block.group(3));
            }
        }
        Files.writeString(folder.resolve("Fragments.java"), FRAGMENTS.formatted(String.join("", fragments)));
        Server server = serve(SCENARIO);

        assertThat(fragments).isNotEmpty();
        assertThat(run(server, "javac Fragments.java Hello.java && java Hello")).isEqualTo("One two three.\n");
        assertThat(scripts).hasSize(1);
        assertThat(run(server, scripts.get(0))).containsIgnoringWhitespaces("\"words\": 3");
        assertThat(run(server, "javac Helpers.java && ! java Helpers 2>&1")).contains("compile with -parameters");
    }

    @Test
    void exampleRuns() throws Exception {
        Path sources = Path.of("example/src/main/java/shop").toAbsolutePath();

        assertThat(run(
                        serve("example/config"),
                        "javac -parameters -Xlint:all,-path -Werror -d . '" + sources + "'/*.java && java shop.Desk"))
                .isEqualTo("""
                > Order 1002 came broken.
                I am sorry. Order 1002 was a teapot, for 40 dollars.
                > Please refund it.
                [refunded 40 dollars, approved by the desk]
                The refund is on its way.
                """);
    }

    private String run(Server server, String script) throws IOException, InterruptedException {
        Map<String, String> environment = Map.of(
                "CLASSPATH",
                "." + File.pathSeparator + System.getProperty("java.class.path"),
                "PATH",
                Path.of(System.getProperty("java.home"), "bin") + File.pathSeparator + System.getenv("PATH"),
                // These JVMs end before the optimizing compiler would pay off.
                "JAVA_TOOL_OPTIONS",
                "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
                "BIN",
                Server.BIN,
                "TENTER_SERVER",
                server.url());
        return Shell.run(folder, environment, "tenter() { \"$BIN\" \"$@\"; }\n" + script);
    }
}
