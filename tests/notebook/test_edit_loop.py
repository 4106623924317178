"""Cells that are edited, run again and deleted, in any order, and the file that they save."""

import os
import re
import time

import pytest

BASE = "def base() -> int:\n    return 1"
STORE = """
import contextlib, enum
from collections.abc import Iterator
from dataclasses import dataclass

LIMIT = 3

class NotFound(Exception): ...

class Kind(enum.Enum):
    SHOP = 1

@dataclass
class Store:
    kind: Kind = Kind.SHOP

    def get(self):
        raise NotFound(LIMIT)

@contextlib.contextmanager
def store() -> Iterator[Store]:
    yield Store()
"""
USES_STORE = """
def found(store: Store) -> list:
    try:
        store.get()
    except NotFound:
        return [isinstance(store, Store), store.kind is Kind.SHOP, store == Store()]
"""


@pytest.fixture
def file(kernel, tmp_path):
    return tmp_path / "flow.py"


def total(number):
    return f"def total(base: int) -> int:\n    return base + {number}"


def result(kernel, name, options=""):
    kernel.run(f"result = await Driver(flow).prepare([{name!r}], {options}).execute()")
    return kernel.value("result")[name]


def imported(file):
    namespace = {}
    exec(compile(file.read_text(), file, "exec"), namespace)
    return namespace


def label(kernel):
    """That of the last cell."""
    return kernel.value("f'In[{get_ipython().displayhook.exec_result.execution_count - 1}]'")


@pytest.mark.parametrize("ids", [("one", "two", "three"), (None, None, None)])
def test_the_cell_that_ran_last_wins_in_the_module_and_the_file(kernel, file, ids):
    kernel.run(f"%%dataflow flow -q\n{BASE}", ids[0])
    kernel.run(f"%%dataflow flow -aq\nSTEP = 1\n{total(10)}", ids[1])
    kernel.run(f"%%dataflow flow -aq\nSTEP = 2; OTHER = 5\n{total(20)}", ids[2])
    assert result(kernel, "total") == 21

    kernel.run(f"%%dataflow flow -aq -w {file}\nSTEP = 3\n{total(30)}", ids[1])

    assert (result(kernel, "total"), kernel.value("flow.STEP")) == (31, 3)
    saved = imported(file)
    assert (saved["total"](1), saved["STEP"], saved["OTHER"]) == (31, 3, 5)
    assert file.read_text().count("def total") == 1


def test_a_helper_can_be_redefined_though_an_earlier_cell_has_called_it(kernel):
    first = "def _rate(): return 1\ndef _tax(): return _rate()\nAT_FIRST = _tax()"
    kernel.run(f"%%dataflow flow -q\n{first}", "one")

    kernel.run("%%dataflow flow -aq\ndef _rate(): return 2", "two")

    assert kernel.value("(flow.AT_FIRST, flow._tax())") == (1, 2)


def test_a_first_cell_that_raises_runs_once_and_keeps_the_module(kernel):
    kernel.run(f"%%dataflow flow -q\n{BASE}", "one")
    kernel.run(f"%%dataflow flow -aq\n{total(10)}", "two")

    assert kernel.attempt("%%dataflow flow -q\nprint('ran')\n1 / 0", "one").printed == "ran\n"
    assert result(kernel, "total") == 11


def test_a_resource_can_be_redefined_below_its_shutdown(kernel):
    first = """
from sdax_hamilton import Acquisition, shutdown
def db() -> str: return "old"
@shutdown(of=db)
def close_db(acquired: Acquisition[str]) -> None: print("closed", acquired.value)
def size(db: str) -> int: return len(db)
"""
    kernel.run(f"%%dataflow flow -q{first}", "one")
    kernel.run("%%dataflow flow -aq\ndef db() -> str: return 'newer'", "two")

    assert kernel.run("await Driver(flow).prepare(['size']).execute()").printed == "closed newer\n"


@pytest.mark.parametrize("ids", [("one", "two"), (None, None)])
def test_the_first_cell_keeps_the_appended_ones_until_it_is_reset(kernel, ids):
    kernel.run(f"%%dataflow flow -q\n{BASE}", ids[0])
    kernel.run(f"%%dataflow flow -aq\n{total(10)}", ids[1])

    again = kernel.run("%%dataflow flow -q\ndef base() -> int: return 2", ids[0])
    assert "Kept the appended cells, with 'total'" in again.printed
    assert result(kernel, "total") == 12

    reset = kernel.run(f"%%dataflow flow -q --reset\n{BASE}", ids[0])
    assert "Dropped the appended cells, with 'total'" in reset.printed
    assert kernel.value("Driver(flow).nodes") == ("base",)


def test_another_cell_starts_the_module_anew_and_says_what_went(kernel):
    kernel.run(f"%%dataflow flow -q\n{BASE}", "one")
    kernel.run(f"%%dataflow flow -aq\n{total(10)}", "two")

    assert "'total'" in kernel.run(f"%%dataflow flow -q\n{BASE}", "three").printed
    assert kernel.value("Driver(flow).nodes") == ("base",)


