"""A Chat Completions model that says only what the test tells it to, so a test can act in the middle of an answer."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class HeldModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.choices = queue.Queue()
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def say(self, text):
        self.choices.put({"delta": {"content": text}})

    def finish(self, text):
        self.choices.put({"delta": {"content": text}, "finish_reason": "stop"})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(self.rfile.read(int(self.headers["content-length"])).decode())
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        choice = {}
        while "finish_reason" not in choice:
            choice = self.server.choices.get()
            self.wfile.write(f"data: {json.dumps({'choices': [{'index': 0, **choice}]})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass
