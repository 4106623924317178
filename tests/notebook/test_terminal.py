import signal
import sys
import time

import pexpect
import pytest

from tests.notebook.kernels import ABORTED, INTERRUPTED, PATIENCE, PRELUDE, isolated_environment

MORE = """
def crunch(session: dict) -> int:
    print("waiting", flush=True)
    time.sleep(600)

def broken(session: dict) -> int:
    raise ValueError("no sales")

@shutdown(of=pool)
def close_pool(acquired: Acquisition[list]) -> None:
    note("pool", acquired)
    print("pool is closed")

plan = plan_of(answer)
"""
OPEN = "scope = await plan.open(inputs=AT_ONCE)"


class Terminal:
    def __init__(self, folder):
        (folder / "prelude.py").write_text(PRELUDE + MORE)
        options = ["--simple-prompt", "--colors=nocolor", "--ext=sdax_hamilton", "-i", "prelude.py"]
        self.process = pexpect.spawn(
            sys.executable,
            ["-m", "IPython", *options],
            cwd=folder,
            env=isolated_environment(folder),
            encoding="utf-8",
            echo=False,
            # A test run that a shell put in the background ignores SIGINT, as would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            timeout=PATIENCE,
        )
        self.read()

    def read(self):
        self.process.expect(r"In \[\d+\]: ")
        return self.process.before.replace("\r", "")

    def run(self, line):
        self.process.sendline(line)
        return self.read()


@pytest.fixture(scope="module")
def shared_terminal(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("terminal"))
    yield terminal
    terminal.process.close(force=True)


@pytest.fixture
def terminal(shared_terminal):
    shared_terminal.run("%scopes abort")
    shared_terminal.run("LOG.clear()")
    return shared_terminal


def test_tables_and_lists_are_text(terminal):
    table = terminal.run(OPEN)

    assert "● open: 3 of 3 nodes done" in table
    assert "close_session" in table
    assert "open: 'answer', holding 'pool', 'session'" in terminal.run("%scopes")
    assert "Aborted 1 scope" in terminal.run("%scopes abort")
    assert str(ABORTED) in terminal.run("LOG")


def test_a_failure_is_a_text_tree(terminal):
    shown = terminal.run("await plan_of(broken).execute()")

    assert "`broken` raised ValueError: no sales  [root cause]" in shown
    assert "Traceback" not in shown


def test_the_same_line_again_aborts_its_scope(terminal):
    terminal.run(OPEN)

    assert "Aborted 1 scope that this cell left open" in terminal.run(OPEN)
    assert str(ABORTED) in terminal.run("LOG")


def test_execute_sync_can_borrow_from_an_open_scope(terminal):
    terminal.run("scope = await plan_of(session).open()")
    inner = "Driver(pool, session, answer).prepare(['answer'], within=scope)"

    assert "{'answer': 42}" in terminal.run(f"{inner}.execute_sync(inputs=AT_ONCE)")


@pytest.mark.parametrize(
    ("line", "log"),
    [
        ("await plan.execute(inputs={'delay': 600})", ABORTED),
        ("await plan_of(crunch).execute()", INTERRUPTED),
        ("plan.execute_sync(inputs={'delay': 600})", INTERRUPTED),
        ("plan_of(crunch).execute_sync()", INTERRUPTED),
    ],
)
def test_ctrl_c_drains_cleanup_before_the_next_prompt(terminal, line, log):
    terminal.process.sendline(line)
    terminal.process.expect("waiting")
    time.sleep(0.1)

    terminal.process.sendintr()

    assert "pool is closed" in terminal.read()
    assert str(log) in terminal.run("LOG")


def test_exit_aborts_what_is_open(tmp_path):
    terminal = Terminal(tmp_path)
    terminal.run(OPEN)

    terminal.process.sendline("exit()")

    terminal.process.expect("pool is closed")
    terminal.process.expect(pexpect.EOF)
    terminal.process.close()
