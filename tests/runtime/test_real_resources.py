import asyncio
import contextlib
import signal
import subprocess
import sys
import time

import psutil
import pytest
import uvloop

from tests.runtime import real_flow


@pytest.fixture
def home(tmp_path):
    assert real_flow._rows(tmp_path) == 0
    return tmp_path


def left_in(home):
    return sorted(path.name for path in home.iterdir() if path.name != "ledger.db")


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
@pytest.mark.parametrize(
    ("action", "raised"),
    [
        ("finish", None),
        ("fail", ExceptionGroup),
        ("hang", TimeoutError),
        ("exit", SystemExit),
        ("interrupt", KeyboardInterrupt),
    ],
)
def test_no_descriptor_file_or_child_is_left(home, new_loop, action, raised):
    process, plan = psutil.Process(), real_flow._plan()

    def holdings():
        files = {file.path for file in process.open_files()}
        ports = {each.laddr for each in process.net_connections() if each.status == "LISTEN"}
        return files, ports, {child.pid for child in process.children()}

    async def main():
        before = holdings()
        with pytest.raises(raised) if raised else contextlib.nullcontext():
            async with asyncio.timeout(0.5 if action == "hang" else None):
                await plan.execute(inputs={"home": home, "action": action})
        assert all(now <= then for now, then in zip(holdings(), before, strict=True))
        assert asyncio.all_tasks() == {asyncio.current_task()}

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())
    assert (left_in(home), real_flow._rows(home)) == ([], action == "finish")


def start(home, action, way):
    script = subprocess.Popen(
        [sys.executable, real_flow.__file__, home, action, way],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert script.stdout.readline() == "working\n"
    return script


def assert_rolled_back_and_clean(home, script, reaping):
    _, errors = script.communicate(timeout=60)
    assert not psutil.pid_exists(int(reaping.split()[1]))
    assert (left_in(home), real_flow._rows(home)) == ([], 0)
    assert "never" not in errors
    assert "Task was destroyed" not in errors
    return errors


@pytest.mark.parametrize("way", ["asyncio.run", "execute_sync"])
@pytest.mark.parametrize("presses", ["once", "again during cleanup", "twice in a blocking node"])
def test_ctrl_c_drains_cleanup(home, way, presses):
    script = start(home, "block" if "blocking" in presses else "hang", way)
    script.send_signal(signal.SIGINT)
    if "blocking" in presses:
        time.sleep(0.3)
        script.send_signal(signal.SIGINT)
    reaping = script.stdout.readline()
    if "cleanup" in presses:
        time.sleep(0.1)
        script.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in assert_rolled_back_and_clean(home, script, reaping)
    assert script.returncode == -signal.SIGINT


@pytest.mark.parametrize("way", ["left on a stopped loop", "left on a daemon thread"])
def test_a_scope_left_open_is_aborted_at_interpreter_exit(home, way):
    script = start(home, "finish", way)
    assert assert_rolled_back_and_clean(home, script, script.stdout.readline()) == ""
    assert script.returncode == 0


WORKER = """
import asyncio, contextlib, threading
from sdax_hamilton import Driver, execution
@execution(executor="thread")
@contextlib.contextmanager
def txn() -> int:
    try:
        yield 1
    except BaseException:
        print("rolled back")
    else:
        print("committed")
def work():
    runner = asyncio.Runner()
    scope = runner.run(Driver(txn).prepare(["txn"]).open())
    opened.set()
    threading.main_thread().join()
    {ending}
opened = threading.Event()
threading.Thread(target=work).start()
opened.wait()
"""


@pytest.mark.parametrize(
    ("ending", "printed"), [("runner.run(scope.aclose())", "committed\n"), ("", "rolled back\n")]
)
def test_a_thread_that_outlives_the_main_one_keeps_its_scope_until_it_ends(ending, printed):
    code = WORKER.format(ending=ending)
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == printed
