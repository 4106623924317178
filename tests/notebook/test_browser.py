import os
import re

import ipykernel
import nbformat
import pytest
from playwright.sync_api import expect

from tests.notebook.kernels import ABORTED, COMMITTED, PRELUDE
from tests.notebook.lab import CHROMIUM, TOUR, running_lab

HEARS_DURING_A_CELL = ipykernel.version_info >= (7,)
OPEN = "scope = await plan.open(inputs=AT_ONCE)"
LOG = "print(LOG); LOG.clear()"
SPY = """\
import functools, sdax_hamilton
EVENTS = []
sdax_hamilton.Driver = functools.partial(sdax_hamilton.Driver, observers=[EVENTS.append])"""
RELEASES = "print(*(f'{type(e).__name__}:{e.node}' for e in EVENTS if hasattr(e, 'node')))"
LARGE = """
extra = {"__name__": "extra"}
exec("\\n".join(f"def n{n}(n{n - 1}: int) -> int: return 1" for n in range(1, 80)), extra)
chain = Driver(*(extra[f"n{n}"] for n in range(1, 80))).prepare(["n79"])
scope = await chain.open(inputs={"n0": 0})
"""
HOSTILE = """
def evil(session: dict) -> int:
    raise ValueError("<img src=x onerror='window.hacked = 1'><script>window.hacked = 1</script>")

await plan_of(evil).open()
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


def test_the_tour_runs_and_reads_well_once_saved(lab):
    lab.copy(TOUR, inserted=[(0, SPY), (1, RELEASES)])
    with lab.open(TOUR.name) as notebook:
        notebook.run_above("scope = await plan.open")
        expect_picture(notebook.cell("plan.visualize()").locator(".sdax-graph img"))

        table = notebook.start("scope = await plan.open")
        expect(table).to_contain_text("download running")
        expect(notebook.cell("scope = await plan.open")).to_contain_text("[*]")
        expect(table).to_contain_text("7 of 7 nodes done")
        expect(notebook.run('execute_fetchall("SELECT island')).to_contain_text("Biscoe")

        press(table, "Close")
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
        table = notebook.cell("scope = await plan.open")
        expect(row(table, "db")).to_contain_text("released")
        table.get_by_text("Graph", exact=True).click()
        expect_picture(table.locator(".sdax-graph img"))


def test_every_button_and_tab(lab):
    slow = "await plan.execute(inputs={'delay': 600})"
    lab.write("all.ipynb", "%load_ext sdax_hamilton" + PRELUDE, OPEN, LOG, slow, "%scopes", HOSTILE)
    with lab.open("all.ipynb") as notebook:

        def expect_log(entries):
            expect(notebook.run(LOG)).to_have_text(str(entries))

        notebook.run_above(OPEN)
        scope = notebook.run(OPEN)
        turn_to(scope, "Graph")
        expect_picture(scope.locator(".sdax-graph img"))
        turn_to(scope, "Timeline")
        expect(scope.get_by_text("critical path")).to_be_visible()
        turn_to(scope, "Failures")
        expect(scope.get_by_text("Nothing has failed")).to_be_visible()
        turn_to(scope, "Resources")

        scope.get_by_role("button", name="Step").dblclick()
        expect(row(scope, "session")).to_contain_text("released")
        expect(scope.get_by_role("button", name="Step")).to_be_enabled()
        expect(row(scope, "pool")).to_contain_text("held")
        scope.locator("select").select_option(label="pool")
        press(scope, "Show value")
        expect(scope).to_contain_text("hunter2")
        notebook.save()
        press(scope, "Hide value")
        expect(scope).not_to_contain_text("hunter2")
        press(scope, "Release this")
        expect(row(scope, "pool")).to_contain_text("released")
        press(scope, "Abort")
        expect(scope).to_contain_text("aborted")
        expect_log(COMMITTED)
        saved, spare = nbformat.read(lab.folder / "all.ipynb", as_version=4).cells[1].outputs
        assert "✓ released" in saved.data["text/plain"]
        assert "<table" in saved.data["text/html"]
        assert "hunter2" not in str([saved, spare])

        press(notebook.run(OPEN), "Close")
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
            expect(running).to_contain_text("answer running")
            notebook.command("notebook:interrupt-kernel")
        notebook.wait_for(slow)
        expect(running).to_contain_text("Released: pool, session")
        expect_log(ABORTED)

        for label, entries in ("Close", COMMITTED), ("Abort", ABORTED):
            notebook.run(OPEN)
            listed = notebook.run("%scopes")
            press(listed, label)
            expect(listed).to_contain_text("closed" if label == "Close" else "aborted")
            expect_log(entries)

        expect(notebook.run("def evil")).to_contain_text("<script>window.hacked = 1</script>")
        assert notebook.page.evaluate("window.hacked") is None

        notebook.run(OPEN)
        notebook.save()
        notebook.page.reload()
        press(scope, "Close")
        expect(scope.get_by_role("button")).to_have_count(0)
        expect(row(scope, "pool")).to_contain_text("released")


def test_a_scope_saved_open_stays_readable_without_its_kernel(lab):
    lab.write("open.ipynb", "%load_ext sdax_hamilton" + PRELUDE, OPEN, "%scopes")
    with lab.open("open.ipynb") as notebook:
        notebook.run_above(OPEN)
        scope, listed = notebook.run(OPEN), notebook.run("%scopes")
        expect(scope.get_by_role("button", name="Close")).to_be_enabled()
        expect(row(scope, "pool")).to_have_count(1)
        notebook.save()
        notebook.restart()
        notebook.page.reload()

        for outputs in scope, listed:
            expect(outputs.get_by_text("model not found")).to_be_attached()
            expect(outputs.get_by_text("model not found")).to_be_hidden()
            expect(outputs.get_by_text("A saved copy")).to_be_visible()
        expect(row(scope, "pool")).to_contain_text("held")

    saved = (lab.folder / "open.ipynb").read_text()
    (lab.folder / "foreign.ipynb").write_text(saved.replace("hunter2", "unsigned"))
    with lab.open("foreign.ipynb") as notebook:
        expect(row(notebook.cell(OPEN), "pool")).to_contain_text("held")
        expect(notebook.cell(OPEN).get_by_text("A saved copy")).to_be_attached()
        expect(row(notebook.cell(OPEN), "pool")).to_have_count(1)


def test_a_large_timeline_stays_where_it_was_scrolled_to(lab):
    lab.write("large.ipynb", "%load_ext sdax_hamilton" + PRELUDE, LARGE)
    with lab.open("large.ipynb") as notebook:
        notebook.run_above("extra =")
        scope = notebook.run("extra =")
        turn_to(scope, "Timeline")
        chart = scope.locator(".sdax-timeline")
        last = chart.get_by_text("n79")
        expect(last).to_be_attached()
        expect(last).not_to_be_in_viewport()

        # An update can replace the element between finding it and scrolling to it.
        notebook.page.evaluate(
            "document.querySelector('.sdax-timeline > :last-child > :last-child').scrollIntoView()"
        )
        title = chart.locator("b").first
        expect(title).not_to_have_text(title.inner_text())

        expect(last).to_be_in_viewport()
