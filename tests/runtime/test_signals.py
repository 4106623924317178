"""Real signals, sent to scripts."""

import contextlib
import signal
import subprocess
import sys
import textwrap
import time
from signal import SIGHUP, SIGINT, SIGTERM

import pytest

from sdax_hamilton import Driver
from tests.runtime import signalled_job


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, signalled_job.__file__, tmp_path, *arguments]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            job = stack.enter_context(subprocess.Popen(command, **pipes))
            stack.callback(job.kill)
            assert job.stdout.readline() == "working\n"
            # Python overlooks a signal that comes in the microsecond before a blocking call.
            time.sleep(0.02)
            return job

        yield start


def ending(job, home):
    """Its exit status, and what it has left behind."""
    return job.wait(30), list(home.iterdir())


def run_script(code):
    prelude = """
import asyncio, contextlib, multiprocessing, os, signal, sys, time
from sdax_hamilton import Driver
signal.signal(signal.SIGINT, signal.default_int_handler)
@contextlib.contextmanager
def held() -> int:
    try:
        yield 1
    finally:
        print("released")
def plan_of(*nodes):
    return Driver(held, *nodes).prepare([nodes[0].__name__ if nodes else "held"])
"""
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("number", "way", "work"),
    [
        (SIGTERM, "asyncio.run", "waiting"),
        (SIGHUP, "asyncio.run", "blocking"),
        (SIGTERM, "asyncio.run", "blocking child task"),
        (SIGTERM, "asyncio.run", "busy"),
        (SIGHUP, "execute_sync", "waiting"),
        (SIGTERM, "execute_sync", "blocking"),
        (SIGTERM, "execute_sync under a loop", "waiting"),
        (SIGTERM, "block", "none"),
        (SIGTERM, "idle loop", "none"),
        (SIGTERM, "beside a thread", "waiting"),
    ],
)
def test_termination_rolls_back_and_then_ends_the_process(start, tmp_path, number, way, work):
    job = start(way, work)
    job.send_signal(number)
    assert ending(job, tmp_path) == (-number, [])
    assert set(job.stdout.readlines()) == {"rolling back CancelledError\n"}
    # The thread that drains first hands its cancellation on while the other is still at work.
    assert way == "beside a thread" or job.stderr.read() == ""


@pytest.mark.parametrize(
    ("number", "status"), [(SIGTERM, -SIGTERM), (SIGINT, -SIGINT), (SIGHUP, 1)]
)
def test_a_short_acquisition_is_not_broken_off(number, status):
    done = run_script(f"""
        signal.signal(signal.SIGHUP, lambda *_: 1 / 0)
        @contextlib.contextmanager
        def careless(held: int) -> int:
            signal.raise_signal({number})
            print("acquired")
            with contextlib.suppress(BaseException):
                yield 1
                print("committed")
        def user(careless: int) -> None: ...
        plan_of(user, careless).execute_sync()
    """)
    assert (done.returncode, done.stdout) == (status, "acquired\nreleased\n")


def test_an_acquisition_that_stays_blocked_is_broken_off():
    done = run_script("""
        @contextlib.contextmanager
        def hung(held: int) -> int:
            signal.raise_signal(signal.SIGTERM)
            time.sleep(600)
            yield 1
        asyncio.run(plan_of(hung).open())
    """)
    assert (done.returncode, done.stdout) == (-SIGTERM, "released\n")


@pytest.mark.parametrize("second", [SIGTERM, SIGHUP])
def test_a_second_signal_ends_the_process_at_once(start, second):
    job = start("asyncio.run", "stuck release")
    job.terminate()
    assert job.stdout.readline() == "rolling back CancelledError\n"
    job.send_signal(second)
    assert job.wait(30) == -second


def test_a_shutdown_may_run_a_plan_and_its_failure_is_logged():
    done = run_script("""
        async def farewell() -> str:
            await asyncio.sleep(0.01)
            return "farewell"
        @contextlib.contextmanager
        def polite() -> int:
            try:
                yield 1
            finally:
                raise OSError(Driver(farewell).prepare(["farewell"]).execute_sync()["farewell"])
        def work(polite: int, held: int) -> None:
            signal.raise_signal(signal.SIGTERM)
        plan_of(work, polite).execute_sync()
    """)
    assert (done.returncode, done.stdout) == (-SIGTERM, "released\n")
    assert "The release of 'polite' failed" in done.stderr
    assert "OSError: farewell" in done.stderr


@pytest.mark.parametrize("way", ["asyncio.run", "execute_sync"])
def test_another_handler_stays_in_charge(start, tmp_path, way):
    job = start(way, "waiting", "notes")
    for _ in range(2):
        job.terminate()
        assert job.stdout.readline() == "noted\n"
    job.send_signal(SIGHUP)
    assert ending(job, tmp_path) == (-SIGHUP, [])


