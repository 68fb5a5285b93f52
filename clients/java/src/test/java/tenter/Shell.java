package tenter;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;

/** Runs commands to their end. */
final class Shell {
    private Shell() {}

    /** Runs a script that must succeed, and returns its standard output. */
    static String run(Path folder, Map<String, String> environment, String script)
            throws IOException, InterruptedException {
        Path errors = Files.createTempFile(folder, "stderr", null);
        ProcessBuilder command = new ProcessBuilder("bash", "-ec", script)
                .directory(folder.toFile())
                .redirectError(errors.toFile());
        command.environment().putAll(environment);
        Process process = command.start();
        process.getOutputStream().close();
        String output = new String(process.getInputStream().readAllBytes(), UTF_8);
        assertThat(process.waitFor())
                .as("the exit code, after:%n%s%s", output, Files.readString(errors))
                .isZero();
        return output;
    }
}
