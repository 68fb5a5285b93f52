"""Keeps gRPC usable in the child of `os.fork`, or has the child told why it is not.

gRPC survives a fork only if no thread is inside it, and each open stream keeps one there. So just before a fork the
blocking channels are closed, and both processes dial again. Where that would harm the parent, the child is refused.
"""

import ctypes
import gc
import os
import threading
from collections.abc import Iterable
from typing import Protocol, TypeVar
from weakref import WeakSet

import grpc

T = TypeVar("T")

_ASYNCIO = "an AsyncClient or a Worker was connected"


class Channel(Protocol):
    def obstacle(self) -> str:
        """Why it cannot hang up now, if it cannot."""

    def hang_up(self) -> None: ...

    def grpc_objects(self) -> Iterable[object]: ...


class _Process:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Held across a fork. Hold it to keep one from coming in the midst of a short step into gRPC."""
        self.channels: WeakSet[Channel] = WeakSet()
        self._asyncio_channels: WeakSet[object] = WeakSet()
        self._asyncio_calls: WeakSet[object] = WeakSet()
        self._anchor: grpc.Channel | None = None
        self._inherited: list[object] = []
        self._obstacle = self._obstacle_for_child = ""

    @property
    def has_grpc(self) -> bool:
        return not self._obstacle

    def check(self) -> None:
        """Raises if gRPC could hang or crash in this process."""
        if self._obstacle:
            raise RuntimeError(
                f"gRPC cannot work in this process, which was forked while {self._obstacle}. Use the `spawn` "
                "start method of multiprocessing, or make the first client after the fork."
            )

    def anchor(self) -> None:
        """Keeps a channel that never dials. After its last one gRPC shuts down in a thread, which a fork could cut."""
        with self.lock:
            self._anchor = self._anchor or grpc.insecure_channel("localhost")

    def asyncio_channel(self, channel: T) -> T:
        """Notes it, since gRPC's one thread for asyncio runs until the last channel and call are collected."""
        with self.lock:
            self._asyncio_channels.add(channel)
        return channel

    def asyncio_call(self, call: T) -> T:
        with self.lock:
            self._asyncio_calls.add(call)
        return call

    def before_fork(self) -> None:
        if self._asyncio_calls and not self._asyncio_channels:
            gc.collect()  # A cancelled call is part of a cycle.
        self.lock.acquire()
        channels = list(self.channels)
        of_asyncio = [*self._asyncio_channels, *self._asyncio_calls]
        self._inherited = [self._anchor, *of_asyncio, *(one for channel in channels for one in channel.grpc_objects())]
        obstacles = [self._obstacle, _ASYNCIO if of_asyncio else "", *(channel.obstacle() for channel in channels)]
        self._obstacle_for_child = next(filter(None, obstacles), "")
        if not self._obstacle_for_child:
            for channel in channels:
                channel.hang_up()

    def in_parent(self) -> None:
        self._inherited = []
        self.lock.release()

    def in_child(self) -> None:
        self._obstacle = self._obstacle_for_child
        # Their finalizers would wait for threads that the child lacks, so they must outlive even the interpreter.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._inherited))
        self.lock = threading.RLock()


process = _Process()
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(before=process.before_fork, after_in_parent=process.in_parent, after_in_child=process.in_child)
