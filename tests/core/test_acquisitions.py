import asyncio
import contextlib
import logging

import pytest

from tests.flows import plan_of
from tests.model.clock import on_virtual_clock

RECORDED = """
    {decorators}
    async def conn() -> {hint}: {body}
    @shutdown(of=conn)
    def close(acquired: Acquisition[object]) -> None: LOG.append((acquired.state, acquired))
    def never(conn: object, broken: int) -> int: return 1
    @shutdown(of=never)
    def close_never(acquired: Acquisition[int]) -> None: LOG.append("not started")
    async def broken() -> int:
        await asyncio.sleep(0.01)
        raise KeyError
"""


async def record_of(body, hint="int", decorators="", **options):
    source = RECORDED.format(body=body, hint=hint, decorators=decorators)
    module, plan = plan_of(source, ["never"], **options)
    with pytest.raises(ExceptionGroup) as caught:
        await plan.open()
    ((state_in_shutdown, record),) = module.LOG
    ended = "released" if record.has_value else "pending"
    assert (state_in_shutdown, record.state) == ("releasing", ended)
    assert record.error is caught.value.exceptions[0]
    return record


async def test_none_counts_as_a_value():
    record = await record_of("return None", "None")
    assert (record.has_value, record.is_valid, record.value) == (True, True, None)
    with pytest.raises(AttributeError):
        record.error = None


@pytest.mark.parametrize("check_outputs", [True, False])
async def test_a_misfit_is_raw_but_not_valid(check_outputs):
    record = await record_of("return 'hunter2'", check_outputs=check_outputs)
    assert (record.has_value, record.is_valid, record.raw_value) == (True, False, "hunter2")
    assert type(record.error) is (TypeError if check_outputs else KeyError)
    assert "hunter2" not in repr(record)
    with pytest.raises(TypeError, match="'conn'"):
        _ = record.value


@pytest.mark.parametrize("body", ["raise OSError", "await asyncio.Event().wait()"])
async def test_a_failed_or_cancelled_acquisition_is_shut_down_without_a_value(body):
    record = await record_of(body)
    assert (record.has_value, record.is_valid) == (False, False)
    with pytest.raises(ValueError, match="has_value"):
        _ = record.raw_value
    with pytest.raises(TypeError, match="is_valid"):
        _ = record.value


def test_a_release_waits_for_its_dependents_and_for_nothing_else():
    source = "async def _rest(name, seconds):\n    await asyncio.sleep(seconds)\n"
    source += "    LOG.append((name, round(asyncio.get_running_loop().time())))\n"
    source += "def between(a: int) -> int: return 1\n"
    resources = [("a", "", 1), ("b", "between: int", 2), ("c", "", 10), ("d", "c: int", 1)]
    for name, needs, seconds in resources:
        source += f"def {name}({needs}) -> int: return 1\n@shutdown(of={name})\n"
        source += f"async def close_{name}(r: Acquisition[int]) -> None: "
        source += f"await _rest('{name}', {seconds})\n"
    module, plan = plan_of(source + "def end(b: int, d: int) -> int: return 1", ["end"])
    on_virtual_clock(plan.execute())
    assert module.LOG == [("d", 1), ("b", 2), ("a", 3), ("c", 11)]


@pytest.mark.parametrize("failing", [3, 1999])
def test_a_long_chain_of_resources_is_released_in_reverse(failing):
    source = "def _close(n): LOG.append(n)\n"
    for n in range(2000):
        source += f"def r{n}(r{n - 1}: int) -> int: return 1 // ({n} - {failing})\n".replace(
            "r-1: int", ""
        )
        source += f"@shutdown(of=r{n})\ndef c{n}(r: Acquisition[int]) -> None: _close({n})\n"
    module, plan = plan_of(source + "def end(r1999: int) -> int: return 1", ["end"])
    with pytest.raises(ExceptionGroup):
        plan.execute_sync()
    assert list(range(failing, -1, -1)) == module.LOG


MANAGER = """
    @execution(retries=2, initial_delay=0)
    @contextlib.{kind}contextmanager
    {prefix}def ledger(failures: int) -> {Kind}Iterator[list]:
        LOG.append("enter")
        if LOG.count("enter") <= failures:
            raise ConnectionError
        try:
            yield [8]
        except ZeroDivisionError:
            LOG.append("swallowed")
        else:
            LOG.append("commit")
    def share(ledger: list, people: int) -> float: return ledger[0] / people
"""