def test_a_class_that_two_cells_use_can_be_renamed_one_cell_at_a_time(kernel, file):
    first = "%%dataflow flow -w {0}\nclass {1}: ...\ndef thing() -> {1}: return {1}()"
    second = "%%dataflow flow -aq -w {0}\ndef name(thing: {1}) -> str: return type(thing).__name__"
    kernel.run(first.format(file, "Old"), "one")
    kernel.run(second.format(file, "Old"), "two")
    broken = label(kernel)
    kernel.run("%%dataflow flow -aq\ndef other() -> int: return 1", "three")

    printed = kernel.run(first.format(file, "New"), "one").printed
    assert f"Left out cell {broken}, with 'name', until it fits again" in printed
    assert "name 'Old' is not defined" in printed
    assert sorted(kernel.value("Driver(flow).nodes")) == ["other", "thing"]
    assert {"Old", "name"} <= imported(file).keys()

    kernel.run(second.format(file, "New"), "two")
    assert result(kernel, "name") == "New"
    assert "Old" not in imported(file)


@pytest.mark.parametrize("options", ["", "-a", "-q", "-aq"])
@pytest.mark.parametrize("bad", ["def base(x) -> int: ...", "def base(:", "1 / 0"])
def test_a_cell_that_fails_changes_neither_module_nor_file(kernel, file, options, bad):
    kernel.run(f"%%dataflow flow -q -w {file}\n{BASE}", "one")
    kernel.run("import sys; before = flow")
    saved = file.read_text()

    cell = kernel.attempt(f"%%dataflow flow {options} -w {file}\n{bad}", "two")

    assert cell.errors or "UsageError" in cell.printed
    assert kernel.value("flow is before is sys.modules['flow']")
    assert file.read_text() == saved
    kernel.run(f"%%dataflow flow -aq\n{total(10)}", "three")
    assert result(kernel, "total") == 11


@pytest.mark.parametrize(
    ("name", "edit", "why"),
    [("flow", "# Mine.\n", "has been edited"), ("other", "", "holds the dataflow 'flow'")],
)
def test_only_force_replaces_edits_by_hand_or_another_dataflow(kernel, file, name, edit, why):
    kernel.run(f"%%dataflow flow -q -w {file}\n{BASE}")
    file.write_text(saved := file.read_text() + edit)
    cell = f"%%dataflow {name} -q -w {file} {{}}\n{BASE}0"

    assert why in kernel.attempt(cell.format("")).printed
    assert (file.read_text(), kernel.value("flow.base()")) == (saved, 1)
    kernel.run(cell.format("--force"))
    assert imported(file)["base"]() == 10


def test_running_all_cells_afresh_never_leaves_the_file_without_its_appended_nodes(kernel, file):
    kernel.run(f"%%dataflow flow -q -w {file}\n{BASE}", "one")
    kernel.run(f"%%dataflow flow -aq -w {file}\n{total(10)}", "two")
    kernel.run("import sys; del flow, sys.modules['flow']")

    first = kernel.run(f"%%dataflow flow -q -w {file}\n{BASE}0", "one")
    assert "it has 'total', which this module lacks" in first.printed
    assert "total" in imported(file)

    kernel.run(f"%%dataflow flow -aq -w {file}\n{total(10)}", "two")
    assert imported(file)["base"]() == 10
    kernel.run(f"%%dataflow flow -aq -w {file}\ndef renamed() -> int: return 1", "two")
    assert "total" not in imported(file)


def test_a_kept_resource_is_still_of_its_class_after_cells_are_run(kernel):
    kernel.run(f"%%dataflow flow -q{STORE}", "one")
    kernel.run("shared = await Driver(flow).prepare(['store']).open()")

    kernel.run(f"%%dataflow flow -aq\nimport enum{USES_STORE}", "two")
    assert result(kernel, "found", "within=shared") == [True] * 3

    kernel.run(f"%%dataflow flow -q\n# Moved down.{STORE}{BASE}", "one")
    assert result(kernel, "found", "within=shared") == [True] * 3


def test_a_class_is_made_again_when_what_it_uses_changes(kernel):
    cell = (
        "%%dataflow flow -q\ndef _rate(): return RATE\nclass Tax:\n  def of(self): return _rate()"
    )
    kernel.run(f"{cell}\nRATE = 1", "one")
    kernel.run(f"{cell}\nRATE = 2", "one")
    assert kernel.value("flow.Tax().of()") == 2

    kernel.run("%%dataflow flow -aq\nRATE = 3", "two")
    assert kernel.value("flow.Tax().of()") == 3


