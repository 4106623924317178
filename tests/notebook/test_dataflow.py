import base64
import os
import re
import time

import pytest

FIRST = "def a() -> int: return 1\ndef b(a: int) -> int: return a + 1"
MODES = """
from hamilton.function_modifiers import config

@config.when(mode="fast")
def quick() -> int: return 1

def always() -> int: return 1
"""


def outputs(kernel, *names, module="flow"):
    kernel.run(f"result = await Driver({module}).prepare({list(names)}).execute()")
    return kernel.value("result")


def drawn(cell):
    return base64.b64decode(re.search(r"base64,([^\"]*)", cell.html)[1]).decode()


def test_a_cell_becomes_a_module_that_a_rerun_replaces_whole(kernel):
    assert ">b<" in drawn(kernel.run(f"%%dataflow flow\n{FIRST}"))
    assert outputs(kernel, "b") == {"b": 2}

    kernel.run("%%dataflow flow -q\ndef a() -> int: return 10")

    assert kernel.value("Driver(flow).nodes") == ("a",)
    assert outputs(kernel, "a") == {"a": 10}


def test_an_appended_cell_replaces_its_own_part_when_run_again(kernel):
    kernel.run(f"%%dataflow flow -q\n{FIRST}", "one")
    kernel.run("%%dataflow flow -aq\ndef c(b: int) -> int: return b", "two")

    kernel.run("%%dataflow --append flow -q\ndef d(b: int) -> int: return -b", "two")

    assert sorted(kernel.value("Driver(flow).nodes")) == ["a", "b", "d"]
    assert outputs(kernel, "d") == {"d": -2}


def test_it_writes_the_whole_module_but_over_no_other_file(kernel):
    kernel.run(f"%%dataflow flow -q -w\n{FIRST}")
    kernel.run("%%dataflow flow -a -q --write\ndef c(b: int) -> int: return b")
    written = {}
    exec((kernel.folder / "flow.py").read_text(), written)
    assert written["c"](written["b"](written["a"]())) == 2

    mine = kernel.folder / "my file.py"
    mine.write_text("precious")
    assert "--force" in kernel.attempt(f"%%dataflow flow -q -w 'my file.py'\n{FIRST}").printed
    assert mine.read_text() == "precious"
    kernel.run(f"%%dataflow flow -q -w 'my file.py' --force\n{FIRST}")
    assert FIRST in mine.read_text()


@pytest.mark.parametrize(
    "config", ["cfg", '{"mode": "fast"}', "mode=fast", """'{"mode":"fast"}'"""]
)
def test_config_chooses_what_is_drawn(kernel, config):
    kernel.run("cfg = {'mode': 'fast'}")

    assert ">quick<" in drawn(kernel.run(f"%%dataflow flow --config {config}\n{MODES}"))


def test_tracebacks_show_its_source_at_the_line_of_the_cell(kernel):
    kernel.run("%%dataflow flow -q\ndef a() -> int:\n    return 1 // 0")

    text = kernel.attempt("await Driver(flow).prepare(['a']).execute()").text

    assert re.search(r"Cell In\[\d+\], line 3, in a", text)
    assert "return 1 // 0" in text


@pytest.mark.parametrize(
    ("line", "body", "message"),
    [
        ("", FIRST, "required: NAME"),
        ("my-flow", FIRST, "must be a Python identifier"),
        ("json", FIRST, "installed module"),
        ("pytest", FIRST, "installed module"),
        ("unknown -a", FIRST, "no dataflow 'unknown' to append to"),
        ("flow --drow", FIRST, "unrecognized arguments: --drow"),
        ("flow -c missing", FIRST, "NameError"),
        ("flow -c 3", FIRST, "not a int"),
        ("flow -w nowhere/flow.py", FIRST, "Cannot write"),
        ("flow", "def a(x) -> int: ...", "'x'"),
        ("flow", "@execution(retries=1)\ndef a() -> int: ...", "does not see the notebook's"),
    ],
)
def test_a_mistake_gets_a_clear_message(kernel, line, body, message):
    cell = kernel.attempt(f"%%dataflow {line}\n{body}")

    assert message in cell.printed + str(cell.errors)


def test_it_has_help(kernel):
    assert "--append" in kernel.run("%%dataflow --help\npass").printed
    assert "--append" in kernel.value("get_ipython().find_cell_magic('dataflow').__doc__")


def test_a_scope_stays_open_while_the_nodes_below_it_are_rewritten(kernel):
    kernel.run(
        """%%dataflow flow -q
import contextlib
from collections.abc import Iterator

@contextlib.contextmanager
def db() -> Iterator[list]:
    yield []
"""
    )
    kernel.run("shared = await Driver(flow).prepare(['db']).open()")
    query = "await Driver(flow).prepare(['rows'], within=shared).execute()"

    for version in (1, 2):
        below = f"def rows(db: list) -> int:\n    db.append({version})\n    return sum(db)"
        kernel.run(f"%%dataflow flow -aq\n{below}", "below")
        result = kernel.run(query).text

    assert result == "{'rows': 3}"
    kernel.run("%%dataflow flow -aq\ndef db() -> list: return [0]", "another")
    assert "'db' cannot be borrowed" in kernel.attempt(query).errors[0]["evalue"]


def test_functions_of_plain_cells_are_never_stale(kernel):
    kernel.run("def pool() -> list: return ['new']\ndef first(pool: list) -> str: return pool[0]")

    kernel.run("result = await Driver(pool, close_pool, first).prepare(['first']).execute()")

    assert kernel.value("(result, LOG)") == ({"first": "new"}, [("pool", None)])


def test_modules_of_hamiltons_own_magic_work(kernel):
    kernel.run("%load_ext hamilton.plugins.jupyter_magic")

    for number in (1, 2):
        kernel.run(f"%%cell_to_module theirs\ndef a() -> int: return {number}")
        assert outputs(kernel, "a", module="theirs") == {"a": number}


def test_autoreload_reaches_nodes_policies_and_shutdowns(own_kernel):
    kernel, path = own_kernel, own_kernel.folder / "edited.py"
    source = """
from sdax_hamilton import Acquisition, execution, shutdown
def db() -> list: return [{0!r}]
@shutdown(of=db)
def close_db(acquired: Acquisition[list]) -> None: print("closed", {0!r})
@execution(timeout={1})
def first(db: list) -> str: return db[0]
"""
    run = "await Driver(edited).prepare(['first']).execute()"
    path.write_text(source.format("old", 11))
    os.utime(path, (0, time.time() - 60))
    kernel.run("%load_ext sdax_hamilton\n%load_ext autoreload\n%autoreload 2")
    kernel.run("import edited")
    assert kernel.run(run).printed == "closed old\n"

    for step, (word, timeout) in enumerate([("newer", 11), ("newest", 22)]):
        path.write_text(source.format(word, timeout))
        os.utime(path, (0, time.time() - 30 + step * 10))
        cell = kernel.run(run)
        assert (cell.text, cell.printed) == (str({"first": word}), f"closed {word}\n")
        assert f"timeout {timeout} s" in kernel.value("Driver(edited).visualize().source")
