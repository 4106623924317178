import random
import re
import sys
import venv

import graphviz
import pytest
from nbconvert.filters import clean_html

from sdax_hamilton import Driver
from sdax_hamilton._graph.model import Graph, Need, Node
from sdax_hamilton._graph.selection import select
from sdax_hamilton._render.graph import draw
from tests.flows import build
from tests.render.reading import Page, Seen, shown_svg

SHOP = """

def folder(root: str) -> str: return root
@shutdown(of=folder)
def remove_folder(acquired: Acquisition[str]) -> None: pass

def path(folder: str, name: str = "shop") -> str: return folder + name

@execution(timeout=10)
def db(path: str, region: str) -> dict: return {}
@shutdown(of=db, timeout=5)
def close_db(acquired: Acquisition[dict]) -> None: pass

def rate() -> float: return 1.0

@execution(retries=2)
def revenue(db: dict, rate: float) -> float: return rate
"""
FAN_OUT = """
from hamilton.htypes import Collect, Parallelizable

@contextlib.contextmanager
def pool() -> Iterator[str]: yield "pool"
def urls() -> Parallelizable[int]: yield from range(3)
@contextlib.contextmanager
def connection(pool: str, urls: int) -> Iterator[int]: yield urls
def page(connection: int) -> int: return connection
def pages(page: Collect[int]) -> list: return list(page)
@contextlib.contextmanager
def report(pages: list) -> Iterator[list]: yield pages
"""


@pytest.fixture
def driver():
    return Driver(build(SHOP), config={"region": "hunter2"})


@pytest.fixture
def plan(driver):
    return driver.prepare(["revenue"], override_nodes=["rate"])


def selection_of(needs, module=lambda name: "flow"):
    """Thousands of nodes, without the time that Hamilton takes to describe them."""
    nodes = {
        name: Node(name, int, tuple(Need(s, (int,)) for s in sources), int, name, module(name))
        for name, sources in needs.items()
    }
    return select(Graph(nodes, {}), ())


def test_each_box_says_its_kind_type_and_policy(plan):
    drawing = plan.visualize()
    assert isinstance(drawing, graphviz.Digraph)
    assert "hunter2" not in drawing.source
    assert Seen(drawing).boxes == {
        "root": ["INPUT", "root", "str"],
        "name": ["INPUT", "name", "str", "has a default"],
        "region": ["CONFIG", "region", "str"],
        "rate": ["OVERRIDE", "rate", "float"],
        "folder": ["RESOURCE", "folder", "str"],
        "remove_folder": ["SHUTDOWN", "remove_folder"],
        "path": ["path", "str"],
        "db": ["RESOURCE", "db", "dict", "timeout 10 s"],
        "close_db": ["SHUTDOWN", "close_db", "timeout 5 s"],
        "revenue": ["OUTPUT", "revenue", "float", "up to 3 attempts"],
    }


def test_arrows_are_told_apart_and_the_legend_names_them(plan):
    seen = Seen(plan.visualize())
    assert {("path", "db", "data"), ("db", "close_db", "ownership")} <= seen.arrows
    assert [set(a[:2]) for a in seen.arrows if a[2] == "release-order"] == [
        {"close_db", "remove_folder"}
    ]
    assert {"input", "resource", "output", "data", "ownership", "released before"} <= {*seen.texts}


def test_the_cleanup_view_keeps_resources_and_their_order(plan):
    seen = Seen(plan.visualize(view="cleanup"))
    assert seen.arrows == {("db", "folder", "release-order")}
    assert list(seen.boxes) == ["folder", "db"]
    assert "↳ close_db" in seen.boxes["db"]


def test_the_cleanup_view_of_no_resources_says_so(driver):
    seen = Seen(driver.prepare(["rate"]).visualize(view="cleanup"))
    assert seen.texts == ["No resources, so nothing to release."]


def test_a_driver_draws_every_node(driver):
    boxes = Seen(driver.visualize()).boxes
    assert (boxes["rate"], boxes["revenue"][0]) == (["rate", "float"], "revenue")


def test_a_projection_borrows():
    flow = build("""
        from hamilton.function_modifiers import extract_fields
        @extract_fields({"reader": int})
        def pipe() -> dict: return {"reader": 1}
        @shutdown(of=pipe, target_="pipe")
        def close(acquired: Acquisition[dict]) -> None: pass
    """)
    assert ("pipe", "reader", "borrow") in Seen(Driver(flow).visualize()).arrows


