"""A few long walks through JupyterLab and Notebook 7, which share one server."""

import os
import re
import sqlite3
from contextlib import closing

import ipykernel
import nbconvert
import nbformat
import psutil
import pytest
from playwright.sync_api import expect

from tests.notebook.kernels import ABORTED, COMMITTED, PRELUDE
from tests.notebook.lab import CHROMIUM, TOUR, running_lab

HEARS_DURING_A_CELL = ipykernel.version_info >= (7,)
OPEN = "scope = await plan.open(inputs=AT_ONCE)"
LOG = "print(LOG); LOG.clear()"
SPY = """\
import functools, pandas, sdax_hamilton
pandas.options.display.notebook_repr_html = False  # Its own HTML does not survive an export.
EVENTS = []
sdax_hamilton.Driver = functools.partial(sdax_hamilton.Driver, observers=[EVENTS.append])"""
RELEASES = "print(*(f'{type(e).__name__}:{e.node}' for e in EVENTS if hasattr(e, 'node')))"
LARGE = """
import types
def chain(name, first, count):
    module = types.ModuleType(name)
    nodes = (f"def n{n}(n{n - 1}: int) -> int: return 1" for n in range(first, first + count))
    exec("\\n".join(nodes), vars(module))
    return module
large = Driver(chain("early", 1, 40), chain("late", 41, 40)).prepare(["n80"])
"""
HOSTILE = """
class Evil:
    def _repr_html_(self):
        return "<b>rich</b><img src=x onerror='window.hacked = 1'><a href='javascript:1'>link</a>"

def odd() -> Evil:
    "<img src=x onerror='window.hacked = 1'>"
    return Evil()

@contextlib.contextmanager
def evil(odd: Evil) -> Iterator[int]:
    yield 1
    raise ValueError("<img src=x onerror='window.hacked = 1'><script>window.hacked = 1</script>")

scope = await Driver(odd, evil).prepare(["odd", "evil"]).open()
"""
IMPORT_SHOP = """
%load_ext sdax_hamilton
import os, shop
from sdax_hamilton import Driver
print(os.getpid())
"""
SHOP = """
import asyncio, contextlib, os, sqlite3, subprocess, sys, time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

def _wait_for(name):
    Path("waiting").touch()
    while not os.path.exists(name):
        time.sleep(0.01)
    os.remove(name)
    os.remove("waiting")

@contextlib.contextmanager
def db(password: str = "swordfish") -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect("shop.db")) as connection, connection:
        connection.execute("create table if not exists orders (id)")
        yield connection

def order(db: sqlite3.Connection) -> int:
    db.execute("insert into orders values (1)")
    return 1

def checked(order: int) -> int:
    _wait_for("go")
    return order

def mailed(checked: int) -> None:
    Path("mailed").touch()

@contextlib.contextmanager
def helper() -> Iterator[int]:
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        Path("pid").write_text(str(child.pid))
        try:
            yield child.pid
        finally:
            child.kill()

@contextlib.asynccontextmanager
async def stuck(helper: int) -> AsyncIterator[int]:
    try:
        yield 1
    finally:
        await asyncio.Future()
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no `chromium` on PATH.")
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


def row(outputs, name):
    return outputs.locator(".sdax-table tr:visible", has_text=re.compile(f"^{name}"))


def press(outputs, label):
    outputs.get_by_role("button", name=label, exact=True).first.click()


def turn_to(outputs, tab):
    outputs.get_by_role("tab", name=tab).click()


def expect_picture(image):
    expect(image).to_be_visible()
    expect(image).not_to_have_js_property("naturalWidth", 0)


def box(outputs, name):
    return outputs.locator(
        ".box", has=outputs.page.locator("title", has_text=re.compile(f"^{name}$"))
    )


def marks(outputs, *names):
    return [box(outputs, name).get_attribute("data-mark") for name in names]


def test_the_tour_runs_and_reads_well_once_saved_or_exported(lab):
    lab.copy(TOUR, inserted=[(0, SPY), (1, RELEASES)])
    with lab.open(TOUR.name) as notebook:
        notebook.run_above("scope = await plan.open")
        drawing = notebook.cell("plan.visualize()")
        expect(box(drawing, "summary")).to_be_visible()
        expect(drawing.locator(".sdax-graph img")).to_be_hidden()

        table = notebook.start("scope = await plan.open").locator(".sdax-explorer")
        expect(table).to_contain_text("download running")
        expect(notebook.cell("scope = await plan.open")).to_contain_text("[*]")
        expect(table).to_contain_text("7 of 7 nodes done")
        expect(box(table, "db")).to_contain_text("held")
        expect(notebook.run('execute_fetchall("SELECT island')).to_contain_text("Biscoe")

        press(table, "Close")
        table = notebook.cell("scope = await plan.open").locator(".jp-OutputArea")
        expect(table.get_by_role("button")).to_have_count(0)
        for name in ("server", "client", "staging", "db"):
            expect(row(table, name)).to_contain_text("released")
        order = notebook.run(RELEASES).get_by_text("Ended").inner_text().split()
        for first, second in ("client", "server"), ("db", "staging"):
            assert order.index(f"ReleaseEnded:{first}") < order.index(f"ReleaseStarted:{second}")

        tree = notebook.run("broken.execute").locator(".sdax-tree").last
        expect(tree).to_contain_text("root cause")
        folded = tree.get_by_text(re.compile(r"core\.py:\d+")).first
        expect(folded).to_be_hidden()
        tree.get_by_text("frames in aiosqlite").click()
        expect(folded).to_be_visible()
        notebook.save()

    (lab.folder / "untrusted.ipynb").write_text(
        (lab.folder / TOUR.name).read_text().replace("five-minute", "short")
    )
    with lab.open("untrusted.ipynb", route="notebooks") as notebook:
        expect_picture(notebook.cell("plan.visualize()").locator(".sdax-graph img"))
        table = notebook.cell("scope = await plan.open")
        expect(row(table, "db")).to_contain_text("released")
        expect(table.get_by_text("untick")).to_be_hidden()
        table.get_by_text("Graph", exact=True).click()
        expect_picture(table.locator(".sdax-graph img"))

    with closing(lab.browser.new_page()) as page:
        page.route("**", lambda request: request.abort())
        for is_sanitised in True, False:
            exporter = nbconvert.HTMLExporter(sanitize_html=is_sanitised)
            page.set_content(exporter.from_filename(lab.folder / TOUR.name)[0])
            text = "".join(page.locator(".jp-OutputArea").all_inner_texts())
            assert re.search(r"db\s+✓ released", text)
            assert "root cause" in text
            assert not re.search("base64|<(th|details|img|style)", text)
            assert ('untick "Sanitize HTML output"' in text) == is_sanitised
            assert page.locator(".sdax-graph img:visible").count() == 3 * (not is_sanitised)


def test_every_button_and_tab(lab):
    slow = "await plan.execute(inputs={'delay': 600})"
    lab.write("all.ipynb", "%load_ext sdax_hamilton" + PRELUDE, OPEN, LOG, slow, "%scopes", HOSTILE)
    with lab.open("all.ipynb") as notebook:
        keyboard = notebook.page.keyboard

        def expect_log(entries):
            expect(notebook.run(LOG)).to_have_text(str(entries))

        notebook.run_above(OPEN)
        scope = notebook.run(OPEN)
        panel = scope.locator(".sdax-panel")
        box(scope, "session").click()
        expect(panel).to_contain_text("def close_session")
        expect(row(scope, "session")).to_have_class("sdax-chosen")
        assert marks(scope, "pool", "answer", "delay") == ["needed", "fed", "aside"]
        turn_to(scope, "Timeline")
        expect(scope.locator(".sdax-chosen").first).to_contain_text("session")
        scope.locator(".sdax-page tr", has_text="answer").click()
        expect(box(scope, "answer")).to_have_attribute("data-mark", "chosen")
        turn_to(scope, "Failures")
        expect(scope.get_by_text("Nothing has failed")).to_be_visible()
        turn_to(scope, "Resources")

        scope.get_by_role("button", name="Step").dblclick()
        expect(row(scope, "session")).to_contain_text("released")
        expect(scope.get_by_role("button", name="Step")).to_be_enabled()
        expect(row(scope, "pool")).to_contain_text("held")
        row(scope, "pool").click()
        press(scope, "Show value")
        expect(panel).to_contain_text("['hunter2']")
        notebook.save()
        press(scope, "Hide value")
        expect(panel).not_to_contain_text("['hunter2']")
        press(scope, "Release this")
        expect(row(scope, "pool")).to_contain_text("released")
        expect(scope.get_by_role("button", name="Release this")).to_be_disabled()
        press(scope, "Abort")
        expect(scope).to_contain_text("aborted")
        expect_log(COMMITTED)
        widget, saved = nbformat.read(lab.folder / "all.ipynb", as_version=4).cells[1].outputs
        assert "✓ released" in saved.data["text/plain"]
        assert "<table" in saved.data["text/html"]
        assert "hunter2" not in str([widget, saved])

        step = notebook.run(OPEN).get_by_role("button", name="Step")
        expect(step).to_be_enabled()
        step.focus()
        for name in "session", "pool":
            expect(step).to_be_enabled()
            keyboard.press("Enter")
            expect(row(scope, name)).to_contain_text("released")
            expect(step).to_be_focused()
        press(scope, "Close")
        expect(scope).to_contain_text("closed")
        expect_log(COMMITTED)

        running = notebook.start(slow)
        if HEARS_DURING_A_CELL:
            for tab, text in ("Timeline", "critical path"), ("Failures", "Nothing has failed"):
                turn_to(running, tab)
                expect(running.get_by_text(text)).to_be_visible()
            notebook.wait_for_kernel("busy")
            press(running, "Cancel")
        else:
            expect(running).to_contain_text("takes no click while a cell runs")
            expect(running.get_by_role("button", name="Cancel")).to_be_disabled()
            notebook.command("notebook:interrupt-kernel")
        notebook.wait_for(slow)
        expect(running).to_contain_text(re.compile("Released[^:]*: pool, session"))
        expect_log(ABORTED)

        for label, state, entries in ("Close", "closed", COMMITTED), ("Abort", "aborted", ABORTED):
            notebook.run(OPEN)
            listed = notebook.run("%scopes")
            press(listed, label)
            expect(scope).to_contain_text(state)
            expect(listed).to_contain_text(state)
            expect(listed.get_by_role("button")).to_have_count(0)
            expect_log(entries)

        hostile = notebook.run("def evil")
        box(hostile, "odd").click()
        press(hostile, "Show value")
        expect(hostile.locator(".sdax-value b")).to_have_text("rich")
        expect(hostile.locator(".sdax-panel :is(a, [src], [onerror])")).to_have_count(0)
        press(hostile, "Close")
        expect(hostile.locator(".sdax-page")).to_contain_text("<script>window.hacked = 1</script>")
        assert notebook.page.evaluate("window.hacked") is None

        notebook.run(OPEN)
        notebook.save()
        notebook.page.reload()
        press(scope, "Close")
        expect(scope.get_by_role("button", name="Close")).to_have_count(0)
        expect(row(scope, "pool")).to_contain_text("released")

        expect(notebook.run(OPEN).get_by_role("button", name="Close")).to_be_enabled()
        notebook.command("notebook:restart-kernel")
        notebook.page.locator(".jp-Dialog .jp-mod-accept").click()
        expect(scope).to_contain_text("No longer live: the kernel has gone")
        for label in "Step", "Close", "Abort":
            expect(scope.get_by_role("button", name=label)).to_be_disabled()
        notebook.wait_for_kernel()


def test_a_large_graph_is_searched_zoomed_folded_and_focused_in_notebook_7(lab):
    opening = "scope = await large.open(inputs={'n0': 0})"
    lab.write(
        "large.ipynb", "%load_ext sdax_hamilton" + PRELUDE + LARGE, "large.visualize()", opening
    )
    with lab.open("large.ipynb", route="notebooks") as notebook:
        page = notebook.page
        notebook.run_above("large.visualize()")
        drawing = notebook.run("large.visualize()")
        stage = drawing.locator(".sdax-stage")

        def expect_boxes(count):
            expect(stage).to_have_accessible_name(re.compile(f"^Graph of {count} boxes"))

        expect_boxes(81)
        expect(box(drawing, "n77")).to_be_hidden()

        stage.focus()
        page.keyboard.type("/n7")
        expect(drawing.locator(".sdax-count")).to_have_text("11 found")
        page.keyboard.type("7\n")
        expect(box(drawing, "n77")).to_be_in_viewport()
        expect(drawing.locator(".sdax-panel")).to_contain_text("n76")
        page.keyboard.press("Escape")

        def moves(action, edge):
            before = box(drawing, "n77").bounding_box()[edge]
            action()
            page.evaluate("new Promise(requestAnimationFrame)")
            return box(drawing, "n77").bounding_box()[edge] - before

        def drag():
            left, top = (stage.bounding_box()[edge] + 30 for edge in "xy")
            page.mouse.move(left, top)
            page.mouse.down()
            page.mouse.move(left + 50, top)
            page.mouse.up()

        assert moves(lambda: page.keyboard.press("-"), "width") < 0
        assert moves(lambda: page.keyboard.press("ArrowLeft"), "x") == pytest.approx(80, abs=1)
        assert moves(drag, "x") == pytest.approx(50, abs=1)
        assert page.locator(".jp-CodeCell").count() == 3

        press(drawing, "Focus")
        expect_boxes(5)
        press(drawing, "Wider")
        expect_boxes(7)
        press(drawing, "Show all")
        expect_boxes(81)
        press(drawing, "Fold all")
        expect_boxes(3)
        expect(box(drawing, "late")).to_have_attribute("data-mark", "chosen")
        press(drawing, "Unfold early")
        expect_boxes(42)

        scope = notebook.run(opening)
        turn_to(scope, "Timeline")
        chart = scope.locator(".sdax-page")
        chart.get_by_text("n80").first.click()
        scrolled = chart.evaluate("page => page.scrollTop")
        press(scope, "Show graph")
        expect(box(scope, "n80")).to_have_attribute("data-mark", "chosen")
        expect(box(scope, "n80")).to_contain_text("done")
        assert chart.evaluate("page => page.scrollTop") == scrolled > 0


def test_a_scope_saved_open_keeps_no_secret_and_says_that_it_is_not_live(lab):
    (lab.folder / "shop.py").write_text(SHOP)
    opening = "scope = await Driver(shop).prepare(['order']).open()"
    lab.write("open.ipynb", IMPORT_SHOP, opening, "%scopes")
    with lab.open("open.ipynb") as notebook:
        notebook.run_above(opening)
        scope, listed = notebook.run(opening), notebook.run("%scopes")
        expect(row(scope, "db")).to_have_count(1)
        row(scope, "db").click()
        expect(scope).to_contain_text("swordfish")
        notebook.save()
        saved = (lab.folder / "open.ipynb").read_text()

        psutil.Process(int(notebook.cell("getpid").locator(".jp-OutputArea").inner_text())).kill()
        expect(scope).to_contain_text(re.compile(r"No longer live.*as of \d\d:\d\d"))
        expect(scope.get_by_role("button", name="Close").first).to_be_disabled()
        notebook.page.reload()

        for outputs in scope, listed:
            expect(outputs.get_by_text("model not found")).to_be_attached()
            expect(outputs.get_by_text("model not found")).to_be_hidden()
            expect(outputs.locator(".sdax-copy")).to_be_visible()
        expect(scope.locator(".sdax-copy")).to_contain_text(re.compile(r"as of .*\d\d:\d\d"))
        expect(row(scope, "db")).to_contain_text("held")

    assert "swordfish" not in saved
    (lab.folder / "foreign.ipynb").write_text(saved.replace("getpid", "getppid"))
    with lab.open("foreign.ipynb") as notebook:
        expect(row(notebook.cell(opening), "db")).to_contain_text("held")
        expect(row(notebook.cell(opening), "db")).to_have_count(1)


def test_a_click_counts_when_it_is_made(lab):
    (lab.folder / "shop.py").write_text(SHOP)
    blocking = {
        "await Driver(shop).execute(['checked'])": "Cancel",
        "Driver(shop).execute_sync(['mailed'])": "Cancel",
        "async with Driver(shop).open(['order']): shop._wait_for('go')": "Abort",
    }
    committing = "scope = await Driver(shop).open(['order', 'stuck'])"
    lab.write("clicks.ipynb", IMPORT_SHOP, *blocking, committing)

    def orders():
        with closing(sqlite3.connect(lab.folder / "shop.db")) as db:
            return db.execute("select count(*) from orders").fetchone()[0]

    with lab.open("clicks.ipynb") as notebook:
        notebook.run("getpid")
        for code, label in blocking.items() if HEARS_DURING_A_CELL else ():
            outputs = notebook.start(code)
            press(outputs, label)
            expect(outputs).to_contain_text("aborting")
            assert (lab.folder / "waiting").exists()
            (lab.folder / "go").touch()
            notebook.wait_for(code)
            expect(row(outputs, "db")).to_contain_text("released on abort")
            assert orders() == 0
            assert not (lab.folder / "mailed").exists()

        outputs = notebook.run(committing)
        helper = int((lab.folder / "pid").read_text())
        row(outputs, "db").click()
        press(outputs, "Release this")
        expect(row(outputs, "db")).to_contain_text("released as a success")
        press(outputs, "Abort")
        expect(row(outputs, "stuck")).to_contain_text("releasing for")
        assert psutil.pid_exists(helper)
        press(outputs, "Give up")
        expect(outputs.locator(".sdax-page")).to_contain_text(re.compile("Not released: +stuck"))
        expect(box(outputs, "helper")).to_contain_text("released on")
        assert (orders(), psutil.pid_exists(helper)) == (1, False)
