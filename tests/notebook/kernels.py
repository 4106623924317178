"""A real kernel, driven as a front end would drive it."""

import ast
import os
import queue
import sys
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client import KernelManager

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
        """Without the hidden spare copy of each widget, which has no text."""
        return [bundle for bundle in self.bundles if bundle["text/plain"]]

    @property
    def html(self):
        return "".join(output.get("text/html", "") for output in self.outputs)

    @property
    def text(self):
        return "\n".join(output["text/plain"] for output in self.outputs)

    @property
    def is_static(self):
        return bool(self.outputs) and not any(WIDGET in output for output in self.outputs)


class Kernel:
    """Keeps every cell's outputs and every widget's state, as the messages come."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.widgets = {}
        self.updates = []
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
        """The state of each widget in one output of the cell, by its id."""
        found, unvisited = {}, [cell.outputs[position][WIDGET]["model_id"]]
        for model in unvisited:
            found[model] = self.widgets[model]
            unvisited += [c.removeprefix("IPY_MODEL_") for c in found[model].get("children", ())]
        return found

    def shown(self, cell, position=0):
        """The HTML of one output of the cell, live or not."""
        if cell.is_static or not cell.outputs:
            return cell.html
        states = self.inside(cell, position).values()
        return "".join(s["value"] for s in states if s["_model_name"] == "HTMLModel")

    def button(self, cell, label):
        """The id of the first button with that label, once it can be pressed."""

        def enabled():
            states = self.inside(cell) if cell.outputs else {}
            return [
                m for m, s in states.items() if s.get("description") == label if not s["disabled"]
            ]

        return self.until(enabled)[0]

    def press(self, button):
        self._send(button, {"method": "custom", "content": {"event": "click"}})

    def click(self, cell, label):
        self.press(self.button(cell, label))

    def set(self, cell, kind, **state):
        (model,) = (m for m, s in self.inside(cell).items() if s["_model_name"] == f"{kind}Model")
        self._send(model, {"method": "update", "state": state, "buffer_paths": []})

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
            self.updates.append(message["header"]["date"])
        elif kind == "comm_close":
            del self.widgets[content["comm_id"]]