async def test_what_a_scope_lends_is_drawn_as_borrowed(driver):
    scope = await driver.prepare(["db"]).open(inputs={"root": "/"})
    seen = Seen(driver.prepare(["revenue"], within=scope).visualize())
    await scope.aclose()
    assert seen.boxes["db"] == ["BORROWED", "db", "dict"]
    assert seen.arrows == {("db", "revenue", "borrow"), ("rate", "revenue", "data")}


def test_a_fan_out_is_one_box_and_its_resources_go_before_what_they_share():
    plan = Driver(build(FAN_OUT)).prepare(["report"])
    assert Seen(plan.visualize()).texts.count("for each item of urls") == 1
    assert Seen(plan.visualize(view="cleanup")).arrows == {
        ("connection", "pool", "release-order"),
        ("report", "pool", "release-order"),
    }


async def test_a_scope_names_each_state(plan):
    scope = await plan.open(inputs={"root": "/"}, overrides={"rate": 1.0})
    await scope.step()
    boxes = Seen(scope.visualize()).boxes
    await scope.aclose()
    states = [boxes[name][-1] for name in ("folder", "db", "revenue")]
    assert states == ["● held", "✓ released", "✓ done"]


def test_it_shows_and_renders_with_no_dot(plan, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", str(tmp_path))
    drawing = plan.visualize()
    markup = drawing._repr_mimebundle_()["text/html"]
    assert Page(markup).tags == ["a", "div", "img", "pre"]
    assert "revenue" in Seen(shown_svg(markup)).boxes
    drawing.node("mine")
    drawing.render(tmp_path / "graph", format="svg")
    drawing.render(outfile=tmp_path / "other.pdf")
    assert "mine" in Seen((tmp_path / "graph.svg").read_text(encoding="utf-8")).texts
    assert (tmp_path / "other.pdf").read_bytes().startswith(b"%PDF")
    assert capfd.readouterr().err == ""


def test_a_terminal_gets_one_line(plan):
    assert "2 resources" in repr(plan.visualize())
    assert "\n" not in repr(plan.visualize())


@pytest.mark.parametrize(
    ("name", "mark"),
    [("g.svg", b"<svg"), ("g.PNG", b"\x89PNG"), ("g.pdf", b"%PDF"), ("g.dot", b"digraph")],
)
def test_the_suffix_chooses_the_format(plan, tmp_path, name, mark):
    plan.visualize(tmp_path / name)
    assert mark in (tmp_path / name).read_bytes()[:400]


def test_bad_arguments_are_refused_with_the_way_out(plan, tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'cleanup'"):
        plan.visualize(view="clean")
    with pytest.raises(ValueError, match=r"g\.bmp.*'\.svg'"):
        plan.visualize(tmp_path / "g.bmp")
    with pytest.raises(ValueError, match="view='cleanup'"):
        plan.visualize("cleanup")
    assert not list(tmp_path.iterdir())


def test_a_large_graph_folds_by_namespace_and_module():
    names = [f"{'sub.' * (n >= 1500)}n{n}" for n in range(2001)]
    chain = {name: names[n - 1 : n] for n, name in enumerate(names)}
    seen = Seen(draw(selection_of(chain)))
    assert seen.boxes == {"flow": ["flow", "1,500 nodes"], "sub": ["sub", "501 nodes"]}
    assert seen.arrows == {("flow", "sub", "data")}
    del chain[names[-1]]
    assert "2,000 nodes" in repr(draw(selection_of(chain)))


def test_a_graph_too_large_even_folded_is_refused():
    with pytest.raises(ValueError, match=r"2,001 boxes.*up to 2,000 boxes"):
        draw(selection_of({f"n{n}": [] for n in range(2001)}, module=str))


def test_an_input_to_every_link_of_a_long_chain_is_named_instead_of_joined():
    chain = {f"n{n}": ["x", f"n{n - 1}"] for n in range(150)}
    seen = Seen(draw(selection_of(chain)))
    assert {head for tail, head, _ in seen.arrows if tail == "x"} == {"n0"}
    assert seen.boxes["n149"][-1] == "← also takes x"


def test_an_input_to_a_short_chain_keeps_its_arrows():
    chain = {f"n{n}": ["x", f"n{n - 1}"] for n in range(13)}
    assert sum(tail == "x" for tail, _, _ in Seen(draw(selection_of(chain))).arrows) == 13


def test_of_many_long_arrows_only_the_longest_are_named():
    chain = {f"n{n}": [f"n{n - 1}", f"n{n // 2 - 2}"] for n in range(150)}
    seen = Seen(draw(selection_of(chain)))
    assert ("n3", "n10", "data") in seen.arrows
    assert seen.boxes["n149"][-1] == "← also takes n72"


def tangle(size, seed=0):
    """About two arrows into each node, from among the thirty before it."""
    rng = random.Random(seed)
    return {
        f"n{n}": {f"n{rng.randrange(max(n - 30, 0), n)}": 0 for _ in range(2 + (n % 4 == 0)) if n}
        for n in range(size)
    }


@pytest.mark.parametrize("per_module", [300, 30])
def test_no_arrow_passes_under_a_box_in_a_large_tangle(per_module):
    seen = Seen(draw(selection_of(tangle(300), lambda name: f"m{int(name[1:]) // per_module}")))
    assert len(seen.arrows) > 600
    assert seen.arrows_under_boxes() == set()


def test_long_names_that_differ_only_at_the_end_or_in_the_middle_read_differently():
    stem = "customer_features.rolling_purchase_amount_by_region_mean"
    names = [f"{stem}_{days}_days" for days in (7, 30, 90)]
    absurd = [f"{'x' * 200}{middle}{'x' * 200}" for middle in "ab"]
    boxes = Seen(draw(selection_of({name: [] for name in names + absurd}))).boxes
    assert set(names) < set(boxes)
    assert len(boxes) == 5


def test_shutdowns_of_one_name_say_what_they_release():
    texts = Seen(Driver(build(FAN_OUT)).visualize()).texts
    assert {"of pool", "of connection", "of report"} <= set(texts)


def test_six_descriptive_names_fit_a_cell_with_readable_text():
    names = [f"monthly_revenue_by_customer_segment_step_{n}" for n in range(6)]
    drawing = draw(selection_of({name: names[n - 1 : n] for n, name in enumerate(names)}))
    bundle = drawing._repr_mimebundle_()
    assert int(dict(Page(bundle["text/html"]).attributes)["width"]) < 800
    assert min(map(float, re.findall(r'font-size="(.+?)"', bundle["image/svg+xml"]))) >= 8


def test_modules_and_namespaces_are_framed_where_that_tells_them_apart():
    needs = {"a": [], "b": ["a"], "sub.x": ["b"], "sub.y": ["sub.x"], "c": ["sub.y"], "d": ["c"]}
    assert Seen(draw(selection_of(needs))).frames == ["sub"]
    two_modules = selection_of(needs, module=lambda name: "load" if name < "c" else "report")
    assert sorted(Seen(draw(two_modules)).frames) == ["load", "report", "sub"]


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ({"focus": "path", "depth": 0}, "path"),
        ({"focus": ["path"], "depth": 1}, "folder remove_folder name path db close_db"),
        ({"focus": ["path"]}, "root folder remove_folder name path db close_db revenue"),
        ({"focus": ["rate", "region"], "depth": 1}, "rate revenue region db close_db"),
        ({"focus": "db", "depth": 0, "view": "cleanup"}, "db"),
    ],
)
def test_focus_keeps_what_is_upstream_and_downstream(plan, arguments, kept):
    drawing = plan.visualize(**arguments)
    assert isinstance(drawing, graphviz.Digraph)
    assert set(Seen(drawing).boxes) == set(kept.split())


