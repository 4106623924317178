"""Resources that would never be released are refused."""

import pytest

from sdax_hamilton import Driver
from tests.flows import build

OPENS = "def conn() -> int: return 1\ndef used(conn: int) -> str: return str(conn)"
CLOSES = """
@shutdown(of=opens.conn)
def close(acquired: Acquisition[int]) -> None: LOG.append(acquired.value)
"""
NAMES = """
import sqlite3, typing
from hamilton.function_modifiers import config, tag
class Client: ...
"""


@pytest.mark.parametrize("decorator", ["", "@tag(a='b')\n", "@execution(timeout=1)\n"])
def test_a_shutdown_that_was_imported_but_not_passed_is_refused(decorator):
    opens = build(NAMES + decorator + OPENS)
    closes = build(CLOSES, opens=opens)
    for sources in ([opens], [opens.conn, opens.used]):
        with pytest.raises(
            ValueError, match=rf"'conn'.*'close' of module '{closes.__name__}'.*Pass"
        ):
            Driver(*sources)
    for source in (closes, closes.close):
        assert Driver(opens, source).prepare(["used"]).execute_sync() == {"used": "1"}
    assert closes.LOG == [1, 1]


def test_one_of_two_shutdowns_may_be_chosen():
    opens = build(OPENS)
    chosen, other = build(CLOSES, opens=opens), build(CLOSES, opens=opens)
    Driver(opens, chosen).prepare(["used"]).execute_sync()
    assert (chosen.LOG, other.LOG) == ([1], [])


def test_a_deleted_shutdown_counts_for_nothing_even_before_it_is_freed():
    opens = build(OPENS)
    closes = build(CLOSES, opens=opens)
    kept = vars(closes).pop("close")
    assert Driver(opens).prepare(["used"]).execute_sync() == {"used": "1"}
    del kept


@pytest.mark.parametrize("decorator", ["", "@tag(a='b')\n", "@config.when_not(a='b')\n"])
@pytest.mark.parametrize("prefix", ["", "async "])
@pytest.mark.parametrize("returns", ["{}", "{1}Iterator[{0}]", "typing.Any"])
@pytest.mark.parametrize("kind", ["Client", "sqlite3.Connection", "typing.TextIO", "Client | None"])
def test_a_resource_without_contextmanager_is_refused(decorator, prefix, returns, kind):
    returns = returns.format(kind, prefix.strip().title())
    flow = build(
        f"{NAMES}{decorator}{prefix}def db() -> {returns}: yield\ndef rows(db: {kind}) -> int: ..."
    )
    with pytest.raises(TypeError, match=f"'db' yields a resource, put @{prefix.strip()}contextm"):
        Driver(flow)


@pytest.mark.parametrize("taken", ["Iterator[int]", "typing.Iterable[int]", "object", "typing.Any"])
def test_a_generator_that_is_taken_as_one_is_a_stream(taken):
    flow = build(
        f"{NAMES}def ones() -> Iterator[int]: yield 1\ndef total(ones: {taken}) -> int: "
        "return sum(ones)"
    )
    assert Driver(flow).prepare(["total"]).execute_sync() == {"total": 1}
