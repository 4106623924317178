"""What `Driver` refuses. Each refusal is a TypeError or a ValueError, and logs nothing."""

import pytest

from sdax_hamilton import Driver
from tests.hamilton_.stock import POWER_USER, flow

CONN = "def conn() -> int: ...\n"
TWO = "@parameterize(a={'n': value(1)}, b={'n': value(2)})\ndef conn(n: int) -> int: ...\n"
CLOSE = "def close(acquired: Acquisition[int]) -> None: ...\n"


def closing(signature, conn=CONN):
    return f"{conn}@shutdown(of=conn)\n{signature}"


TYPE_ERRORS = [
    ("def f(x) -> int: ...", "'x' of 'f' has no type annotation"),
    ("def f(x: int): ...", "return value of 'f'"),
    ("@tag(a='b')\ndef f(x) -> int: ...", "'x' of 'f' has no type annotation"),
    ("def _g(x): ...\n@subdag(_g)\ndef f() -> int: ...", "'x' of '_g'"),
    ("def f(x: 'Nowhere') -> int: ...", "'f'.*Nowhere"),
    ("def f(x: int, /) -> int: ...", "'x' of 'f' is positional-only"),
    ("def f(*xs: int) -> int: ...", "'xs' of 'f' is variadic"),
    ("def f(**xs: int) -> int: ...", "'xs' of 'f' is variadic"),
    ("def f(x: int = 'one') -> int: ...", "default of 'x' in 'f'"),
    ("def f(*, x: list[int] = ['one']) -> int: ...", "default of 'x' in 'f'"),
    (CONN + "def f(conn: str) -> int: ...", "'f' can never take the result of 'conn'"),
    (
        "def item() -> Parallelizable[int]: ...\ndef f(item: Collect[str]) -> int: ...",
        "'f' can never take",
    ),
    (
        "async def conn() -> AsyncIterator[int]: yield 1\ndef f(conn: int) -> int: ...",
        "If 'conn' yields a resource, put @asynccontextmanager",
    ),
    ("@contextlib.contextmanager\nasync def f() -> Iterator[int]: yield 1", "'f' is async"),
    ("@contextlib.asynccontextmanager\ndef f() -> Iterator[int]: yield 1", "'f' is not async"),
    (closing("def close() -> None: ..."), "takes 0 parameters"),
    (closing("def close(a: Acquisition, b: int) -> None: ..."), "takes 2 parameters"),
    (closing("def close(*, a: Acquisition) -> None: ..."), "keyword-only"),
    (closing("def close(*a: Acquisition) -> None: ..."), "variadic"),
    (closing("def close(a: Acquisition = None) -> None: ..."), "a default"),
    (closing("def close(a) -> None: ..."), "lacks an annotation"),
    (closing("def close(a: Acquisition): ..."), "lacks an annotation"),
    (closing("def close(a: int) -> None: ..."), "takes int"),
    (closing("def close(a: Acquisition) -> int: ..."), "returns int"),
    (
        closing("def close(a: int) -> None: ...", f"@config.when(on=True)\n{CONN}"),
        "'close' takes int",
    ),
    (closing("def close(a: Acquisition) -> None: yield"), "generator"),
    (closing("async def close(a: Acquisition) -> None: yield"), "generator"),
    (closing("def close(a: Acquisition[str]) -> None: ..."), r"Acquisition\[int\]"),
    (closing("def close(a: Acquisition[bool]) -> None: ..."), r"Acquisition\[int\]"),
    (closing(CLOSE, "def conn() -> int | None: ...\n"), "cannot take what 'conn' acquires"),
]
VALUE_ERRORS = [
    (TWO + "def a() -> int: ...", r"'a' is defined twice, by .*\.conn and by .*\.a\."),
    (f"{CONN}@tag(a='b')\n@shutdown(of=conn)\n{CLOSE}", "Hamilton's @tag"),
    (closing(CLOSE) + "@shutdown(of=conn)\n" + CLOSE.replace("close", "_too"), "two shutdowns"),
    (closing(CLOSE, TWO), "could apply to 'a', 'b'"),
    ("@execution(timeout=1)\n" + TWO, "could apply to 'a', 'b'"),
    ("@execution(target_='con')\n" + CONN, "Did you mean 'conn'"),
    (f"{TWO}@shutdown(of=conn, target_='conn')\n{CLOSE}", "can only apply to 'a', 'b'"),
    ("@execution(timeout=1)\n@execution(retries=1)\n" + CONN, "two @execution"),
    (
        f"@save_to.pickle(path='p', output_name_='s')\n{CONN}"
        f"@shutdown(of=conn, target_='s')\n{CLOSE}",
        "can only apply to 'conn'",
    ),
    (
        "@extract_fields({'part': int})\ndef conn() -> dict: ...\n"
        f"@shutdown(of=conn, target_='part')\n{CLOSE}",
        "can only apply to 'conn'",
    ),
    (closing(CLOSE, "@execution(retries=1)\n" + CONN), "between_attempts=True"),
    (
        closing(CLOSE, "@contextlib.contextmanager\ndef conn() -> Iterator[int]: yield 1\n"),
        "is a context manager",
    ),
    (closing(CLOSE, "def conn() -> Parallelizable[int]: ...\n"), "cannot be a resource"),
    (f"def _conn() -> int: ...\n@shutdown(of=_conn)\n{CLOSE}", "'_conn'.*not among"),
    ("@check_output(nonsense=1)\n" + CONN, "decorators of 'conn'.*validators"),
    ("@tag(target_='nowhere', a='b')\n" + CONN, "decorators of 'conn'.*nowhere"),
    (
        "@tag(target_='nowhere', a='b')\ndef _g() -> int: ...\n@subdag(_g)\n" + CONN,
        "decorators of '_g'.*nowhere",
    ),
    ("@resolve_from_config(decorate_with=lambda n: tag())\n" + CONN, "power user mode"),
]


