"""Runs notebooks and saves their outputs: `python -m tests.notebook.resave notebooks/*.ipynb`."""

import sys
from pathlib import Path

import nbclient
import nbformat


def resave(path):
    """Only the static copy of each widget is kept, since readers of the file have no kernel."""
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("%unload_ext sdax_hamilton"))
    options = {"store_widget_state": False, "record_timing": False, "coalesce_streams": True}
    nbclient.execute(notebook, cwd=str(path.parent), **options)
    notebook.cells.pop()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [o for o in cell.outputs if "data" not in o or any(o.data.values())]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        resave(Path(name))
