"""A real kernel, driven as a front end would drive it."""

import ast
import itertools
import os
import queue
import sys
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client import KernelManager

from sdax_hamilton._render.style import node_key

PATIENCE = 30
WIDGET = "application/vnd.jupyter.widget-view+json"

PRELUDE = """
import asyncio, contextlib, gc, signal, time
from collections.abc import AsyncIterator, Iterator
from sdax_hamilton import Acquisition, Driver, execution, shutdown
LOG = []

def note(name, acquired):
    LOG.append((name, acquired.error and type(acquired.error).__name__))

def pool() -> list:
    return ["hunter2"]

@shutdown(of=pool, timeout=5)
def close_pool(acquired: Acquisition[list]) -> None:
    note("pool", acquired)

def session(pool: list) -> dict:
    return {}

@shutdown(of=session)
async def close_session(acquired: Acquisition[dict]) -> None:
    await asyncio.sleep(0.01)
    note("session", acquired)

async def answer(session: dict, delay: float) -> int:
    if delay:
        print("waiting", flush=True)
        await asyncio.sleep(delay)
    return 42

def plan_of(*nodes):
    driver = Driver(pool, close_pool, session, close_session, *nodes)
    return driver.prepare([nodes[0].__name__])

plan = plan_of(answer)
AT_ONCE = {"delay": 0}
"""
COMMITTED = [("session", None), ("pool", None)]
ABORTED = [("session", "CancelledError"), ("pool", "CancelledError")]
INTERRUPTED = [("session", "KeyboardInterrupt"), ("pool", "KeyboardInterrupt")]


def isolated_environment(folder):
    """For a Jupyter that reads none of the user's settings, and finds no `dot` on its PATH."""
    places = ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")
    return {
        **os.environ,
        **{name: str(folder / ".jupyter" / name.lower()) for name in places},
        "PATH": str(folder),
    }


@dataclass
class Cell:
    """What a front end would have for one execution."""

    bundles: list = field(default_factory=list)
    printed: str = ""
    errors: list = field(default_factory=list)
    is_done: bool = False

    @property
    def outputs(self):
        """Without the outputs that are widgets, which have no text. Each has a static copy."""
        return [bundle for bundle in self.bundles if bundle["text/plain"]]

    @property
    def html(self):
        return "".join(output.get("text/html", "") for output in self.outputs)

    @property
    def text(self):
        return "\n".join(output["text/plain"] for output in self.outputs)

    @property
    def models(self):
        """The id of each widget that is still live."""
        return [bundle[WIDGET]["model_id"] for bundle in self.bundles if WIDGET in bundle]

    @property
    def is_static(self):
        return bool(self.outputs) and not self.models


