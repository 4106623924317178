import pytest

from sdax_hamilton import Driver
from tests.flows import build

FLOW = """
    import dataclasses, datetime, enum
    from hamilton.function_modifiers import pipe_output, step, value
    Env = enum.Enum("Env", "prod test")
    @dataclasses.dataclass
    class Settings:
        env: Env
    SETTING = {setting}
    def _scaled(n: int, by: int) -> int: return n * by
    @pipe_output(step(_scaled, by=value({by})))
    def base(setting: object, year: int = 1) -> int: return year
    def report(base: int) -> int: return base
"""


def driver_of(setting="Env.prod", by=2):
    module = build(FLOW.format(setting=setting, by=by))
    return Driver(module, config={"setting": module.SETTING})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"setting": "Env.prod"}, {"setting": "Env.test"}),
        ({"setting": "Settings(Env.prod)"}, {"setting": "Settings(Env.test)"}),
        ({"setting": "datetime.date(2026, 1, 1)"}, {"setting": "datetime.date(2026, 1, 2)"}),
        ({"by": 2}, {"by": 3}),
    ],
)
async def test_a_changed_setting_or_step_is_refused_but_a_cell_run_again_is_not(before, after):
    async with driver_of(**before).prepare(["base"]).open() as scope:
        assert await driver_of(**before).prepare(["report"], within=scope).execute()
        with pytest.raises(ValueError, match="'base' cannot be borrowed"):
            driver_of(**after).prepare(["report"], within=scope)


async def test_a_value_that_only_borrowed_nodes_need_is_refused():
    driver = driver_of()
    async with driver.prepare(["base"]).open() as scope:
        with pytest.raises(ValueError, match="'year' would change nothing"):
            driver.prepare(["report"], within=scope, optional_inputs=["year"])
