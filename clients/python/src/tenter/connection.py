"""Where the server is, how to prove who we are, and how to wait for it. Clients and workers share all three."""

import os
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict
from urllib.parse import urlsplit

import grpc
from typing_extensions import Unpack

from tenter.os_fork import process
from tenter.tokens import Bearer, TokenSource

DEFAULT_SERVER = "http://127.0.0.1:50051"

ChannelOptions = list[tuple[str, int | str]]

_CHANNEL_OPTIONS: ChannelOptions = [
    ("grpc.max_receive_message_length", -1),
    # Pings find a connection that died without a word.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # gRPC's own backoff grows to two minutes, during which our retries would fail without dialling.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),
]
_TLS_FILES = ("ca", "client_key", "client_cert")


class Credentials(TypedDict, total=False):
    """Each defaults to its variable: `TENTER_TOKEN`, `TENTER_CA`, `TENTER_CLIENT_CERT` and `TENTER_CLIENT_KEY`.

    `token` may be a function that gives the current one. The last three are paths of PEM files. An empty string means
    none, whatever the variable says.
    """

    token: str | TokenSource | None
    ca: str | Path | None
    client_cert: str | Path | None
    client_key: str | Path | None


@dataclass(frozen=True)
class Connection:
    host: str
    port: int
    tls: grpc.ChannelCredentials | None = field(repr=False)
    bearer: Bearer = field(repr=False)

    @classmethod
    def to(cls, server: str | None = None, **given: Unpack[Credentials]) -> "Connection":
        """Fills in from the environment, and raises `ValueError` for settings that cannot work."""
        if unknown := given.keys() - Credentials.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")

        def setting(name: str) -> str:
            value = given.get(name)
            return os.environ.get(f"TENTER_{name.upper()}", "") if value is None else str(value)

        server = server or os.environ.get("TENTER_SERVER") or DEFAULT_SERVER
        url = urlsplit(server if "://" in server else f"http://{server}")
        # The URL is not quoted, since it may hold a password.
        if url.scheme not in ("http", "https") or not url.hostname or "@" in url.netloc or url.path.strip("/"):
            raise ValueError("the server must be http://HOST:PORT or https://HOST:PORT")

        token = given.get("token")
        bearer = Bearer(token if callable(token) else setting("token"))

        ca, key, cert = map(setting, _TLS_FILES)
        if url.scheme == "http":
            if ca or key or cert:
                raise ValueError(f"a CA or client certificate is set, so the server must be https://{url.netloc}")
            return cls(url.hostname, url.port or 80, None, bearer)
        if bool(key) != bool(cert):
            raise ValueError("a client certificate and its key must be given together")
        tls = grpc.ssl_channel_credentials(*(Path(file).read_bytes() if file else None for file in (ca, key, cert)))
        return cls(url.hostname, url.port or 443, tls, bearer)

    @property
    def authority(self) -> str:
        return self.endpoint(self.host)

    def endpoint(self, address: str) -> str:
        return f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"

    def channel(self) -> grpc.Channel:
        target, options = self._dial(None)
        if self.tls is None:
            return grpc.insecure_channel(target, options)
        return grpc.secure_channel(target, self.tls, options)

    def aio_channel(self, address: str | None = None) -> grpc.aio.Channel:
        """With `address`, it dials that one of the host's addresses, and still expects the host's certificate."""
        target, options = self._dial(address)
        if self.tls is None:
            return process.asyncio_channel(grpc.aio.insecure_channel(target, options))
        return process.asyncio_channel(grpc.aio.secure_channel(target, self.tls, options))

    def _dial(self, address: str | None) -> tuple[str, ChannelOptions]:
        process.check()
        process.anchor()
        options = [*_CHANNEL_OPTIONS, ("grpc.default_authority", self.authority)]
        # A proxy's loopback is not ours, and `no_proxy` lists the host's name and not its addresses.
        if address or self.host in ("localhost", "127.0.0.1", "::1"):
            options.append(("grpc.enable_http_proxy", 0))
        return f"dns:///{self.endpoint(address or self.host)}", options


def pauses() -> Iterator[float]:
    """Seconds between tries. They are jittered, so that a restarted server is not met by every caller at once."""
    ceiling = 0.1
    while True:
        yield random.uniform(ceiling / 2, ceiling)
        ceiling = min(ceiling * 2, 2.0)
