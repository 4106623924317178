"""Random dataflows, random edits to them, and what a workspace must do after each.

The model knows nothing of fingerprints. It holds a description of each node, writes a module from
those, and works out from the descriptions alone which nodes are stale.
"""

import asyncio
import contextvars
import itertools
import random
from dataclasses import dataclass, field

from sdax_hamilton import Driver
from tests.workspace.editing import Flow

KINDS = ["sync", "sync", "async", "async", "manager", "shutdown", "iterator", "meddler", "fan-out"]
RESOURCES = ("manager", "shutdown")
_world = contextvars.ContextVar("world")


class Planned(Exception):
    pass


class Handle:
    def __init__(self, name, text, beneath):
        self.name, self.text, self.beneath = name, text, beneath
        self.errors = []


class World:
    """What the nodes do. Each result spells out all that it was made from."""

    def __init__(self, above=None):
        self.started, self.finished, self.handles, self.faults = [], [], [], []
        self.items = {}
        self.failing = self.stalling = None
        self.has_stalled = asyncio.Event()
        self.ancestors = above

    def call(self, key, own, arguments):
        self.started.append(key)
        texts = [self.read(key, each) for each in arguments]
        if key == self.failing:
            raise Planned(key)
        if "_item" in key:
            if self.items.get(key) == (own, texts):
                self.faults.append(f"{key} ran again")
            self.items[key] = own, texts
        return [f"{key}({own};{','.join(texts)})"[-200:] + str(hash((key, own, *texts)))]

    def read(self, key, argument):
        if isinstance(argument, Handle):
            if argument.errors:
                self.faults.append(f"{key} was given {argument.name} after its release")
            return argument.text
        return repr(list(argument) if hasattr(argument, "__next__") else argument)

    async def pause(self, key):
        if key == self.stalling:
            self.has_stalled.set()
            await asyncio.Event().wait()
        await asyncio.sleep(0)

    def done(self, key, value):
        self.finished.append(key)
        return value

    def acquire(self, key, value):
        beneath = [h for h in self.held() if self.ancestors and h.name in self.ancestors(key)]
        self.handles.append(Handle(key, value[0], beneath))
        return self.done(key, self.handles[-1])

    def release(self, handle, error):
        if above := [each.name for each in self.held() if handle in each.beneath]:
            self.faults.append(f"{handle.name} was released before {above}")
        handle.errors.append(error)

    async def release_slowly(self, handle, error):
        await asyncio.sleep(0)
        self.release(handle, error)

    def held(self):
        return [each for each in self.handles if not each.errors]


@dataclass
class Spec:
    name: str
    kind: str
    needs: list[str]
    uses: list[str]
    """Helpers and constants."""
    version: int = 0
    body_version: int = 0

    def source(self):
        name, needs = self.name, "".join(f"{each}, " for each in self.needs)
        parameters = ", ".join(f"{each}: Any" for each in self.needs)
        own = "".join(f"{each}{'()' * each.startswith('_')}, " for each in self.uses)
        call = f"world().call({name!r}, ({self.version}, {own}), ({needs}))"
        done = f"world().done({name!r}, {call})"
        return {
            "sync": f"def {name}({parameters}) -> list: return {done}",
            "async": f"async def {name}({parameters}) -> list:\n"
            f"    await world().pause({name!r})\n    return {done}",
            "iterator": f"def {name}({parameters}) -> Any: return iter({done})",
            "meddler": f"def {name}_raw({parameters}) -> list:\n"
            f"    return world().done('{name}_raw', {call.replace(name, name + '_raw', 1)})\n"
            f"def {name}({name}_raw: list) -> list:\n"
            f"    {name}_raw.append({self.body_version})\n"
            f"    return world().done({name!r}, world().call({name!r}, 0, [{name}_raw]))",
            "manager": f"@asynccontextmanager\nasync def {name}({parameters})"
            " -> AsyncIterator[Any]:\n"
            f"    mine, handle = world(), world().acquire({name!r}, {call})\n"
            "    try:\n        yield handle\n"
            "    except BaseException as error:\n"
            "        await mine.release_slowly(handle, error)\n"
            "    else:\n        await mine.release_slowly(handle, None)",
            "shutdown": f"def {name}({parameters}) -> Any:\n"
            f"    return world().acquire({name!r}, {call})\n"
            f"@shutdown(of={name})\ndef close_{name}(acquired: Acquisition[Any]) -> None:\n"
            "    if acquired.has_value: world().release(acquired.value, acquired.error)",
            "fan-out": f"def {name}_raw({parameters}) -> Parallelizable[list]:\n"
            f"    made = {call.replace(name, name + '_raw', 1)}\n"
            f"    yield from (['first'], world().done('{name}_raw', made))\n"
            f"async def {name}_item({name}_raw: list) -> list:\n"
            f"    key = '{name}_item' + ('0' if {name}_raw == ['first'] else '1')\n"
            "    await world().pause(key)\n"
            f"    return world().done(key, world().call(key, {self.body_version}, [{name}_raw]))\n"
            f"def {name}({name}_item: Collect[list]) -> list:\n"
            f"    return world().done({name!r}, world().call({name!r}, 0, [{name}_item]))",
        }[self.kind]