class Kernel:
    """Keeps every cell's outputs and every widget's state, as the messages come."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.widgets = {}
        self.updates = []
        self._details = {}
        self._chosen = {}
        self._numbers = itertools.count(1)
        self._cells = {}
        self._displays = {}
        self._manager = KernelManager(connection_file=str(folder / "kernel.json"))
        self._manager.kernel_spec.argv = [
            *(sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}")
        ]
        with open(folder / "console.log", "w") as console:
            self._manager.start_kernel(env=isolated_environment(folder), cwd=folder, stderr=console)
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(PATIENCE)

    def start(self, code, cell_id=None):
        content = {"code": textwrap.dedent(code).strip(), "silent": False, "stop_on_error": False}
        content |= {"store_history": True, "user_expressions": {}, "allow_stdin": True}
        metadata = {"cellId": cell_id} if cell_id else {}
        request = self._client.session.msg("execute_request", content, metadata=metadata)
        cell = self._cells[request["header"]["msg_id"]] = Cell()
        self._client.shell_channel.send(request)
        return cell

    def finish(self, cell):
        self.until(lambda: cell.is_done)
        return cell

    def attempt(self, code, cell_id=None):
        """Run a cell that may fail."""
        return self.finish(self.start(code, cell_id))

    def run(self, code, cell_id=None):
        cell = self.attempt(code, cell_id)
        assert not cell.errors, cell.text + "\n".join(cell.errors[0]["traceback"])
        assert "UsageError" not in cell.printed, cell.printed
        return cell

    def value(self, expression):
        return ast.literal_eval(self.run(f"print(repr({expression}))").printed)

    def interrupt(self, cell, once_printed="waiting"):
        self.until(lambda: once_printed in cell.printed)
        # A signal that lands in `print` itself would be a test of the kernel's streams.
        time.sleep(0.1)
        self._manager.interrupt_kernel()

    def stop_what_runs(self):
        """So that a test which failed in the middle of a cell holds up no other."""
        if not all(cell.is_done for cell in self._cells.values()):
            self._manager.interrupt_kernel()

    def answer(self, text):
        """Reply to the next `input()`."""
        self._client.get_stdin_msg(timeout=PATIENCE)
        self._client.input(text)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, "The kernel did not get there."
            try:
                self._take(self._client.get_iopub_msg(timeout=0.05))
            except queue.Empty:
                continue
        return result

    def inside(self, cell, position=0):
        """The state of each widget in one live output of the cell, by its id."""
        found, unvisited = {}, cell.models[position : position + 1]
        for model in unvisited:
            found[model] = self.widgets.get(model, {})
            unvisited += [c.removeprefix("IPY_MODEL_") for c in found[model].get("children", ())]
        return found

    def shown(self, cell, position=0):
        """The HTML of one output of the cell, live or not."""
        if not cell.models:
            return cell.html
        return "".join(
            part.get("value", "") + part.get("notice", "") + part.get("html", "")
            for model in self.inside(cell, position)
            for part in self._parts(model)
        )

    def buttons(self, cell, position=0):
        """The label of each button that can be pressed, with what `press` takes."""
        found = []
        for model, state in self.inside(cell, position).items():
            if state.get("_model_name") == "ButtonModel" and not state["disabled"]:
                found.append((state["description"], (model, None)))
            for part in self._parts(model):
                offered = part.get("buttons", []) + part.get("tools", [])
                found += [(b["label"], (model, b["ask"])) for b in offered if b["enabled"]]
        return found

    def button(self, cell, label):
        """The first button with that label, once it can be pressed."""
        return self.until(lambda: [b for words, b in self.buttons(cell) if words == label])[0]

    def press(self, button, **more):
        model, ask = button
        wish = {"ask": ask, "node": self._chosen.get(model), "page": "only", **more}
        wish["number"] = next(self._numbers)
        self._send(model, {"method": "custom", "content": wish if ask else {"event": "click"}})

    def click(self, cell, label):
        self.press(self.button(cell, label))

    def ask(self, cell, ask, **more):
        """Send what the page of the cell's explorer would."""
        self.press((self.until(lambda: cell.models)[0], ask), **more)

    def choose(self, cell, name):
        model = self.until(lambda: cell.models)[0]
        self._chosen[model] = node_key(name)
        self.ask(cell, "choose")
        self.until(lambda: self._details.get(model, {}).get("node") == node_key(name))

    def _parts(self, model):
        """An explorer's heading, page and side panel; or another widget's whole state."""
        state = self.widgets.get(model, {})
        if "heading" not in state:
            return [state]
        return [state["heading"], state["page"], self._details.get(model, {})]

    def ask_to_shut_down(self):
        self._client.shutdown()

    def shut_down(self):
        """As Jupyter does for a restart or a shutdown. Returns the server's console."""
        self._client.stop_channels()
        if self._manager.has_kernel:
            self._manager.shutdown_kernel()
        return (self.folder / "console.log").read_text()

    @property
    def is_alive(self):
        return self._manager.is_alive()

    def _send(self, model, data):
        message = self._client.session.msg("comm_msg", {"comm_id": model, "data": data})
        self._client.shell_channel.send(message)

    def _take(self, message):
        kind, content = message["msg_type"], message["content"]
        cell = self._cells.get(message["parent_header"].get("msg_id"), Cell())
        if kind == "status" and content["execution_state"] == "idle":
            cell.is_done = True
        elif kind == "stream":
            cell.printed += content["text"]
        elif kind == "error":
            cell.errors.append(content)
        elif kind in ("display_data", "execute_result"):
            cell.bundles.append(content["data"])
            self._displays[content.get("transient", {}).get("display_id")] = content["data"]
        elif kind == "update_display_data":
            output = self._displays.get(content["transient"]["display_id"], {})
            output.clear()
            output.update(content["data"])
            self.updates.append(message["header"]["date"])
        elif kind == "comm_open":
            self.widgets[content["comm_id"]] = content["data"]["state"]
        elif kind == "comm_msg" and content["comm_id"] in self.widgets:
            self.widgets[content["comm_id"]].update(content["data"].get("state", {}))
            if content["data"]["method"] == "custom":
                self._details[content["comm_id"]] = content["data"]["content"]
            self.updates.append(message["header"]["date"])
        elif kind == "comm_close":
            del self.widgets[content["comm_id"]]