@pytest.mark.parametrize(
    "kind, source, message",
    [(TypeError, *case) for case in TYPE_ERRORS] + [(ValueError, *case) for case in VALUE_ERRORS],
)
def test_a_bad_declaration(kind, source, message, caplog):
    with pytest.raises(kind, match=message):
        Driver(flow(source))
    assert not caplog.records


@pytest.mark.parametrize("accepted", ["", "[Any]", "[object]", "[float]", "[int | None]"])
def test_a_shutdown_may_accept_more(accepted):
    source = closing(f"async def close(it: Acquisition{accepted}, /) -> None: ...")
    assert Driver(flow(source, postponed=True)).nodes == ("conn",)


@pytest.mark.parametrize("key", ["conn", "conn_raw"])
def test_config_cannot_replace_an_acquisition(key):
    m = flow(closing(CLOSE, "@check_output(range=(0, 1))\n" + CONN))
    with pytest.raises(ValueError, match=f"config key '{key}' would replace the resource 'conn'"):
        Driver(m, config={key: 1})


def test_missing_config_for_resolve():
    m = flow("@resolve_from_config(decorate_with=lambda needed: tag())\n" + CONN)
    with pytest.raises(ValueError, match="needed"):
        Driver(m, config=POWER_USER)


@pytest.mark.parametrize(
    "source, way_out",
    [({"a": 1}, "config="), ([len], "Unpack"), ("orders", "imported module"), (int, "function")],
)
def test_a_source_of_the_wrong_kind(source, way_out):
    with pytest.raises(TypeError, match=way_out):
        Driver(source)


def test_a_cached_context_manager():
    module = flow("@functools.cache\n@contextlib.contextmanager\ndef f() -> Iterator[int]: yield 1")
    with pytest.raises(TypeError, match=r"'f' is cached.*within="):
        Driver(module.f)


def test_config_of_the_wrong_kind():
    with pytest.raises(TypeError, match="config"):
        Driver(flow(CONN), config=["a"])


@pytest.mark.parametrize("source", [CONN + "def f() -> int: ...", TWO])
def test_too_many_nodes(source, monkeypatch):
    monkeypatch.setattr("sdax_hamilton._graph.checks.MOST_NODES", 1)
    with pytest.raises(ValueError, match="more than 1 nodes"):
        Driver(flow(source))
