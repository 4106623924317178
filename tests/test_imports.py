"""import-linter holds the directions between folders. This also counts type-only imports."""

import subprocess
import sys

import grimp


def test_no_import_cycle_has_more_than_five_files():
    graph = grimp.build_graph("sdax_hamilton", cache_dir=None)
    assert len(graph.modules) > 50
    for module in graph.modules:
        cycle = graph.find_upstream_modules(module) & graph.find_downstream_modules(module)
        assert len(cycle | {module}) <= 5, sorted(cycle)


def test_a_plain_run_with_log_lines_loads_no_library_that_it_does_not_use():
    script = """
import sys
from sdax_hamilton import Driver
from sdax_hamilton.progress import Progress
def one() -> list[int]: return [1]
assert Driver(one, observers=[Progress()]).execute_sync(["one"]) == {"one": [1]}
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "sdax" in loaded
    assert {"difflib", "hamilton", "pydantic", "rich", "typing_extensions"}.isdisjoint(loaded)
