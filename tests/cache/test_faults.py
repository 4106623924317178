"""Whatever the disk or another process does, no value is wrong and no other entry is lost."""

import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sdax_hamilton import Cache, Driver
from tests.cache.helpers import HOME, finished, flow, reasons, result, script, value_files

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and permissions")
at_full_size = pytest.mark.skipif(not os.environ.get("FULL_SIZE"), reason="set FULL_SIZE=1")

# Every fifth value is large enough for a file of its own.
ITEMS = """
def _expected(item):
    return str(item).encode() * (3 if item % 5 else 40_000)

def item(items: list[int]) -> Parallelizable[int]:
    yield from items

@cached
def blob(item: int) -> bytes:
    os.write(1, b"made:%d\\n" % item)
    return _expected(item)

def checked(item: int, blob: bytes) -> int:
    assert blob == _expected(item)
    os.write(1, b"used:%d\\n" % item)
    return item

def count(checked: Collect[int]) -> int:
    return len(checked)
"""
JOB = f"""{ITEMS}
import random, sys
items = list(range(int(sys.argv[1])))
random.Random(os.getpid()).shuffle(items)
plan = Driver(item, blob, checked, count, cache=sys.argv[2]).prepare(["count"])
print("ready", flush=True)
sys.stdin.readline()
assert plan.execute_sync(inputs={{"items": items}}) == {{"count": len(items)}}
"""


def numbers(kind, printed):
    return [int(word[5:]) for word in printed.split() if word.startswith(kind)]


def started(count, folder=".sdax_cache"):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen([*script(JOB), str(count), folder], text=True, **pipes)
    assert process.stdout.readline() == "ready\n"
    return process


def run_job(count, folder=".sdax_cache", before=()):
    return finished([*before, *script(JOB), str(count), folder], input="")


@pytest.fixture
def made(capfd):
    async def run(count=20):
        assert await result(ITEMS, "count", items=list(range(count))) == count
        return numbers("made", capfd.readouterr().out)

    return run


def test_a_killed_process_loses_only_what_was_in_flight():
    chance, stored = random.Random(0), set()
    trials = int(os.environ.get("KILL_TRIALS", 5))
    for _ in range(trials):
        with started(150 * trials) as process:
            process.stdin.close()
            time.sleep(chance.uniform(0, 0.04))
            process.send_signal(signal.SIGKILL)
            printed = process.stdout.read()
            assert process.stderr.read() == ""
        assert stored.isdisjoint(numbers("made", printed))
        stored.update(numbers("used", printed))
    last = run_job(150 * trials)
    assert stored.isdisjoint(numbers("made", last.stdout))
    assert last.stderr == ""
    assert numbers("made", run_job(150 * trials).stdout) == []


def test_four_processes_make_and_fill_one_folder_together():
    processes = [started(300) for _ in range(4)]
    for process in processes:
        process.stdin.write("\n")
        process.stdin.flush()
    for process in processes:
        _, complaints = process.communicate()
        assert (process.returncode, complaints) == (0, "")
    assert numbers("made", run_job(300).stdout) == []
    assert Cache().summary()["blob"].entries == 300
    assert len(value_files()) == 60


async def test_a_forked_child_and_its_parent_both_go_on_storing(made):
    cache = Cache()
    await made(10)
    source = f"""{ITEMS}
import multiprocessing
plan = Driver(item, blob, checked, count).prepare(["count"])
run = lambda first: plan.execute_sync(inputs={{"items": list(range(first, first + 20))}})
run(0)
child = multiprocessing.get_context("fork").Process(target=run, args=(20,))
child.start(), run(40), child.join()
assert child.exitcode == 0
"""
    assert sorted(numbers("made", finished(script(source)).stdout)) == list(range(10, 60))
    assert cache.summary()["blob"].entries == 60


def in_own_mounts(shell):
    """A prefix for a command, which then runs after `shell` with mounts that only it can see."""
    prefix = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    return [*prefix, "sh", "-ec", f'{shell}; "$@"', "sh"]


