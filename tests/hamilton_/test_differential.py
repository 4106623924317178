"""Stock Hamilton's sync driver is the oracle for every form of a dataflow."""

import logging

import pytest
from hamilton.driver import Builder
from hamilton.lifecycle import GraphConstructionHook

from sdax_hamilton import Driver
from tests.hamilton_.catalogue import CONFIG, DECORATORS, INPUTS, dataflow, mounted, shape_for
from tests.hamilton_.stock import our_results, stock, stock_results

FORMS = [{"is_async": a, "postponed": p} for a in (False, True) for p in (False, True)]


def oracle(module):
    return stock_results(stock(module, config=CONFIG), INPUTS)


def ours(module):
    return our_results(Driver(module, config=CONFIG), INPUTS)


@pytest.mark.parametrize("name", DECORATORS)
@pytest.mark.parametrize("place", [lambda module: module, mounted], ids=["top", "subdag"])
def test_each_decorator(name, place):
    original = dataflow([name])
    expected = oracle(place(original))
    for form in FORMS:
        module = dataflow([name], **form)
        assert ours(place(module)) == expected, form
        assert len(module.CALLS) == len(original.CALLS)


@pytest.mark.parametrize("upper", DECORATORS)
def test_each_pair_that_hamilton_allows(upper, caplog):
    caplog.set_level(logging.CRITICAL, logger="hamilton")
    compared = 0
    for number, lower in enumerate(DECORATORS):
        if shape_for(upper, lower) is None:
            continue
        place = mounted if number % 3 == 0 else lambda module: module
        try:
            original = dataflow([upper, lower])
            expected = oracle(place(original))
        except Exception:
            continue
        for form in (FORMS[number % 2], FORMS[3 - number % 2]):
            module = dataflow([upper, lower], **form)
            assert ours(place(module)) == expected, (lower, form)
            assert len(module.CALLS) == len(original.CALLS), (lower, form)
        compared += 1
    assert compared >= 10


class KeepsTheGraph(GraphConstructionHook):
    def run_after_graph_construction(self, *, graph, **_):
        self.nodes = {
            node.name: node.as_dict() | {"is_input": node.is_external_input} for node in graph.nodes
        }


@pytest.mark.parametrize("name", DECORATORS)
@pytest.mark.parametrize("place", [lambda module: module, mounted], ids=["top", "subdag"])
def test_hooks_are_shown_the_same_graph(name, place):
    module, shown, expected = place(dataflow([name])), KeepsTheGraph(), KeepsTheGraph()
    Driver(module, config=CONFIG, adapters=[shown])
    Builder().with_modules(module).with_config(CONFIG).with_adapters(expected).build()
    if name.startswith("pipe"):  # A step shows its own function here, and the piped one there.
        for node in (*shown.nodes.values(), *expected.nodes.values()):
            del node["source"], node["version"]
    assert shown.nodes == expected.nodes
