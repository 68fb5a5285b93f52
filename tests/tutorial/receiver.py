"""A small OTLP/HTTP receiver. It takes protobuf, the default encoding, and keeps each span's name and place."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO


@dataclass(frozen=True)
class Span:
    service: str
    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    name: str


def read_varint(stream: BytesIO) -> int:
    value = 0
    shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def read_fields(message: bytes) -> dict[int, list[bytes]]:
    """The length-delimited fields of a protobuf message, by number."""
    fields = defaultdict(list)
    stream = BytesIO(message)
    while stream.tell() < len(message):
        number, wire_type = divmod(read_varint(stream), 8)
        if wire_type == 0:
            read_varint(stream)
        elif wire_type == 2:
            fields[number].append(stream.read(read_varint(stream)))
        else:
            stream.read({1: 8, 5: 4}[wire_type])
    return fields


def service_name(resource: bytes) -> str:
    for attribute in map(read_fields, read_fields(resource)[1]):
        if attribute[1] == [b"service.name"]:
            return read_fields(attribute[2][0])[1][0].decode()
    return ""


def read_spans(request: bytes) -> list[Span]:
    """Decodes an ExportTraceServiceRequest, by the field numbers of OTLP's trace.proto."""
    spans = []
    for resource_spans in map(read_fields, read_fields(request)[1]):
        service = service_name(resource_spans[1][0])
        for scope_spans in map(read_fields, resource_spans[2]):
            for span in map(read_fields, scope_spans[2]):
                spans.append(Span(service, span[1][0], span[2][0], b"".join(span[4]), span[5][0].decode()))
    return spans


class Receiver:
    def __init__(self) -> None:
        self._spans: list[Span] = []
        self._arrived = threading.Condition()
        keep = self._keep

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                is_traces = self.path == "/v1/traces"
                if is_traces:
                    keep(read_spans(body))
                self.send_response(200 if is_traces else 404)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _keep(self, spans: list[Span]) -> None:
        with self._arrived:
            self._spans += spans
            self._arrived.notify_all()

    def wait_for_root(self, timeout_s: float) -> list[Span]:
        """All spans so far, once a root has come. A root ends last, so its trace is then whole."""
        with self._arrived:
            self._arrived.wait_for(lambda: any(not span.parent_id for span in self._spans), timeout_s)
            return list(self._spans)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
