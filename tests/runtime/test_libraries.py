"""What the runtime relies on in other libraries, beyond their documentation."""

import asyncio
import contextlib
import contextvars
import signal
import subprocess
import sys

import anyio
import pytest

from sdax_hamilton._policy import Policy
from sdax_hamilton._runtime.libraries import anyio_, stdlib
from sdax_hamilton._runtime.libraries.sdax_ import Again, Halt, Job, Processor
from sdax_hamilton._runtime.user_code import outward_from


def run_script(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True)


async def test_the_running_loop_is_found_without_an_exception():
    assert stdlib.running_loop_or_none() is asyncio.get_running_loop()
    assert await asyncio.to_thread(stdlib.running_loop_or_none) is None


def test_the_raw_signal_module_gives_the_same_handler():
    assert stdlib.raw_signal.getsignal(signal.SIGINT) == signal.getsignal(signal.SIGINT)


def test_the_early_exit_hook_can_still_use_a_pool_and_end_a_thread():
    code = """
import threading, concurrent.futures as futures
from sdax_hamilton._runtime.libraries.stdlib import before_threads_are_joined
done = threading.Event()
threading.Thread(target=lambda: print(done.wait(20))).start()
before_threads_are_joined(lambda: futures.ThreadPoolExecutor().submit(done.set))
"""
    assert run_script(code) == "True\n"


def test_copies_of_a_context_share_their_contents_until_a_variable_is_set():
    original = contextvars.copy_context()
    same, changed = original.copy(), original.copy()
    changed.run(contextvars.ContextVar("any").set, None)
    (contents,) = stdlib.contents_of(original)
    assert stdlib.contents_of(same)[0] is contents is not stdlib.contents_of(changed)[0]


async def test_the_frame_that_enters_a_task_is_recognised():
    frames = list(outward_from(sys._getframe()))
    assert sum(map(stdlib.is_loop_callback, frames)) == 1


@pytest.mark.parametrize(
    "how", [lambda task: task, asyncio.gather, lambda t: asyncio.wait_for(t, 9)]
)
async def test_one_task_is_seen_to_await_another(how):
    async def wait():
        await how(awaited)

    awaited, other = (asyncio.create_task(asyncio.sleep(0.01)) for _ in range(2))
    waiter = asyncio.create_task(wait())
    await asyncio.sleep(0)
    assert (stdlib.awaits(waiter, awaited), stdlib.awaits(waiter, other)) == (True, False)
    await asyncio.gather(waiter, other)


async def test_a_cancel_scope_is_known_by_its_message():
    with anyio.move_on_after(0), pytest.raises(asyncio.CancelledError) as caught:
        await asyncio.sleep(9)
    assert anyio_.is_from_cancel_scope(caught.value.args[0])


def test_nesting_leaves_asyncio_run_and_other_loops_alone():
    code = """
import asyncio
from sdax_hamilton._runtime.libraries.nest_asyncio_ import nesting_in
loop, before = asyncio.new_event_loop(), asyncio.run
async def outer():
    with nesting_in(loop):
        return loop.run_until_complete(asyncio.sleep(0, "nested"))
print(loop.run_until_complete(outer()), asyncio.run is before)
print(hasattr(asyncio.new_event_loop(), "_nest_patched"))
"""
    assert run_script(code) == "nested True\nFalse\n"


class Group(list):
    """It runs its jobs one at a time, and is also their log."""

    def __init__(self):
        self.run, self.jobs = self, []
        self.create_task = self.jobs.append

    async def log_of(self, processor):
        processor.start(self)
        for job in self.jobs:
            with contextlib.suppress(Halt):
                await job
        return self


def noting(word, *errors):
    errors = list(errors)

    async def note(log):
        log.append(word)
        if errors:
            raise errors.pop()

    return note


async def test_sdax_starts_a_job_in_our_group_once_all_before_it_have_ended_well():
    jobs = [Job(noting("halts", Halt)), Job(noting("a")), Job(noting("b"), [1])]
    jobs += [Job(noting("never"), [0, 1]), Job(noting("last"), [1, 2])]
    assert await Group().log_of(Processor(jobs, noting("gate"))) == ["halts", "a", "b", "last"]


async def test_the_retry_loop_of_sdax_needs_no_phase_and_no_task_group():
    log = []
    job = Job(noting("tried", Again(0), Again(0)), policy=Policy(retries=2, initial_delay=0))
    await job.with_retries()(log)
    assert log == ["tried"] * 3


async def test_a_task_can_be_woken_past_what_it_awaits():
    awaited = asyncio.get_running_loop().create_future()
    task = asyncio.ensure_future(asyncio.wait_for(awaited, None))
    await asyncio.sleep(0)
    assert stdlib.raise_in_task(task, KeyError())
    with pytest.raises(KeyError):
        await task
    assert not awaited.done()
