"""Whatever is in a name or a message stays text, and breaks no view."""

import pytest

from sdax_hamilton import failure_tree
from sdax_hamilton._render.table import table_html, table_text
from sdax_hamilton._render.timeline import timeline
from tests.flows import build
from tests.render.reading import Page, Seen
from tests.render.watching import watched

FLOW = """
from typing import Literal
from hamilton.function_modifiers import parameterize, value

Odd = type(TEXT.replace("\\0", "").replace("\\ud800", ""), (Exception,), {})

class Unprintable(Exception):
    def __repr__(self): raise RuntimeError("no repr")
    __str__ = __repr__

@parameterize(**{TEXT: {"n": value(1)}})
def resource(n: int, given: Unprintable, mode: Literal[TEXT] = TEXT) -> Odd: return Odd()

@shutdown(of=resource, target_=TEXT)
def close(acquired: Acquisition[Odd]) -> None:
    error = Odd(TEXT)
    error.add_note(TEXT)
    raise error from Unprintable()
close.__name__ = Odd.__name__
"""
ATTRIBUTES = {"class", "style", "title", "open", "data-node"}
TEXTS = {
    "markup": ("<script>alert(1)</script><b>", None),
    "quotes": ('"\' onload="x" ]]> -->', None),
    "entities": ("&lt; &nope; &#0; &amp;", None),
    "dot": ("a:b:n -> {c}; \\N \\G \\l \\", None),
    "letters": ("数据 данные نص 🐧", None),
    "controls": ("a\nb\0\x1b[2J\ud800\ue000", "a\\nb\\x00\\x1b[2J\\ud800\\ue000"),
    "megabyte": ("x" * 1_000_000, "x" * 30),
}


@pytest.mark.parametrize(("text", "spelled"), TEXTS.values(), ids=TEXTS)
async def test_it_stays_text(text, spelled):
    spelled = spelled or text
    flow = build(FLOW, TEXT=text)
    plan, history = watched(flow, [text])
    scope = await plan.open(inputs={"given": flow.Unprintable()})
    with pytest.raises(ExceptionGroup) as caught:
        await scope.aclose()
    tree, chart = failure_tree(caught.value), timeline(history, 0)

    for markup in (tree._repr_html_(), table_html(history, 0), chart._repr_html_()):
        page = Page(markup)
        assert spelled in page.text
        assert "script" not in page.tags
        assert {key for key, _ in page.attributes} <= ATTRIBUTES
        assert len(markup.encode()) < 20_000
    for plain in (str(tree), table_text(history, 0), str(chart)):
        assert spelled in plain
        assert all(line.isprintable() for line in plain.split("\n"))
        assert len(plain) < 5_000
    assert "caused by Unprintable: <str() raised RuntimeError>" in str(tree)
    for drawing in (plan.visualize(), scope.visualize()):
        assert any(title.startswith(spelled) for title in Seen(drawing).boxes)
