"""Each new connection begins with the text so far. This takes out what the reader has had, who may just print it."""

from tenter.v1.event_pb2 import Delta, Event


class FreshDeltas:
    def __init__(self) -> None:
        self._heard: dict[int, tuple[int, int]] = {}
        """By the `seq` of each open call, the attempt of its last delta and where that ended."""

    def trim(self, delta: Delta) -> bool:
        """Says whether any of it is left."""
        encoded = delta.text.encode()
        attempt, heard = self._heard.get(delta.call, (0, 0))
        repeated = max(heard - delta.offset, 0) if attempt == delta.attempt else 0
        if repeated >= len(encoded):
            return False
        self._heard[delta.call] = (delta.attempt, delta.offset + len(encoded))
        if repeated:
            delta.offset, delta.text = heard, encoded[repeated:].decode(errors="replace")
        return True

    def note(self, event: Event) -> None:
        if event.HasField("llm_result"):
            self._heard.pop(event.llm_result.call, None)
