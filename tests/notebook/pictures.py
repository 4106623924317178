"""Remakes docs/images from the tour, in JupyterLab: `python -m tests.notebook.pictures`."""

import io
import tempfile
from pathlib import Path

from PIL import Image, ImageChops, ImageOps
from playwright.sync_api import expect

from tests.notebook.lab import TOUR, running_lab

IMAGES = Path(__file__).parents[2] / "docs" / "images"
OPEN = "scope = await plan.open"


def save(element, name):
    """With even margins, and a palette, which makes it much smaller."""
    element.page.mouse.move(0, 0)
    image = Image.open(io.BytesIO(element.screenshot())).convert("RGB")
    drawn = ImageChops.difference(image, Image.new("RGB", image.size, "white")).getbbox()
    image = ImageOps.expand(image.crop(drawn), 12, "white")
    palette = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    palette.save(IMAGES / f"{name}.png", optimize=True)


def take_pictures(notebook):
    notebook.run_above(OPEN)
    save(notebook.cell("plan.visualize()").locator(".sdax-graph img"), "graph")

    inspector = notebook.run(OPEN).locator(".sdax-inspector:visible")
    expect(inspector).to_contain_text("next to release")
    save(inspector, "table")

    inspector.get_by_role("button", name="Step").click()
    inspector.locator("select").select_option(label="db")
    expect(inspector).to_contain_text("def close_db")
    expect(inspector.get_by_role("button", name="Step")).to_be_enabled()
    save(inspector, "inspector")

    inspector.get_by_role("tab", name="Timeline").click()
    expect(inspector).to_contain_text("critical path")
    inspector.get_by_role("button", name="Close").click()
    expect(inspector.get_by_role("button")).to_have_count(0)
    expect(inspector.locator(".sdax-graph")).to_be_attached()
    save(inspector.locator(".sdax-timeline"), "timeline")

    save(notebook.run("broken.execute").locator(".sdax-tree").last, "tree")


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, running_lab(Path(folder)) as lab:
        lab.copy(TOUR)
        with lab.open(TOUR.name, device_scale_factor=1.5) as notebook:
            notebook.page.set_viewport_size({"width": 980, "height": 1200})
            take_pictures(notebook)
