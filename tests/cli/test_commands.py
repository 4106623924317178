import contextlib
import json
import re
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

JOB = """
    @contextlib.contextmanager
    def db() -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect("job.db")) as db, db:
                db.execute("create table if not exists t (n)")
                yield db
        finally:
            pathlib.Path("released").touch()
    def n(count: int = 3) -> Parallelizable[int]: yield from range(count)
    @cached
    @execution(retries=1, initial_delay=0.001)
    async def square(n: int, fail_from: int = 10**6) -> int:
        if n >= fail_from: raise ConnectionError(f"no {n}")
        return n * n
    def total(square: Collect[int]) -> int: return sum(square)
    def saved(db: sqlite3.Connection, total: int, day: datetime.date) -> str:
        print("printed by a node")
        os.system("echo printed by a child")
        logging.getLogger(__name__).info("logged by a node")
        db.execute("insert into t values (?)", [total])
        return day.strftime("%A")
    async def stuck(saved: str) -> int:
        await asyncio.sleep(600)
"""
DAY = "--input day=2024-02-29"


def rows(shell):
    with contextlib.closing(sqlite3.connect(shell.folder / "job.db")) as db:
        return db.execute("select n from t").fetchall()


def test_a_job_that_works_prints_only_json_and_logs_what_it_did(shell):
    shell.write(JOB)
    ran = shell(f"run flow.py --output saved total {DAY} --input count=400")
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout) == {"saved": "Thursday", "total": 21253400}
    assert rows(shell) == [(21253400,)]
    for expected in (
        r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d started: saved, total$",
        "n: done in .*400 of 400 items",
        "printed by a node\nprinted by a child\n.* logged by a node",
        "db: released as a success",
        "finished in .*5 of 5 nodes done, 400 misses$",
    ):
        assert re.search(expected, ran.stderr, re.MULTILINE), ran.stderr
    assert len(ran.stderr.splitlines()) < 15
    assert ran.stderr.isascii() and "\x1b" not in ran.stderr


def test_a_job_that_fails_exits_1_with_a_short_log_and_the_tree(shell):
    shell.write(JOB)
    ran = shell(
        f"run flow.py --output saved {DAY} --input count=200 --input fail_from=9 --keep-going"
    )
    assert (ran.returncode, ran.stdout, rows(shell)) == (1, "", [])
    assert "ConnectionError in `square`, 191 items" in ran.stderr
    assert 'raise ConnectionError(f"no {n}")' in ran.stderr
    assert ran.stderr.count("Retrying") == 5 and "191 attempts retried" in ran.stderr
    assert len(ran.stderr.splitlines()) < 30, ran.stderr


def test_a_node_that_exits_with_0_is_still_a_failure(shell):
    shell.write("def quits() -> int: sys.exit(0)")
    ran = shell("run flow.py --output quits")
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "SystemExit in `quits`" in ran.stderr


def test_the_cache_is_shared_by_a_file_and_its_module_and_can_be_cleared(shell):
    shell.write(JOB, "jobs/flow.py")
    (shell.folder / "jobs/__init__.py").touch()
    assert shell("run jobs/flow.py --output total --cache kept --quiet").stderr == ""
    assert "3 hits" in shell("run jobs.flow --output total --cache kept").stderr
    assert re.search(r"square +3 ", shell("cache kept").stdout)
    assert "Did you mean 'square'?" in shell("cache kept --clear sqare").stderr
    assert shell("cache kept --clear --older-than 3600").stdout == "Removed 0 entries.\n"
    assert shell("cache kept --clear square").stdout == "Removed 3 entries.\n"


def test_config_chooses_nodes_and_is_read_by_annotations(shell):
    shell.write("""
        from hamilton.function_modifiers import config
        @config.when(version=2)
        def label__new(code: str, day: datetime.date) -> str: return f"{code} {day:%A}"
        @config.when_not(version=2)
        def label__old() -> str: return "old"
    """)
    ran = shell(
        "run flow.py --output label --config version=2 --config code=7 --config day=2024-02-29"
    )
    assert json.loads(ran.stdout) == {"label": "7 Thursday"}
    assert (
        "Did you mean 'version'?" in shell("run flow.py --output label --config verison=2").stderr
    )
    assert "asks for --config zzz" in shell("run flow.py --output label --config zzz=2").stderr


