"""The fingerprint of a whole node, under each of Hamilton's decorators."""

import pytest

from sdax_hamilton._fingerprint import Reader, Unreadable
from sdax_hamilton._hamilton.build import build_graph
from tests.fingerprint.edits import versions
from tests.flows import build
from tests.hamilton_.catalogue import CONFIG, DECORATORS, dataflow, mounted


def digests(module, config=CONFIG, **options):
    reader = Reader(**options)
    nodes = build_graph([module], config).nodes
    return {name: reader.node(node).digest for name, node in nodes.items()}


@pytest.mark.parametrize("name", DECORATORS)
@pytest.mark.parametrize("is_async", [False, True])
def test_every_decorator_can_be_read_and_the_same_text_agrees(name, is_async):
    one, other = (mounted(dataflow([name], is_async=is_async)) for _ in range(2))
    assert digests(one) == digests(other)


HEAD = """
from hamilton.function_modifiers import *
def _add(n: int, by: int = 1) -> int: return n + by
"""
EDITS = {
    "one binding": (
        "@parameterize(p={'k': value(«1|2»)}, q={'k': value(5)})\ndef f(k: int) -> int: return k",
        {"p"},
    ),
    "swapped sources": (
        "@inject(«a=source('x'), b=source('y')|a=source('y'), b=source('x')»)\n"
        "def f(a: int, b: int) -> int: return a - b",
        {"f"},
    ),
    "group": (
        "@inject(a=group(source('x'), value(«1|2»)))\ndef f(a: list[int]) -> int: return sum(a)",
        {"f"},
    ),
    "step's argument": (
        "@pipe_input(step(_add, by=value(«1|2»)).named('s', namespace=None))\n"
        "def f(x: int) -> int: return x",
        {"s"},
    ),
    "step's code": (
        "def _s(n: int) -> int: return «1|2»\n@pipe_output(step(_s).named('s', namespace=None))\n"
        "def f(x: int) -> int: return x",
        {"f.s"},
    ),
    "does": (
        "def _g(x: int) -> int: return «1|2»\n@does(_g)\ndef f(x: int) -> int: pass",
        {"f"},
    ),
    "fill": (
        "@extract_fields({'a': int}, fill_with=«1|2»)\ndef f() -> dict: return {}",
        {"f"},
    ),
    "check": (
        "@check_output(range=(0, «1|2»), importance='fail')\ndef f() -> int: return 1",
        {"f", "f_range_validator"},
    ),
    "subdag's input": (
        "def _g(k: int) -> int: return k\n_g.__name__ = 'g'\n"
        "@subdag(_g, inputs={'k': value(«1|2»)})\ndef f(g: int) -> int: return g",
        {"f.k"},
    ),
    "subdag's config": (
        "def _g(k: int) -> int: return k\n_g.__name__ = 'g'\n"
        "@subdag(_g, config={'k': «1|2»})\ndef f(g: int) -> int: return g",
        {"f.k"},
    ),
    "loader": (
        "@load_from.json(path=value('«a|b».json'))\ndef f(data: dict) -> dict: return data",
        {"f.load_data.data", "f.select_data.data"},
    ),
    "tags, policy and docstring": (
        "@tag(team='«a|b»')\n@execution(retries=«1|2»)\n@inject(k=value(1))\n"
        "def f(k: int) -> int:\n  '«a|b»'\n  return k",
        set(),
    ),
}


def changed(before, after):
    assert before.keys() == after.keys()
    return {name for name in before if before[name] != after[name]}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_the_nodes_that_it_bears_on_and_no_others(name):
    source, expected = EDITS[name]
    before, after = (digests(build(HEAD + text)) for text in versions(source))
    assert changed(before, after) == expected


def test_config_that_a_decorator_resolves_counts():
    module = dataflow(["resolve"])
    assert changed(digests(module), digests(module, {**CONFIG, "factor": 8})) == {"f"}


def test_an_ignored_parameter_may_be_bound_to_anything():
    source = HEAD + "@inject(k=value(object()))\ndef f(k: object) -> int: return 1"
    assert digests(build(source), ignore=["k"]) == digests(build(source), ignore=["k"])
    with pytest.raises(Unreadable, match="`f`"):
        digests(build(source))


def test_a_file_that_a_binding_or_a_default_names_counts_except_for_a_resource(tmp_path):
    source = """
@load_from.json(path=value(PATH))
def loaded(data: dict) -> dict: return data
@inject(path=value(PATH))
def bound(path: str) -> int: return 1
def defaulted(path: str = PATH) -> int: return 1
@save_to.json(path=value(PATH), output_name_="saver")
def saved() -> dict: return {}
@contextlib.contextmanager
def db(path: str = PATH) -> Iterator[int]: yield 1
"""
    path = tmp_path / "a.json"
    path.write_text("{}")
    module = build(HEAD + source, PATH=str(path))
    before = digests(module)
    path.write_text("{ }")
    loading = {"loaded.load_data.data", "loaded.select_data.data"}
    assert changed(before, digests(module)) == {*loading, "bound", "defaulted"}
