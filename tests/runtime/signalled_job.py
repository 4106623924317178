"""A script for signals to end: `signalled_job.py HOME WAY WORK [HANDLER]`.

It prints "working" when it is ready for them, and a line as each release starts and ends.
"""

import asyncio
import contextlib
import signal
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from hamilton.htypes import Collect, Parallelizable

from sdax_hamilton import Driver


def say(*words):
    sys.stdout.write(" ".join(words) + "\n")
    sys.stdout.flush()


@contextlib.contextmanager
def folder(home: str, work: str) -> Iterator[Path]:
    name = tempfile.mkdtemp(dir=home)
    try:
        yield Path(name)
    finally:
        time.sleep(0 if work == "again and again" else 0.03)
        Path(name).rmdir()


@contextlib.asynccontextmanager
async def entry(folder: Path, work: str) -> AsyncIterator[Path]:
    (folder / "entry").touch()
    try:
        yield folder / "entry"
    except BaseException as error:
        say("rolling back", type(error).__name__)
        await asyncio.sleep(600 if work == "stuck release" else 0.03)
        raise
    finally:
        (folder / "entry").unlink()


async def job(entry: Path, work: str) -> None:
    if work == "again and again":
        return await asyncio.sleep(0)
    if work != "none":
        say("working")
    if work == "blocking":
        time.sleep(600)
    elif work == "blocking child task":
        await asyncio.create_task(_block())
    elif work != "none":
        await asyncio.sleep(600)


def item(entry: Path) -> Parallelizable[int]:
    say("working")
    yield from range(10**9)


async def step(item: int) -> int:
    await asyncio.sleep(0)
    return item


def busy(step: Collect[int]) -> None:
    pass


async def _block():
    time.sleep(600)


def _raise(*_):
    raise LookupError("from the handler")


HANDLERS = {"exits": lambda *_: sys.exit(3), "raises": _raise, "notes": lambda *_: say("noted")}


def main(home, way, work, handler=None):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, HANDLERS.get(handler, signal.SIG_DFL))
    driver = Driver(folder, entry, job, item, step, busy)
    plan = driver.prepare(["busy" if work == "busy" else "job"])
    inputs = {"home": home, "work": work}

    async def block():
        async with plan.open(inputs=inputs):
            say("working")
            time.sleep(600)

    async def under_a_loop():
        plan.execute_sync(inputs=inputs)

    async def beside_a_thread():
        async with plan.open(inputs=inputs | {"work": "none"}):
            threading.Thread(target=plan.execute_sync, kwargs={"inputs": inputs}).start()
            await asyncio.sleep(600)

    ways = {
        "asyncio.run": lambda: asyncio.run(plan.execute(inputs=inputs)),
        "execute_sync": lambda: plan.execute_sync(inputs=inputs),
        "execute_sync under a loop": lambda: asyncio.run(under_a_loop()),
        "block": lambda: asyncio.run(block()),
        "beside a thread": lambda: asyncio.run(beside_a_thread()),
    }
    if way == "idle loop":
        asyncio.new_event_loop().run_until_complete(plan.open(inputs=inputs))
        say("working")
        time.sleep(600)
    if work == "again and again":
        say("working")
    while True:
        ways[way]()


if __name__ == "__main__":
    main(*sys.argv[1:])
