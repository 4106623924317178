"""Each decorator, as it is put on the function `f(x, k=2)`, and dataflows made of them."""

import dataclasses
from typing import Any

from hamilton.function_modifiers.adapters import load_from, save_to
from hamilton.io.data_adapters import DataLoader, DataSaver

from tests.hamilton_.stock import POWER_USER, flow

CONFIG = {"mode": "on", "factor": 7, **POWER_USER}
INPUTS = {"x": 3, "y": 5}

SHAPES = {
    "dict": ("dict", "{'a': x * k}"),
    "frame": ("pd.DataFrame", "pd.DataFrame({'a': [x * k]})"),
    "tuple": ("tuple[int, dict]", "(x * k, {})"),
    "int": ("int", "x * k"),
}
ANY = tuple(SHAPES)

DECORATORS = {
    "config.when": ("config.when(mode='on')", ANY),
    "config.when_not_in": ("config.when_not_in(mode=['off'])", ANY),
    "tag": ("tag(team='data')", ANY),
    "tag_outputs": ("tag_outputs(f={'team': 'data'})", ANY),
    "cache": ("cache(behavior='recompute')", ANY),
    "ray": ("metadata.ray_remote_options(num_cpus=1)", ANY),
    "schema": ("schema.output(('a', 'int'))", ["frame"]),
    "parameterize": ("parameterize(p={'k': value(4)}, q={'x': source('y')})", ANY),
    "parameterize_values": ("parameterize_values('k', {('p', 'doc'): 4})", ANY),
    "parameterize_sources": ("parameterize_sources(p={'x': 'y'})", ANY),
    "parameterize_extract_columns": (
        "parameterize_extract_columns(ParameterizedExtract(('c',), {'k': value(4)}))",
        ["frame"],
    ),
    "inject": ("inject(k=source('y'))", ANY),
    "extract_columns": ("extract_columns('a', 'filled', fill_with=0)", ["frame"]),
    "extract_fields": ("extract_fields({'a': int, 'filled': int}, fill_with=0)", ["dict"]),
    "unpack_fields": ("unpack_fields('first', 'second')", ["tuple"]),
    "does": ("does(_replacement, number='x')", ANY),
    "pipe_input": ("pipe_input(step(_add, by=source('y')), step(_add).when(mode='on'))", ANY),
    "pipe_output": ("pipe_output(step(_keep), step(_keep).when(mode='off'))", ANY),
    "check_output": ("check_output(range=(0, 1000), importance='fail')", ["int"]),
    "check_output_custom": ("check_output_custom(Passes('fail'))", ANY),
    "subdag": ("subdag(_inner.x, inputs={'seed': source('y')}, config={'k': 6})", ANY),
    "parameterized_subdag": (
        "parameterized_subdag(_inner, p={'inputs': {'seed': value(1)}}, "
        "q={'inputs': {'seed': source('y')}})",
        ANY,
    ),
    "resolve": ("resolve_from_config(decorate_with=lambda factor: inject(k=value(factor)))", ANY),
    "load_from": ("_load(inject_='x', number=source('y'))", ANY),
    "save_to": ("_save(output_name_='saved', label=value('here'))", ANY),
    "dataloader": ("dataloader()", ["tuple"]),
    "datasaver": ("datasaver()", ["dict"]),
    "own wrapper": ("copies()", ANY),
    "own split": ("splits()", ANY),
    "own feeder": ("feeds()", ANY),
    "own expander": ("twins()", ANY),
}