@pytest.mark.parametrize("room", ["4k", "64k", "600k"])
def test_on_a_full_disk_results_are_used_and_the_old_ones_stay(room):
    run_job(20, "before")
    os.mkdir("disk")
    fill = (
        "mount -t tmpfs -o size=2m,mode=700 tmpfs disk; cp -a before disk/cache; "
        f"head -c {room} /dev/zero >disk/room; cat /dev/zero >disk/rest 2>&- || rm disk/room; "
        "trap 'cp -a disk/cache after' EXIT"
    )
    ran = run_job(200, "disk/cache", before=in_own_mounts(fill))
    assert sorted(numbers("made", ran.stdout)) == list(range(20, 200))
    assert ran.stderr.count("could not be stored") == 1
    assert "'blob'" in ran.stderr
    assert not list(Path("after").glob("*/values/unfinished/*"))

    afterwards = run_job(200, "after")
    assert min(numbers("made", afterwards.stdout)) >= 20
    assert afterwards.stderr == ""


@pytest.mark.parametrize("how", ["mount", "permissions"])
def test_a_read_only_folder_gives_hits_and_takes_nothing(how):
    run_job(20)
    if how == "mount":
        before = in_own_mounts("mount --bind -o ro .sdax_cache .sdax_cache")
    else:
        # Root ignores permissions, until it gives up the capabilities that let it.
        before = ["setpriv", "--bounding-set=-all"] * (os.geteuid() == 0)
        finished(["chmod", "-R", "a-w", ".sdax_cache"])
    ran = run_job(30, before=before)
    finished(["chmod", "-R", "u+w", ".sdax_cache"])
    assert sorted(numbers("made", ran.stdout)) == list(range(20, 30))
    assert ran.stderr.count("could not be stored") == 1
    assert Cache().summary()["blob"].entries == 20


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


HARMS = pytest.mark.parametrize(
    "harm",
    [flip, Path.unlink, lambda path: os.truncate(path, 1000), lambda path: os.truncate(path, 0)],
    ids=["flipped", "removed", "truncated", "emptied"],
)


@HARMS
async def test_a_damaged_file_is_one_logged_miss(harm, made, caplog):
    await made()
    harm(value_files()[0])
    assert len(await made()) == 1
    assert "'blob'" in caplog.text
    assert await made() == []
    assert len(value_files()) == 4


async def test_a_flipped_byte_in_a_small_value_is_one_logged_miss(made, caplog):
    run_job(20)
    index = HOME / "index" / "entries.sqlite"
    index.write_bytes(index.read_bytes().replace(b"171717", b"171718"))
    assert await made() == [17]
    assert "is damaged" in caplog.text
    assert await made() == []


CHAIN = """
@cached
def first(size: int) -> bytes:
    print("first")
    return b"a" * size

@cached
@execution(retries=1, initial_delay=0)
async def second(first: bytes) -> bytes:
    print("second")
    if os.environ.pop("SECOND_FAILS_ONCE", None):
        raise ConnectionError
    return first + b"b"

@cached
def third(second: bytes, ending: bytes) -> bytes:
    print("third")
    return second[-2:] + ending
"""


@HARMS
async def test_damage_that_is_found_late_has_the_call_made_then(harm, calls, monkeypatch):
    await result(CHAIN, "third", size=10_000, ending=b"c")
    calls()
    for path in value_files():
        harm(path)
    monkeypatch.setenv("SECOND_FAILS_ONCE", "yes")
    assert await result(CHAIN, "third", size=10_000, ending=b"d") == b"abd"
    assert calls() == ["first", "second", "second", "third"]
    assert await result(CHAIN, "third", size=10_000, ending=b"e") == b"abe"
    assert calls() == ["third"]


async def test_a_class_that_no_longer_exists_is_a_logged_miss(calls, caplog, monkeypatch):
    source = """
    @cached
    def made() -> object:
        print("made")
        return __import__("sys").modules["plugin"].make()
    """
    for name in ("Old", "New"):
        plugin = type(sys)("plugin")
        exec(f"class {name}: pass\nmake = {name}", vars(plugin))
        monkeypatch.setitem(sys.modules, "plugin", plugin)
        assert type(await result(source, "made")).__name__ == name
    assert calls() == ["made", "made"]
    assert "Old" in caplog.text


