"""Every benchmark runs for our own product, at a tiny size, and gets the right values."""

import pytest

from tests.benchmarks import caching, compare, features, growth, scaling, width, workspace
from tests.benchmarks.cases import cases
from tests.benchmarks.options import Options
from tests.benchmarks.uses import USES

TINY = Options(against=(), places=("script",), rounds=1, largest=10)


@pytest.mark.parametrize(
    ("section", "names"),
    [
        (compare, [case.name for case in cases(TINY.size)]),
        (growth, [name for *_, table in growth.TABLES for name in table]),
        (width, list(USES)),
        (caching, [*caching.GOALS, "items"]),
        (workspace, list(workspace.CASES)),
        (scaling, list(scaling.GOALS)),
        (features, list(features.CASES)),
    ],
    ids=["compare", "growth", "width", "caching", "workspace", "scaling", "features"],
)
def test_every_case_passes_its_own_check_and_is_reported(section, names, capsys):
    section.report(TINY)
    printed = capsys.readouterr().out
    assert [name for name in names if f"| `{name}` " not in printed] == []
