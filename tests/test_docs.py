"""Tests of the manual. The examples of a page run in order, as the cells of one IPython shell."""

import inspect
import os
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(
    r"^```(?:i?python\n|sh\n(?=sdax-hamilton |pytest test_))(.*?)^```", re.MULTILINE | re.DOTALL
)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PICTURE = re.compile(r"^!\[.*\]\((.*)\)", re.MULTILINE)


def pictured_examples():
    """Each picture's file, mapped to its page's examples down to the one just above it."""
    found = {}
    for page in PAGES:
        if page.name == "performance.md":  # The benchmarks plot their own.
            continue
        text = page.read_text()
        for picture in PICTURE.finditer(text):
            above = text[: picture.start()]
            assert above.endswith("```\n\n"), f"{picture[1]} does not follow an example"
            found[page.parent / picture[1]] = EXAMPLE.findall(above)
    return found


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    ran = subprocess.run(
        [sys.executable, __file__, page], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_each_picture_was_made_from_the_example_above_it():
    """If not, run `python -m tests.notebook.pictures`."""
    from PIL import Image

    pictures = pictured_examples()
    assert pictures
    for path, examples in pictures.items():
        with Image.open(path) as image:
            assert image.info["Source"] == "\n".join(examples), path.name


def test_the_manual_stays_short():
    prose = [re.sub(r"(?ms)^```.*?^```", "", page.read_text()) for page in PAGES]
    assert len(" ".join(prose).split()) < 15_000


@pytest.fixture
def site(tmp_path):
    """The address of the manual, built as `dev.py` builds it."""
    import dev

    dev.gather_manual(tmp_path / "build" / "manual")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    subprocess.run([sys.executable, "-m", *dev.JOBS["site"][1]], cwd=tmp_path, check=True)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.skipif(not (shutil.which("chromium") or os.getenv("CI")), reason="needs chromium")
def test_a_search_for_rollback_leads_to_its_guide(site):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(site)
        page.get_by_role("button", name="Search").click()
        page.get_by_role("combobox").fill("rollback")
        page.locator("ol a:has(mark)").first.click()
        page.wait_for_url(f"{site}docs/transactions/**")
        assert "connection.rollback()" in page.locator("article").inner_text()


def test_every_public_name_has_a_docstring():
    import sdax_hamilton
    from sdax_hamilton import events, testing

    undocumented = []
    for module in (sdax_hamilton, events, testing):
        for name in module.__all__:
            public = getattr(module, name)
            members = vars(public).items() if inspect.isclass(public) else ()
            for part, value in [(name, public), *members]:
                is_code = inspect.isfunction(value) or isinstance(value, property | type)
                if is_code and not part.startswith("_") and not value.__doc__:
                    undocumented.append(f"{name}.{part}")
    assert undocumented == []


if __name__ == "__main__":
    from IPython.core.interactiveshell import InteractiveShell

    examples = EXAMPLE.findall(Path(sys.argv[1]).read_text())
    sys.path.insert(0, "")  # As in a kernel.
    shell = InteractiveShell.instance()
    for example in examples:
        if example.startswith(("sdax-hamilton ", "pytest ")):
            subprocess.run(["sh", "-ec", example], check=True)
        elif not shell.run_cell(example, store_history=True).success:
            sys.exit(f"This example failed:\n{example}")
