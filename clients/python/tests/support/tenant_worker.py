"""The worker of `clients/tenants`. With `TOKEN_FILE`, it reads each token from that file."""

import asyncio
import logging
import os
from pathlib import Path

import tenter

worker = tenter.Worker("pool")


@worker.function
async def job(call: tenter.Call, gate: str = "") -> str:
    while gate and not Path(gate).exists():
        await asyncio.sleep(0.01)
    return call.principal


@worker.tool
def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    file = os.environ.get("TOKEN_FILE")
    worker.run(token=Path(file).read_text if file else None)