def test_focus_draws_a_part_of_a_graph_that_is_too_large():
    chain = {f"n{n}": [f"n{n - 1}"] for n in range(3000)}
    seen = Seen(draw(selection_of(chain, module=str), focus="n1500", depth=1))
    assert list(seen.boxes) == ["n1499", "n1500", "n1501"]
    assert "Out of focus: 2,998 nodes." in seen.texts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"focus": "revenu"}, "Did you mean 'revenue'"),
        ({"focus": [len]}, "name or a list of names"),
        ({"focus": []}, "at least one"),
        ({"depth": 1}, "at least one"),
        ({"focus": "db", "depth": -1}, "0 or more"),
        ({"focus": "db", "depth": True}, "0 or more"),
    ],
)
def test_a_bad_focus_is_refused(driver, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        driver.visualize(**arguments)


def test_a_sanitised_export_says_how_to_get_the_picture(plan):
    page = Page(clean_html(plan.visualize()._repr_mimebundle_()["text/html"]))
    assert page.tags[0] == "a"
    assert ("class", "anchor-link") in page.attributes
    assert page.text.endswith('untick "Sanitize HTML output" in the dialog.')


def test_layout_finds_a_graphviz_that_only_sys_path_knows_of(tmp_path, monkeypatch):
    venv.create(tmp_path / "bare", symlinks=True)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bare" / "bin" / "python"))
    (tmp_path / "pygraphviz.py").write_text("raise SystemExit('This is the working folder.')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")

    def one() -> int: ...

    assert b"<svg" in Driver(one).visualize().pipe(format="svg")
