"""A real JupyterLab on loopback, and a notebook open in a real browser."""

import json
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.notebook.kernels import PATIENCE, isolated_environment

TOUR = Path(__file__).parents[2] / "notebooks" / "01_tour.ipynb"
CHROMIUM = shutil.which("chromium")

_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_NOTEBOOK = "window.jupyterapp.shell.currentWidget"
_COUNTED = re.compile(r"\d")

expect.set_options(timeout=PATIENCE * 1000)


class Notebook:
    """One page of the browser."""

    def __init__(self, page):
        self.page = page
        self.wait_for_kernel()
        # A new page asks the kernel for its widgets. That should not wait behind a queue of cells.
        page.evaluate(f"{_NOTEBOOK}.sessionContext.session.kernel.requestKernelInfo()")

    def wait_for_kernel(self, state="idle"):
        status = f"{_NOTEBOOK}?.sessionContext?.session?.kernel?.status"
        self.page.wait_for_function(f"window.jupyterapp && {status} === '{state}'")

    def cell(self, code):
        """The first code cell that has this text."""
        editor = self.page.locator(".jp-InputArea-editor", has_text=code)
        return self.page.locator(".jp-CodeCell", has=editor).first

    def start(self, code):
        """Run that cell, and return its outputs at once."""
        cell = self.cell(code)
        cell.locator(".jp-InputPrompt").click()
        self.command("notebook:run-cell")
        return cell.locator(".jp-OutputArea").first

    def run(self, code):
        prompt = self.cell(code).locator(".jp-InputPrompt")
        before = prompt.inner_text()
        outputs = self.start(code)
        expect(prompt).not_to_have_text(before)
        self.wait_for(code)
        return outputs

    def wait_for(self, code):
        expect(self.cell(code).locator(".jp-InputPrompt")).to_contain_text(_COUNTED)

    def run_above(self, code):
        self.cell(code).locator(".jp-InputPrompt").click()
        self.page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-above')")

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => { window.jupyterapp.commands.execute(name, args); }",
            [name, arguments],
        )

    def save(self):
        self.page.evaluate(f"{_NOTEBOOK}.context.save()")

    def restart(self):
        self.page.evaluate(f"{_NOTEBOOK}.sessionContext.restartKernel()")

    def shut_down(self):
        self.page.evaluate(f"{_NOTEBOOK}.sessionContext.shutdown()")


class Lab:
    def __init__(self, folder, browser, url, token):
        self.folder = folder
        self.browser = browser
        self._url, self._token = url, token

    def write(self, name, *sources):
        cells = [nbformat.v4.new_code_cell(source.strip()) for source in sources]
        self.save(name, nbformat.v4.new_notebook(cells=cells))

    def copy(self, path, inserted=()):
        """Bring a notebook in, without its outputs, and with more cells at these positions."""
        notebook = nbformat.read(path, as_version=4)
        for position, source in inserted:
            notebook.cells.insert(position, nbformat.v4.new_code_cell(source))
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
        self.save(path.name, notebook)

    def save(self, name, notebook):
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / name)

    @contextmanager
    def open(self, name, route="doc/tree", **options):
        page = self.browser.new_page(viewport={"width": 1100, "height": 1000}, **options)
        page.set_default_timeout(PATIENCE * 1000)
        try:
            page.goto(f"{self._url}{route}/{name}?token={self._token}&reset")
            notebook = Notebook(page)
            yield notebook
            notebook.shut_down()
        finally:
            page.close()


@contextmanager
def running_lab(folder):
    """It serves Notebook 7 too, under `notebooks/`."""
    environment, token = isolated_environment(folder), secrets.token_hex()
    settings = Path(environment["JUPYTER_CONFIG_DIR"], "lab", "user-settings", "@jupyterlab")
    for name, values in _SETTINGS.items():
        path = settings / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": 0,
        "ServerApp.allow_root": True,
        "IdentityProvider.token": token,
        "LabApp.open_browser": False,
        "LabApp.expose_app_in_browser": True,
        "JupyterNotebookApp.expose_app_in_browser": True,
        "LabApp.news_url": None,
        "LabApp.extension_manager": "readonly",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    command = [sys.executable, "-m", "jupyterlab", *(f"--{k}={v}" for k, v in options.items())]
    with open(folder / ".jupyter" / "server.log", "w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM)
            yield Lab(folder, browser, _url_of(server, environment), token)
    finally:
        server.terminate()
        server.wait(PATIENCE)


def _url_of(server, environment):
    path = Path(environment["JUPYTER_RUNTIME_DIR"], f"jpserver-{server.pid}.json")
    deadline = time.monotonic() + PATIENCE
    while not (path.exists() and path.read_text().rstrip().endswith("}")):
        assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start."
        time.sleep(0.05)
    return json.loads(path.read_text())["url"]
