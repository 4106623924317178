"""Waits, and small things that several of these tests need."""

import asyncio
import inspect
import socket

import pytest


async def until(condition, seconds=60):
    """Wait until the function, sync or async, returns something true."""
    async with asyncio.timeout(seconds):
        while not (await answer if inspect.isawaitable(answer := condition()) else answer):
            await asyncio.sleep(0.005)


async def settle():
    """Let everything that is not waiting for something take its next steps."""
    for _ in range(50):
        await asyncio.sleep(0)


async def only_failure(work):
    """The one exception in the group that awaiting `work` raises."""
    with pytest.raises(BaseExceptionGroup) as caught:
        await work
    (failure,) = caught.value.exceptions
    return failure


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
