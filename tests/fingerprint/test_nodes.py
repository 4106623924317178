"""The fingerprint of a whole node, under each of Hamilton's decorators."""

import pytest

from sdax_hamilton._fingerprint import Reader
from sdax_hamilton._hamilton.build import build_graph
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