def test_draw_writes_the_file_through_the_installed_command(shell):
    shell.write(JOB)
    command = Path(sys.executable).with_name("sdax-hamilton")
    subprocess.run([command, "draw", "flow.py", "all.svg"], cwd=shell.folder, check=True)
    assert "stuck" in (shell.folder / "all.svg").read_text()
    assert shell("draw flow.py part.dot --output total").returncode == 0
    part = (shell.folder / "part.dot").read_text()
    assert "square" in part and "stuck" not in part


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", "required: command"),
        ("run flow.py", "required: --output"),
        ("run flwo.py --output total", "no file 'flwo.py'. Did you mean 'flow.py'?"),
        ("run no.such --output total", "no module 'no.such'"),
        ("run broken.py --output total", "No module named 'nowhere' (broken.py, line 6)"),
        ("run sub/json.py --output total", "Rename 'sub/json.py'"),
        ("run flow.py --output totl", "no node 'totl'. Did you mean 'total'?"),
        ("run flow.py --output db", "is a resource"),
        ("run flow.py --output saved", "Add --input day=<date>"),
        ("run flow.py --output saved --input day", "write NAME=VALUE"),
        ("run flow.py --output saved --input day=monday", "--input day: cannot read 'monday' as"),
        ("run flow.py --output total --input cuont=1", "Did you mean 'count'?"),
        ("run flow.py --output total --input count=1 --input count=2", "given twice"),
        ("draw flow.py nowhere/flow.dot", "No such file or directory"),
        ("cache nowhere", "no folder 'nowhere'"),
    ],
)
def test_bad_usage_gets_one_line_and_runs_nothing(shell, line, expected):
    shell.write(JOB)
    shell.write("import nowhere", "broken.py")
    shell.write(JOB, "sub/json.py")
    ran = shell(line)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1), ran.stderr
    assert expected in ran.stderr
    assert not (shell.folder / "job.db").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_job_after_its_cleanup(shell, number):
    shell.write(JOB)
    with subprocess.Popen(
        shell.command(f"run flow.py --output stuck {DAY}"),
        cwd=shell.folder,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        next(line for line in job.stderr if "saved: done" in line)
        job.send_signal(number)
        rest = job.stderr.read()
    assert job.returncode == -number
    assert (shell.folder / "released").exists() and rows(shell) == []
    assert "db: released on abort" in rest and "aborted after" in rest
    assert len(rest.splitlines()) == 2, rest


def test_a_terminal_shows_what_is_running_and_keeps_its_cursor(shell, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    shell.write(JOB)
    program, *arguments = shell.command(f"run flow.py --output stuck {DAY}")
    with pexpect.spawn(program, arguments, cwd=shell.folder, encoding="utf-8", timeout=90) as job:
        job.expect("5 of 6 nodes")
        seen = job.before
        job.expect("stuck +running")
        job.kill(signal.SIGTERM)
        seen += job.read()
    assert job.signalstatus == signal.SIGTERM
    assert "printed by a node" in seen and "aborted after" in seen
    assert seen.rfind("\x1b[?25h") > seen.rfind("\x1b[?25l")
    assert (shell.folder / "released").exists()


def test_importing_the_driver_loads_none_of_the_command_lines_libraries():
    code = "from sdax_hamilton import Driver; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sdax_hamilton.driver" in loaded
    assert not {"rich", "pydantic", "sdax_hamilton._cli"}.intersection(loaded)


def test_a_release_that_fails_under_sigterm_is_logged_with_its_line(shell):
    shell.write("""
        @contextlib.contextmanager
        def db() -> Iterator[int]:
            try: yield 1
            finally: raise OSError("cannot close")
        def stuck(db: int) -> int:
            os.kill(os.getpid(), 15)
            time.sleep(600)
    """)
    ran = shell("run flow.py --output stuck")
    assert ran.returncode == -signal.SIGTERM
    assert "db: release failed: OSError: cannot close" in ran.stderr
    assert "flow.py:10 in db" in ran.stderr and "sdax_hamilton" not in ran.stderr
