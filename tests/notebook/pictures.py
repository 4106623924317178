"""Remakes the manual's pictures in JupyterLab: `python -m tests.notebook.pictures`.

A page's examples are run as cells, and a picture is the output of the example just above it. Each
file records the code that made it, so that `tests/test_docs.py` notices when it is out of date.
"""

import io
import tempfile
from pathlib import Path

from PIL import Image, ImageChops, ImageOps
from PIL.PngImagePlugin import PngInfo
from playwright.sync_api import expect

from tests.notebook.lab import running_lab
from tests.test_docs import pictured_examples


def open_run(output):
    explorer = output.locator(".sdax-explorer")
    expect(explorer).to_contain_text("next to release")
    expect(explorer.locator(".box[data-state=held]").first).to_be_visible()
    return explorer


def chosen_resource(output):
    explorer = open_run(output)
    explorer.locator(".sdax-page tr", has_text="Connection").click()
    expect(explorer).to_contain_text("def db")
    return explorer


def drawing(output):
    explorer = output.locator(".sdax-explorer")
    expect(explorer.locator(".box").first).to_be_visible()
    return explorer


def last_result(output):
    return output.locator(".jp-RenderedHTML:visible").last


# For each picture, what to take from its cell's output, once that is ready.
SUBJECTS = {
    "explorer": open_run,
    "inspector": chosen_resource,
    "stale": drawing,
    "timeline": last_result,
    "tree": last_result,
}


def save(element, path, cells):
    """With even margins."""
    element.page.mouse.move(0, 0)
    image = Image.open(io.BytesIO(element.screenshot(animations="disabled"))).convert("RGB")
    drawn = ImageChops.difference(image, Image.new("RGB", image.size, "white")).getbbox()
    notes = PngInfo()
    notes.add_text("Source", "\n".join(cells))
    ImageOps.expand(image.crop(drawn), 12, "white").save(path, optimize=True, pnginfo=notes)


def take(path, cells):
    with tempfile.TemporaryDirectory() as folder, running_lab(Path(folder)) as lab:
        lab.write("page.ipynb", *cells)
        with lab.open("page.ipynb", device_scale_factor=1.5) as notebook:
            notebook.page.set_viewport_size({"width": 1100, "height": 1400})
            notebook.command("notebook:run-all-cells")
            cell = notebook.page.locator(".jp-CodeCell").nth(len(cells) - 1)
            expect(cell.locator(".jp-InputPrompt")).to_contain_text(f"[{len(cells)}]")
            save(SUBJECTS[path.stem](cell.locator(".jp-OutputArea").first), path, cells)


if __name__ == "__main__":
    for path, cells in pictured_examples().items():
        take(path, cells)
