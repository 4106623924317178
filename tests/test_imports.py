"""import-linter holds the directions between folders. This also counts type-only imports."""

import grimp


def test_no_import_cycle_has_more_than_five_files():
    graph = grimp.build_graph("sdax_hamilton", cache_dir=None)
    assert len(graph.modules) > 50
    for module in graph.modules:
        cycle = graph.find_upstream_modules(module) & graph.find_downstream_modules(module)
        assert len(cycle | {module}) <= 5, sorted(cycle)