@pytest.mark.parametrize("kind", ["", "async"])
async def test_a_context_manager_retries_and_cannot_swallow_the_failure(kind):
    source = MANAGER.format(kind=kind, Kind=kind.title(), prefix=kind and "async ")
    module, plan = plan_of(source, ["share"])
    assert await plan.execute(inputs={"failures": 2, "people": 2}) == {"share": 4}
    assert module.LOG == ["enter"] * 3 + ["commit"]
    with pytest.raises(ExceptionGroup) as caught:
        await plan.execute(inputs={"failures": 0, "people": 0})
    assert (len(caught.value.exceptions), module.LOG[-1]) == (1, "swallowed")


async def test_a_plain_generator_is_a_value():
    _, plan = plan_of("def rows() -> Iterator[int]: yield 1", ["rows"])
    assert list((await plan.execute())["rows"]) == [1]


@pytest.mark.parametrize(("cleanup_fails", "attempts"), [(False, 3), (True, 1)])
async def test_each_attempt_is_released_with_its_own_record(cleanup_fails, attempts):
    module, plan = plan_of(
        f"""
        @execution(retries=5, initial_delay=0)
        def line() -> int:
            if len(LOG) < 2:
                raise ConnectionError(len(LOG))
            return 1
        @shutdown(of=line, between_attempts=True)
        def hang_up(acquired: Acquisition[int]) -> None:
            LOG.append(acquired)
            assert not {cleanup_fails}
        def sent(line: int) -> bool: return True
        """,
        ["sent"],
    )
    with pytest.raises(ExceptionGroup) if cleanup_fails else contextlib.nullcontext() as caught:
        await plan.execute()
    assert [r.error and r.error.args for r in module.LOG] == [(0,), (1,), None][:attempts]
    if caught:
        assert [type(e) for e in caught.value.exceptions] == [ConnectionError, AssertionError]


async def test_context_variables_flow_in_but_not_out_and_can_be_reset():
    module, plan = plan_of(
        """
        import contextvars
        WHO = contextvars.ContextVar("who")
        def meddler() -> str:
            return WHO.set("node").old_value
        @execution(timeout=5)
        async def token() -> contextvars.Token: return WHO.set("resource")
        @shutdown(of=token, timeout=5)
        async def reset(acquired: Acquisition[contextvars.Token]) -> None: WHO.reset(acquired.value)
        def seen(token: contextvars.Token) -> str: return token.old_value
        """,
        ["meddler", "seen"],
    )
    module.WHO.set("caller")
    for _ in range(2):
        assert await plan.execute() == {"meddler": "caller", "seen": "caller"}
    assert module.WHO.get() == "caller"


def test_a_slow_release_is_logged_with_its_name_and_age(caplog):
    source = """
        def conn() -> int: return 1
        @shutdown(of=conn)
        async def close(acquired: Acquisition[int]) -> None: await asyncio.sleep(7)
        def used(conn: int) -> int: return 1
    """
    on_virtual_clock(plan_of(source, ["used"])[1].execute())
    assert caplog.record_tuples == [
        ("sdax_hamilton", logging.WARNING, f"The release of 'conn' is still running after {s} s.")
        for s in (2.0, 4.0)
    ]


async def test_an_acquisition_that_was_only_queued_is_not_released():
    module, plan = plan_of(
        """
        @execution(concurrency=1)
        async def conn() -> int: await asyncio.Event().wait()
        @shutdown(of=conn)
        def close(acquired: Acquisition[int]) -> None: LOG.append("released")
        """,
        ["conn"],
    )
    first, queued = (asyncio.create_task(plan.open()) for _ in range(2))
    await asyncio.sleep(0.02)
    for task, log in ((queued, []), (first, ["released"])):
        task.cancel()
        await asyncio.wait([task])
        assert log == module.LOG


async def test_a_frozen_exception_passes_through_a_context_manager_as_one_failure():
    source = """
        import dataclasses
        @dataclasses.dataclass(frozen=True)
        class Refused(Exception): pass
        @contextlib.contextmanager
        def txn() -> Iterator[int]: yield 1
        def job(txn: int) -> int: raise Refused
    """
    with pytest.raises(ExceptionGroup, match="1 failure in 'job'"):
        await plan_of(source, ["job"])[1].execute()
