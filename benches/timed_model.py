"""A Chat Completions server in the benchmark's own process, for benchmarks that must know when each request arrives."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sessions import Json

# Takes a request's body, and yields the deltas of its answer. Each is sent as soon as it is yielded.
Answer = Callable[[bytes], Iterator[Json]]


def event(delta: Json, finish_reason: str | None = None) -> bytes:
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish_reason}]})}\n\n".encode()


def http_chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


@contextmanager
def timed_model(answer: Answer) -> Iterator[str]:
    """Yields the server's base URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            unsent = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
            finish_reason = "stop"
            for delta in answer(body):
                self.wfile.write(unsent + http_chunk(event(delta)))
                unsent = b""
                if "tool_calls" in delta:
                    finish_reason = "tool_calls"
            self.wfile.write(http_chunk(event({}, finish_reason) + b"data: [DONE]\n\n") + http_chunk(b""))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