async def test_a_result_that_cannot_be_pickled_is_used_with_a_warning(calls, caplog):
    source = """
    import threading

    @cached
    def lock() -> object:
        print("lock")
        return threading.Lock()
    """
    assert (await result(source, "lock")).acquire()
    assert (await result(source, "lock")).acquire()
    assert calls() == ["lock", "lock"]
    assert "'lock' could not be stored" in caplog.text


async def test_deleting_the_folder_under_a_live_plan_empties_the_cache(calls):
    plan = Driver(flow(CHAIN)).prepare(["first"])
    for expected in (["first"], []) * 2:
        await plan.execute(inputs={"size": 3})
        assert calls() == expected
        if not expected:
            shutil.rmtree(".sdax_cache")


async def test_no_argument_or_global_is_written_and_the_folder_is_private():
    source = """
    TOKEN = "global-secret"

    @contextlib.contextmanager
    def client(password: str) -> Iterator[str]:
        yield password

    @cached
    def answer(client: str, question: dict, size: int, salt: str = "default-secret") -> bytes:
        return bytes(size + len(TOKEN + "literal-secret"))
    """
    for size in (1, 10_000):
        inputs = {"password": "input-secret", "question": {"key-secret": "value-secret"}}
        await reasons(source, "answer", size=size, **inputs)
    files = [path for path in Path(".sdax_cache").rglob("*") if path.is_file()]
    assert len(value_files()) == 1
    assert not [path for path in files if b"secret" in content_of(path)]
    for folder in (Path(".sdax_cache"), HOME):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    if shutil.which("git"):
        finished(["git", "init", "-q"])
        assert finished(["git", "status", "--porcelain"]).stdout == ""


def content_of(path):
    """Read by another process, since closing a file here would drop SQLite's locks on it."""
    return subprocess.check_output(["cat", path])


@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1777])
def test_a_folder_that_others_can_write_to_is_refused(mode):
    os.mkdir("shared")
    os.chmod("shared", mode)
    with pytest.raises(ValueError, match=r"can be written by other users.*chmod go-w"):
        Driver(flow(CHAIN), cache="shared").prepare(["first"])
    assert os.listdir("shared") == []


def test_a_newer_format_is_refused_and_left_whole():
    Path("newer", "sdax-format-2").mkdir(parents=True, mode=0o700)
    os.chmod("newer", 0o700)
    with pytest.raises(ValueError, match=r"is in format 2.*reads format 1"):
        Driver(flow(CHAIN), cache="newer").prepare(["first"])
    assert os.listdir("newer") == ["sdax-format-2"]


@at_full_size
async def test_a_value_of_over_2_gb(calls):
    source = """
    import numpy as np

    @cached
    def array(size: int) -> np.ndarray:
        print("array")
        return np.arange(size // 8)

    @cached
    def raw(array: np.ndarray) -> bytes:
        print("raw")
        return array.tobytes()

    def ends(array: np.ndarray, raw: bytes) -> tuple:
        return int(array.sum()), len(raw), int.from_bytes(raw[-8:], "little")
    """
    count = 2**28 + 1000
    for expected in (["array", "raw"], []):
        ends = await result(source, "ends", size=count * 8)
        assert ends == (count * (count - 1) // 2, count * 8, count - 1)
        assert calls() == expected
    assert Cache().clear() == 2


@at_full_size
@pytest.mark.timeout(1800)
async def test_a_million_entries(calls):
    source = """
    def item(count: int) -> Parallelizable[int]:
        yield from range(count)

    @cached
    def square(item: int) -> int:
        assert "ALL_STORED" not in os.environ
        return item * item

    def total(square: Collect[int]) -> int:
        return sum(square)
    """
    count = 1_000_000
    with pytest.MonkeyPatch.context() as patch:
        for _ in range(2):
            assert await result(source, "total", count=count) == sum(n * n for n in range(count))
            patch.setenv("ALL_STORED", "yes")
    assert Cache().summary()["square"].entries == count
    assert Cache().clear() == count