def test_handlers_are_changed_only_while_there_are_resources():
    done = run_script("""
        def handlers():
            return [signal.getsignal(number) for number in signal.valid_signals()]
        def plain() -> bool:
            return signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        before = handlers()
        async def main():
            async with plan_of().open():
                await Driver(plain).prepare(["plain"]).execute()
                assert not plain() and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
            assert plain()
            async with plan_of().open():
                signal.signal(signal.SIGTERM, print)
            assert signal.signal(signal.SIGTERM, signal.SIG_DFL) is print
        asyncio.run(main())
        assert Driver(plain).prepare(["plain"]).execute_sync()["plain"]
        def pressed(held: int) -> None:
            signal.raise_signal(signal.SIGINT)
        with contextlib.suppress(KeyboardInterrupt):
            plan_of(pressed).execute_sync()
        assert handlers() == before
    """)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("run", ["asyncio.run", "__import__('uvloop').run"])
def test_a_busy_loop_gives_the_handler_up_when_it_rests_or_ends(run):
    done = run_script(f"""
        def user(held: int) -> None: ...
        async def main(rests):
            plan = plan_of(user)
            for _ in range(60):
                await plan.execute()
            while rests and signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
                await asyncio.sleep(0.05)
        for rests in True, False:
            {run}(main(rests))
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    """)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_forked_child_inherits_no_handler_and_no_run():
    done = run_script("""
        def report():
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
            assert signal.set_wakeup_fd(-1) == -1
        def own_run(held: int) -> None:
            signal.raise_signal(signal.SIGTERM)
        def forks(held: int) -> None:
            process = multiprocessing.get_context("fork").Process
            for _ in range(10):
                child = process(target=time.sleep, args=(20,))
                child.start(), child.terminate(), child.join()
                assert child.exitcode == -signal.SIGTERM
            for target in report, plan_of(own_run).execute_sync:
                child = process(target=target)
                child.start(), child.join()
                print(child.exitcode, flush=True)
        plan_of(forks).execute_sync()
    """)
    assert (done.returncode, done.stdout.split()) == (0, ["0", "released", "-15", "released"])


@pytest.mark.parametrize(
    ("way", "work", "gap"),
    [
        ("execute_sync", "busy", 0),
        ("execute_sync", "blocking", 0.001),
        ("execute_sync", "blocking child task", 0.01),
        ("execute_sync under a loop", "waiting", 0.001),
    ],
)
def test_ctrl_c_at_any_pace_breaks_off_no_release(start, tmp_path, way, work, gap):
    job = start(way, work)
    deadline = time.monotonic() + 30
    while any(tmp_path.iterdir()) and job.poll() is None and time.monotonic() < deadline:
        job.send_signal(SIGINT)
        time.sleep(gap)
    status, left = ending(job, tmp_path)
    assert (status != 0, left) == (True, [])


@pytest.mark.parametrize("way", ["execute_sync", "execute_sync under a loop"])
@pytest.mark.parametrize("work", ["waiting", "blocking"])
def test_one_ctrl_c_is_enough(start, tmp_path, way, work):
    job = start(way, work)
    job.send_signal(SIGINT)
    assert ending(job, tmp_path) == (-SIGINT, [])


@pytest.mark.parametrize(
    ("handler", "work", "status", "error"),
    [
        ("exits", "busy", 3, "SystemExit"),
        ("exits", "blocking", 3, "SystemExit"),
        ("raises", "waiting", 1, "LookupError"),
    ],
)
def test_what_a_handler_raises_comes_after_cleanup(start, tmp_path, handler, work, status, error):
    job = start("execute_sync", work, handler)
    job.terminate()
    assert job.stdout.readline() == f"rolling back {error}\n"
    assert ending(job, tmp_path) == (status, [])


def test_ctrl_c_gives_up_on_a_thread_that_a_node_abandoned():
    done = run_script("""
        def press():
            while True:
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.3)
        async def work(held: int) -> None:
            await asyncio.to_thread(press)
        try:
            plan_of(work).execute_sync()
        except KeyboardInterrupt:
            sys.stdout.flush()
            os._exit(7)
    """)
    assert (done.returncode, done.stdout) == (7, "released\n")


def test_a_node_may_catch_an_ordinary_exception_from_a_handler():
    def patient() -> str:
        try:
            signal.raise_signal(signal.SIGUSR1)
        except LookupError:
            return "caught"

    previous = signal.signal(signal.SIGUSR1, signalled_job.HANDLERS["raises"])
    try:
        assert Driver(patient).prepare(["patient"]).execute_sync() == {"patient": "caught"}
    finally:
        signal.signal(signal.SIGUSR1, previous)
