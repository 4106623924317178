"""Remakes docs/images from the tour, in JupyterLab: `python -m tests.notebook.pictures`."""

import io
import tempfile
from pathlib import Path

from PIL import Image, ImageChops, ImageOps
from playwright.sync_api import expect

from tests.notebook.lab import TOUR, running_lab
from tests.notebook.responsiveness import SETUP

IMAGES = Path(__file__).parents[2] / "docs" / "images"
LARGE = "tangle(300, 30).visualize()"
OPEN = "scope = await plan.open"


def save(element, name):
    """With even margins."""
    element.page.mouse.move(0, 0)
    image = Image.open(io.BytesIO(element.screenshot())).convert("RGB")
    drawn = ImageChops.difference(image, Image.new("RGB", image.size, "white")).getbbox()
    image = ImageOps.expand(image.crop(drawn), 12, "white")
    image.save(IMAGES / f"{name}.png", optimize=True)


def take_pictures(notebook):
    notebook.run_above(OPEN)
    drawing = notebook.cell("plan.visualize()").locator(".sdax-explorer")
    expect(drawing).to_contain_text("summary")
    save(drawing, "graph")

    explorer = notebook.run(OPEN).locator(".sdax-explorer")
    expect(explorer).to_contain_text("next to release")
    expect(explorer.locator(".box[data-state=held]")).to_have_count(4)
    save(explorer, "table")

    explorer.get_by_role("button", name="Step").click()
    explorer.locator(".sdax-page tr", has_text="close_db").click()
    expect(explorer).to_contain_text("def close_db")
    expect(explorer.get_by_role("button", name="Step")).to_be_enabled()
    save(explorer, "inspector")

    explorer.get_by_role("button", name="Hide the details").click()
    explorer.get_by_role("tab", name="Timeline").click()
    explorer.get_by_role("button", name="Close").click()
    expect(explorer.get_by_role("button", name="Close")).to_have_count(0)
    expect(explorer).to_contain_text("critical path")
    save(explorer.locator(".sdax-page"), "timeline")

    save(notebook.run("broken.execute").locator(".sdax-tree").last, "tree")


def take_picture_of_a_search(notebook):
    notebook.run_above(LARGE)
    explorer = notebook.run(LARGE).locator(".sdax-explorer")
    explorer.get_by_role("button", name="Fit").click()
    explorer.get_by_role("searchbox").fill("churn_1")
    save(explorer, "search")


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, running_lab(Path(folder)) as lab:
        lab.copy(TOUR)
        lab.write("large.ipynb", SETUP, LARGE)
        for name, take in (TOUR.name, take_pictures), ("large.ipynb", take_picture_of_a_search):
            with lab.open(name, device_scale_factor=1.5) as notebook:
                notebook.page.set_viewport_size({"width": 1200, "height": 1200})
                take(notebook)
