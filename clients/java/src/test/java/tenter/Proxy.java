package tenter;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static tenter.Support.inBackground;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;

/** A loopback TCP proxy that loses connections and answers on demand. */
final class Proxy implements AutoCloseable {
    private final ServerSocket listener;
    private final List<Socket> sockets = new ArrayList<>();
    private final Transcript sent = new Transcript();
    private final Transcript dropped = new Transcript();
    private volatile boolean isDeaf;

    Proxy(String host, int targetPort) throws IOException {
        listener = new ServerSocket(0, 0, InetAddress.getByName(host));
        inBackground(() -> {
            while (true) {
                forward(listener.accept(), targetPort);
            }
        });
    }

    int port() {
        return listener.getLocalPort();
    }

    Connection connection() {
        return Connection.to("http://" + listener.getInetAddress().getHostAddress() + ":" + port());
    }

    /** Drops what the server sends, until the next cut. */
    void deafen() {
        isDeaf = true;
    }

    /** Breaks every connection. The next ones work. */
    synchronized void cut() throws IOException {
        sent.clear();
        for (Socket socket : sockets) {
            socket.close();
        }
        sockets.clear();
        isDeaf = false;
    }

    /** Waits until a client has sent these bytes since the last cut. */
    void awaitSent(ByteString bytes) throws InterruptedException {
        sent.await(bytes.toString(ISO_8859_1));
    }

    void awaitDropped(String text) throws InterruptedException {
        dropped.await(text);
    }

    @Override
    public void close() throws IOException {
        listener.close();
        cut();
    }

    private synchronized void forward(Socket client, int targetPort) throws IOException {
        Socket server;
        try {
            server = new Socket("127.0.0.1", targetPort);
        } catch (IOException serverIsDown) {
            client.close();
            return;
        }
        sockets.addAll(List.of(client, server));
        inBackground(() -> pump(client, server, chunk -> {
            sent.append(chunk);
            return true;
        }));
        inBackground(() -> pump(server, client, chunk -> {
            boolean drops = isDeaf;
            if (drops) {
                dropped.append(chunk);
            }
            return !drops;
        }));
    }

    private static Void pump(Socket from, Socket to, Predicate<String> passes) throws IOException {
        try (to) {
            to.setTcpNoDelay(true);
            byte[] buffer = new byte[32 << 10];
            for (int size; (size = from.getInputStream().read(buffer)) >= 0; ) {
                if (passes.test(new String(buffer, 0, size, ISO_8859_1))) {
                    to.getOutputStream().write(buffer, 0, size);
                }
            }
            return null;
        }
    }
}