@dataclass
class Model:
    random: random.Random
    specs: dict[str, Spec] = field(default_factory=dict)
    settings: dict[str, int] = field(default_factory=dict)
    """The value of each helper, constant, input and config key."""
    made: dict[str, tuple] = field(default_factory=dict)
    """For each call that has finished, what it was made from, and a number of its own."""
    changed: set[str] = field(default_factory=set)
    """The values that were changed in place."""
    serials: itertools.count = field(default_factory=itertools.count)

    def __post_init__(self):
        self.settings = dict.fromkeys(["_helper", "CONSTANT", "given", "configured"], 0)
        for number in range(self.random.randint(2, 9)):
            uses = self.random.sample(["_helper", "CONSTANT"], self.random.choice([0, 0, 1, 2]))
            spec = Spec(f"n{number}", self.random.choice(KINDS), [], uses)
            self.specs[spec.name] = spec
            self.rewire(spec)

    def rewire(self, spec):
        """An iterator has one reader at most, as any run insists."""
        spec.needs = []
        read = {need for each in self.specs.values() for need in each.needs}
        earlier = [
            name
            for name, each in self.specs.items()
            if name < spec.name and not (each.kind == "iterator" and name in read)
        ]
        choices = [*earlier, "given", "configured"]
        spec.needs = self.random.sample(choices, self.random.randint(0, min(3, len(choices))))

    def source(self):
        return "\n".join(
            [
                "from typing import Any",
                f"CONSTANT = {self.settings['CONSTANT']}",
                "def _helper(): return _deeper()",
                f"def _deeper(): return {self.settings['_helper']}",
                *(spec.source() for spec in self.specs.values()),
            ]
        )

    def calls(self):
        """The nodes in order, each with its version and needs. A source stands for its items."""
        found = {}
        for name, spec in self.specs.items():
            settings = [self.settings.get(each) for each in (*spec.uses, *spec.needs)]
            own = (spec.version, *spec.needs, *settings), [n for n in spec.needs if n in self.specs]
            raw = f"{name}_raw"
            if spec.kind == "meddler":
                found |= {raw: own, name: (spec.body_version, [raw])}
            elif spec.kind == "fan-out":
                found |= {raw: ((own[0], spec.body_version), own[1]), name: ((), [raw])}
            else:
                found[name] = own
        return found

    def ancestors(self, *keys):
        calls, found = self.calls(), set(keys)
        for key in reversed(calls):
            found.update(calls[key][1] if key in found else ())
        return found

    def recipe(self, key):
        own, needs = self.calls()[key]
        return own, [self.made.get(need, (None, None))[1] for need in needs]

    def may_run(self, outputs):
        """What is stale; what has nothing to hand to those, or to the caller; and what follows."""
        calls, selected = self.calls(), self.ancestors(*outputs)
        outdated = {k for k in calls if self.made.get(k, (None,))[0] != self.recipe(k)}
        iterators = {name for name, spec in self.specs.items() if spec.kind == "iterator"}
        while True:
            before = len(outdated)
            for key, (_, needs) in calls.items():
                outdated.update([key] if outdated.intersection(needs) else ())
            running = outdated & selected
            for key in reversed(calls):
                running |= iterators.intersection(calls[key][1] if key in running else ())
            needed = {*outputs, *(need for key in running for need in calls[key][1])}
            outdated |= self.changed & needed
            if len(outdated) == before:
                return running, outdated

    def note(self, finished, outdated):
        for key in finished:
            if key in outdated:
                self.made[key] = self.recipe(key), next(self.serials)
            self.changed.discard(key)


