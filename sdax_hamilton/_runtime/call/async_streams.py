"""Applies a policy to an async generator, whose code runs only as it is read."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from sdax_hamilton._graph.model import Function, Node
from sdax_hamilton._runtime.call.limits import Limits
from sdax_hamilton._runtime.call.quotas import pause_if_told
from sdax_hamilton._runtime.call.retries import retry_wait
from sdax_hamilton._runtime.call.timeouts import END, call_within, next_element
from sdax_hamilton._runtime.libraries.sdax_ import Backoff


def governed(node: Node, function: Function, limits: Limits | None) -> Function:
    """A generator function that yields what `function`'s generator does, under the node's policy.

    The limits are held from the first read to the end, and the timeout is for each element. A retry
    starts the generator afresh, so there is none once an element has been handed over.
    """
    policy, name = node.policy, node.name
    pacer = Backoff.processor_for(policy) if policy.retries else None

    async def stream(*arguments: Any) -> AsyncGenerator[Any, None]:
        async with contextlib.AsyncExitStack() as whole:
            backoff = None
            for number in range(1, policy.retries + 2):
                attempt = await whole.enter_async_context(contextlib.AsyncExitStack())
                if limits:
                    await limits.enter()
                    attempt.callback(limits.leave)
                elements = function(*arguments)
                attempt.push_async_callback(elements.aclose)
                try:
                    element = await read(elements)
                    break
                except Exception as error:
                    wait = retry_wait(policy, f"node {name!r}", number, error)
                    pause_if_told(node, error, wait)
                    if wait is None or pacer is None:
                        raise
                await attempt.aclose()
                if backoff is None:
                    backoff = Backoff(pacer)
                    whole.push_async_callback(_end, backoff)
                if not await backoff.pause(wait):
                    raise asyncio.CancelledError
            if backoff:
                await _end(backoff)
            while element is not END:
                yield element
                element = await read(elements)

    def read(elements: Any) -> Any:
        return call_within(policy.timeout, "Node", name, next_element, (elements, END))

    return stream


async def _end(backoff: Backoff) -> None:
    if await backoff.end():
        raise asyncio.CancelledError