def test_a_class_sees_an_import_that_was_added_for_it(kernel):
    (kernel.folder / "late_import.py").write_text("RATE = 4")
    cell = "%%dataflow flow -q\nclass Tax:\n  def of(self): return late_import.RATE"
    kernel.run(cell, "one")

    kernel.run(f"{cell}\nimport late_import", "one")

    assert kernel.value("flow.Tax().of()") == 4


def test_a_class_and_the_nodes_share_one_state(kernel):
    first = "%%dataflow flow -q\nSEEN = []\nclass Door:\n  def open(self): SEEN.append('open')"
    kernel.run(first, "one")
    kernel.run("door = flow.Door()")

    kernel.run(f"%%dataflow flow -aq\n{BASE}", "two")
    assert kernel.value("door.open() or flow.SEEN") == ["open"]

    for _ in range(2):
        kernel.run("%%dataflow flow -aq\nSEEN.append('cell')", "two")
        assert kernel.value("flow.Door().open() or flow.SEEN") == ["cell", "open"]


def test_a_base_class_never_meets_two_versions_of_a_subclass(kernel):
    first = """
class Base:
    tables = []
    def __init_subclass__(cls): cls.tables.append(cls.table)
"""
    kernel.run(f"%%dataflow flow -q{first}", "one")
    for table in ("users", "people"):
        kernel.run(f"%%dataflow flow -aq\nclass User(Base): table = {table!r}", "two")

    assert kernel.value("flow.Base.tables") == ["people"]


def test_a_new_driver_takes_the_types_that_autoreload_has_reloaded(own_kernel):
    kernel, types = own_kernel, own_kernel.folder / "shop_types.py"
    source = "SIZE = {0}\nclass Store:\n    limit = {0}\n    def size(self): return {0} * SIZE\n"
    types.write_text(source.format(1))
    os.utime(types, (0, time.time() - 60))
    (kernel.folder / "shop_nodes.py").write_text(
        "import shop_types\nfrom shop_types import Store\n"
        "def store() -> Store: return shop_types.Store()\n"
        "def size(store: shop_types.Store) -> int: return store.size()\n"
    )
    kernel.run("%load_ext autoreload\n%autoreload 2 --full")
    kernel.run("import shop_nodes, shop_types")
    run = "await Driver(shop_nodes).prepare(['size']).execute()"
    assert kernel.run(run).text == "{'size': 1}"

    types.write_text(source.format(2))

    assert kernel.run(run).text == "{'size': 4}"
    assert kernel.value("shop_nodes.Store is not shop_types.Store")


def test_errors_in_an_appended_cell_name_that_cell_and_its_line(kernel):
    kernel.run(f"%%dataflow flow -q\n{BASE}", "one")
    kernel.run("%%dataflow flow -aq\n\ndef total(base: int) -> int:\n    return base // 0", "two")
    cell = label(kernel)
    kernel.run(f"%%dataflow flow -q\n\n\n{BASE}", "one")

    text = kernel.attempt("await Driver(flow).prepare(['total']).execute()").text

    assert f"Cell {cell}, line 4, in total\n      return base // 0" in text
    assert "line 3)" in kernel.attempt("%%dataflow flow -aq\n\ndef (", "two").errors[0]["evalue"]


@pytest.mark.parametrize("bad", ["1 / 0", "def ("])
def test_an_error_of_the_cell_itself_is_not_buried_in_our_frames(kernel, bad):
    kernel.run(f"%%dataflow flow -q\n{BASE}", "one")

    (error,) = kernel.attempt(f"%%dataflow flow -aq\n\n{bad}", "two").errors

    shown = re.sub(r"\x1b\[[\d;]*m", "", "".join(error["traceback"]))
    assert f"Cell {label(kernel)}, line 3" in shown
    assert "dataflow_module" not in shown


def test_a_plain_cell_is_named_as_ipython_names_it(kernel):
    failed = kernel.attempt("def bad() -> int:\n    1 / 0\nawait plan_of(bad).execute()")

    assert f"Cell {label(kernel)}, line 2, in bad" in failed.text


def test_an_appended_cell_may_import_from_the_future(kernel, file):
    kernel.run(f'%%dataflow flow -q\n"""About it."""\n{BASE}', "one")
    later = "from __future__ import annotations\ndef later() -> Later: ...\nclass Later: ..."

    kernel.run(f"%%dataflow flow -aq -w {file}\n{later}", "two")

    assert kernel.value("flow.later.__annotations__") == {"return": "Later"}
    saved = imported(file)
    assert (saved["__doc__"], saved["later"].__annotations__) == ("About it.", {"return": "Later"})


def test_a_node_that_uses_a_variable_of_the_notebook_is_told_why_it_cannot(kernel):
    kernel.run("rate = 2")
    kernel.run("%%dataflow flow -q\ndef a() -> int: return rate\ndef b() -> int: return typo")
    run = "await Driver(flow).prepare([{!r}]).execute()"

    assert "does not see the notebook's 'rate'" in kernel.attempt(run.format("a")).text
    assert "notebook" not in kernel.attempt(run.format("b")).text