async def play(seed, steps=14):
    """Raises `AssertionError` at the first thing that a workspace gets wrong."""
    model = Model(rng := random.Random(seed))
    world = World(lambda key: model.ancestors(key))
    _world.set(world)
    flow = Flow(model.source(), world=_world.get)

    def driver():
        return Driver(flow.module, config={"configured": model.settings["configured"]})

    ws, has_failed = driver().workspace({"given": 0}), False
    try:
        for step in range(steps):
            _change(model, flow, ws, driver)
            names = [name for name, spec in model.specs.items() if spec.kind != "iterator"]
            if names:
                outputs = rng.sample(names, rng.randint(1, min(3, len(names))))
                where = f"seed {seed}, step {step}, outputs {outputs}\n{flow.source}"
                has_failed = await _call(model, world, ws, driver(), outputs, where)
        held = world.held()
        try:
            await ws.aclose()
        except RuntimeError:
            assert has_failed
        assert all((each.errors[0] is not None) == has_failed for each in held), seed
        assert all(len(each.errors) == 1 for each in world.handles), seed
        assert world.faults == [], f"{world.faults}, seed {seed}"
    finally:
        await ws.abort()


def _change(model, flow, ws, driver):
    rng = model.random
    spec = rng.choice(list(model.specs.values()))
    match rng.choice(["node", "node", "body", "wiring", "setting", "setting", "in place", "none"]):
        case "node":
            spec.version = rng.randrange(3)
        case "body":
            spec.body_version = rng.randrange(3)
        case "wiring":
            model.rewire(spec)
        case "setting":
            model.settings[name := rng.choice(list(model.settings))] = rng.randrange(3)
            if name == "configured":
                ws.use(driver())
        case "in place" if spec.kind not in RESOURCES and spec.name in ws:
            ws[spec.name].append("the user's")
            model.changed.add(spec.name)
    flow.run(model.source())


async def _call(model, world, ws, driver, outputs, where):
    rng, inputs = model.random, {"given": model.settings["given"]}
    allowed, outdated = model.may_run(outputs)
    fan_outs = [name for name, spec in model.specs.items() if spec.kind == "fan-out"]
    allowed |= {f"{name}_item{n}" for name in fan_outs if f"{name}_raw" in allowed for n in (0, 1)}
    fate = rng.choice(["succeed", "succeed", "succeed", "fail", "stop"])
    victim = rng.choice(sorted(allowed) or [None])
    world.failing, world.stalling = (victim if fate == each else None for each in ("fail", "stop"))
    world.started.clear()
    world.finished.clear()
    world.has_stalled.clear()
    held = world.held()

    call = asyncio.create_task(ws.execute(outputs, inputs=inputs))
    stall = asyncio.create_task(world.has_stalled.wait())
    await asyncio.wait([call, stall], return_when="FIRST_COMPLETED")
    for task in (call, stall):
        task.cancel()
    (result, _) = await asyncio.gather(call, stall, return_exceptions=True)

    assert world.faults == [], f"{world.faults}, {where}"
    assert len(set(world.started)) == len(world.started), f"ran twice: {world.started}, {where}"
    assert set(world.started) <= allowed, f"ran again: {set(world.started) - allowed}, {where}"
    for each in held:
        assert bool(each.errors) == (each.name in outdated), f"held {each.name}, {where}"
        assert None not in each.errors, f"a stale {each.name} committed, {where}"
        if each.errors:
            del model.made[each.name]
    has_failed = isinstance(result, BaseException)
    for name, spec in model.specs.items():
        # A pass over a source has finished only once all its items have.
        if spec.kind == "fan-out" and f"{name}_raw" in world.finished:
            world.finished.remove(f"{name}_raw")
            if f"{name}_item" in ws and f"{name}_item" not in ws.stale():
                world.finished.append(f"{name}_raw")
    model.note([key for key in model.calls() if key in world.finished], outdated)
    for name, spec in model.specs.items():
        if spec.kind == "meddler" and name in world.started:
            model.changed.add(f"{name}_raw")
    if has_failed:
        is_planned = isinstance(result, ExceptionGroup) and not result.split(Planned)[1]
        assert is_planned or (fate == "stop" and isinstance(result, asyncio.CancelledError)), (
            f"{result!r}, {where}"
        )
    else:
        fresh = await asyncio.create_task(_fresh_run(driver, outputs, inputs))
        assert _texts(result) == fresh, f"a wrong result, {where}"
    return has_failed


async def _fresh_run(driver, outputs, inputs):
    _world.set(World())
    async with driver.open(outputs, inputs=inputs) as values:
        return _texts(values)


def _texts(values):
    return {name: getattr(value, "text", value) for name, value in values.items()}
