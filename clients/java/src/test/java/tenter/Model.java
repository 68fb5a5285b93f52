package tenter;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** A loopback Chat Completions endpoint whose answers the test writes piece by piece. */
final class Model implements AutoCloseable {
    private final HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    private final BlockingQueue<Answer> answers = new LinkedBlockingQueue<>();

    Model() throws IOException {
        server.createContext("/", exchange -> {
            exchange.getRequestBody().readAllBytes();
            exchange.getResponseHeaders().set("Content-Type", "text/event-stream");
            exchange.sendResponseHeaders(200, 0);
            answers.add(new Answer(exchange));
        });
        server.start();
    }

    String url() {
        return "http://127.0.0.1:" + server.getAddress().getPort() + "/v1";
    }

    /** Waits for the next request. */
    Answer next() throws InterruptedException {
        return answers.take();
    }

    @Override
    public void close() {
        server.stop(0);
    }

    record Answer(HttpExchange exchange) {
        void say(String text) throws IOException {
            send("{\"choices\": [{\"delta\": {\"content\": " + JsonCodec.write(text) + "}}]}");
        }

        void finishWith(String text) throws IOException {
            say(text);
            send("{\"choices\": [{\"delta\": {}, \"finish_reason\": \"stop\"}]}\n\ndata: [DONE]");
            exchange.close();
        }

        void cutOff() {
            exchange.close();
        }

        private void send(String data) throws IOException {
            exchange.getResponseBody().write(("data: " + data + "\n\n").getBytes(UTF_8));
            exchange.getResponseBody().flush();
        }
    }
}