HELPERS = """
import copy, inspect

class Passes(quality.DataValidator):
    def applies_to(self, datatype): return True
    def description(self): return ""
    @classmethod
    def name(cls): return "passes"
    def validate(self, dataset): return quality.ValidationResult(True, "")

def _checked_copy(result):
    assert not inspect.isawaitable(result)
    return copy.copy(result)

class copies(base.NodeDecorator):
    def __init__(self): super().__init__(None)
    def decorate_node(self, node_):
        def wrapper(**kwargs):
            assert kwargs.keys() <= node_.input_types.keys()
            return _checked_copy(node_.callable(**kwargs))
        return node_.copy_with(callabl=wrapper)

class splits(base.NodeTransformer):
    def __init__(self): super().__init__(None)
    def validate(self, fn): pass
    def transform_node(self, node_, config, fn):
        early = node_.name + "_early"
        return [
            node_.copy_with(name=early, callabl=lambda **kwargs: node_.callable(**kwargs)),
            node.Node(node_.name, node_.type, "", lambda **kwargs: kwargs[early],
                      input_types={early: node_.type}),
        ]

class feeds(base.NodeTransformer):
    def __init__(self): super().__init__(None)
    def validate(self, fn): pass
    def transform_node(self, node_, config, fn):
        first, (hint, _) = next(iter(node_.input_types.items()))
        fed = node_.name + "_fed"
        return [
            node.Node(fed, hint, "", lambda **kwargs: kwargs[first],
                      input_types={first: node_.input_types[first]}),
            node_.reassign_inputs({first: fed}),
        ]

class twins(base.NodeExpander):
    def validate(self, fn): pass
    def expand_node(self, node_, config, fn):
        def wrapper(**kwargs): return node_.callable(**kwargs)
        return [node_.copy_with(name=name, callabl=wrapper) for name in ("p", "q")]
"""
FUNCTIONS = """
{define} _add(number: int, by: int = 10) -> int: return number + by
{define} _keep(result: {hint}) -> {hint}: return result
{define} _replacement(number: int, k: int) -> {hint}:
    x = number
    CALLS.append(result := {result})
    return result

{decorators}
{define} f(x: int, k: int = 2) -> {hint}:
    {body}
"""


@dataclasses.dataclass
class Loader(DataLoader):
    number: int

    @classmethod
    def applicable_types(cls):
        return [int]

    @classmethod
    def name(cls):
        return "number"

    def load_data(self, type_):
        return self.number + 100, None


@dataclasses.dataclass
class Saver(DataSaver):
    label: str

    @classmethod
    def applicable_types(cls):
        return [Any]

    @classmethod
    def name(cls):
        return "nowhere"

    def save_data(self, data):
        return {"label": self.label, "data": data}


_helpers = flow(HELPERS)
NAMES = {
    **{name: getattr(_helpers, name) for name in ("Passes", "copies", "splits", "feeds", "twins")},
    "_load": load_from.decorator_factory([Loader]),
    "_save": save_to.decorator_factory([Saver]),
}


def shape_for(*names):
    """A return type that all these decorators take, or `None`."""
    return next((s for s in SHAPES if all(s in DECORATORS[name][1] for name in names)), None)


def dataflow(names, *, is_async=False, postponed=False, above="", after=""):
    """A module whose `f` has these decorators. Its `CALLS` lists each raw result."""
    hint, result = SHAPES[shape_for(*names)]
    define = "async def" if is_async else "def"
    source = FUNCTIONS.format(
        define=define,
        hint=hint,
        result=result,
        decorators="\n".join([above, *(f"@{DECORATORS[name][0]}" for name in names)]),
        body="pass" if "does" in names else f"CALLS.append(result := {result}); return result",
    )
    if "does" in names:  # Hamilton takes only a sync body for empty.
        source = source.replace("async def f(", "def f(")
    if "datasaver" in names:  # Hamilton refuses its postponed `-> dict` as the module is imported.
        postponed = False
    inner = flow(f"{define} x(seed: int) -> int: return seed + 1", postponed=postponed)
    return flow(source + after, postponed=postponed, CALLS=[], _inner=inner, **NAMES)


def mounted(module):
    """A module that mounts another twice."""
    source = """
        @subdag(inner, inputs={"x": source("y")})
        def left(unused: int = 0) -> int: return 1
        @subdag(inner, inputs={"x": value(9)})
        def right(unused: int = 0) -> int: return 2
    """
    return flow(source, inner=module)
