"""An OpenID issuer on the loopback address."""

import json
import math
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.algorithms import OKPAlgorithm

BRIEF, LASTING, EXPIRED = 0.5, 3600, -3600


class Issuer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.flags = ["--oidc-issuer", self.url, "--oidc-audience", "tenter"]
        self.is_down = False
        self.key = Ed25519PrivateKey.generate()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def token(self, seconds: float) -> str:
        claims = {"iss": self.url, "aud": "tenter", "sub": "eve", "exp": math.ceil(time.time() + seconds)}
        return jwt.encode(claims, self.key, "EdDSA", headers={"kid": "one"})


class _Handler(BaseHTTPRequestHandler):
    server: Issuer

    def do_GET(self) -> None:
        issuer = self.server
        key = OKPAlgorithm.to_jwk(issuer.key.public_key(), as_dict=True) | {"kid": "one", "alg": "EdDSA", "use": "sig"}
        discovery = {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys"}
        self.send_response(503 if issuer.is_down else 200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"keys": [key]} if self.path == "/keys" else discovery).encode())

    def log_message(self, *_: object) -> None:
        pass
