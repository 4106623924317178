"""A random dataflow with random faults, as data and as source text."""

from dataclasses import dataclass, field
from random import Random

FAULTS = ("error", "retryable", "retryable", "timeout", "wrong type", "self-cancel", "interrupt")
DURATIONS = (0, 0, 0.1, 0.2, 0.3)
TIMEOUT = 0.45


@dataclass
class Call:
    """How a node's function, its release, or the body behaves."""

    style: str
    duration: float = 0
    faults: tuple = ()
    """One for each attempt; later attempts succeed."""
    retries: int = 0
    has_timeout: bool = False
    when_cancelled: str = "unwind"

    def policy(self):
        timeout = TIMEOUT if self.has_timeout else None
        return f"timeout={timeout}, retries={self.retries}, initial_delay=0.05"


@dataclass(eq=False)
class Spec:
    name: str
    needs: list
    call: Call
    resource: str | None = None
    release: Call | None = None
    concurrency: int | None = None
    per_item: bool = False
    items: int | None = None
    """Set for the source of the fan-out."""
    collects: list = field(default_factory=list)
    tolerant: bool = False
    inner: bool = False
    """It belongs to the plan that runs within the scope of the other."""
    store: str | None = None
    """A resource may be the "connection" to the store, or a "savepoint" on it."""
    shares_turn: bool = True
    early: bool = False
    sets_variable: bool = False
    streamed: str | None = None
    """A need that it gets from a generator, of which it reads only the first element."""


@dataclass
class Scenario:
    specs: dict
    ending: str
    body: Call
    observed: bool


def random_scenario(random, in_a_row=False):
    """`in_a_row` makes each node need the one before it, which chance seldom does."""
    fault_rate = random.choice((0, 0.1, 0.3))
    thread_rate = random.choice((0, 0, 0, 0.3))
    ending = random.choice(
        ("execute", "execute", "block", "block", "aclose", "abort", "step", "within", "left open")
    )
    specs = {}

    def call(styles, *, may_retry=True, may_time_out=True, faults=FAULTS):
        style = random.choice(styles)
        has_timeout = may_time_out and style == "async" and random.random() < 0.3
        possible = [fault for fault in faults if has_timeout or fault != "timeout"]
        chosen = []
        while len(chosen) < 3 and random.random() < (0.5 if chosen else fault_rate):
            chosen.append(random.choice(possible))
        retries = random.choice((0, 0, 1, 2)) if may_retry else 0
        reaction = random.choice(("unwind", "unwind", "unwind slowly", "swallow", "retryable"))
        return Call(style, random.choice(DURATIONS), tuple(chosen), retries, has_timeout, reaction)

    def add(candidates, required=(), **details):
        needs = [name for name in candidates if random.random() < 0.4 and name not in required]
        styles = ("thread",) if random.random() < thread_rate else ("sync", "async", "async")
        spec = Spec(f"n{len(specs)}", [*required, *needs], call(styles), **details)
        spec.concurrency = random.choice((None, None, None, 1))
        specs[spec.name] = spec
        return spec

    def maybe_resource(spec):
        spec.resource = random.choice((None, "shutdown", "shutdown", "manager"))
        if spec.resource == "manager":
            faults = ("error", "self-cancel", "interrupt")
            spec.release = call(
                (spec.call.style,), may_retry=False, may_time_out=False, faults=faults
            )
        elif spec.resource:
            spec.release = call(("thread",) if spec.call.style == "thread" else ("sync", "async"))

    def top_level():
        return [spec.name for spec in specs.values() if not spec.per_item]

    def add_fan_out(inner):
        outside = top_level()
        source = add(outside, per_item=True, items=random.randint(0, 3), inner=inner)
        source.call = call(("sync", "async"), may_retry=False, may_time_out=False)
        source.concurrency = random.choice((None, 1, 2))
        body = [source.name]
        for _ in range(random.randint(0, 2)):
            spec = add(outside + body, [random.choice(body)], per_item=True, inner=inner)
            maybe_resource(spec)
            body.append(spec.name)
        last = add([], body, per_item=True, inner=inner).name
        add(outside, collects=[last], tolerant=random.random() < 0.5, inner=inner)

    for inner in (False, True) if ending in ("within", "left open") else (False,):
        for _ in range(random.randint(1, 3 if inner else 5)):
            needs = ([], top_level()[-1:]) if in_a_row else (top_level(),)
            maybe_resource(add(*needs, inner=inner))
        if random.random() < 0.25:
            add_fan_out(inner)
        add([], top_level(), inner=inner)
    body = call(("async",), may_retry=False, may_time_out=False, faults=("error", "interrupt"))
    body.when_cancelled = random.choice(("unwind", "unwind slowly"))
    return Scenario(specs, ending, body, bool(thread_rate) or random.random() < 0.3)


def scenario_of(seed):
    """Two in three have a store, streams, early releases and context variables."""
    random = Random(seed)
    scenario = random_scenario(random, seed % 5 == 0)
    return with_right_results(scenario, random) if seed % 3 else scenario


def with_right_results(scenario, random):
    """Give the scenario a store, streams, early releases and context variables."""
    specs = list(scenario.specs.values())
    outer = [spec for spec in specs if spec.resource and not (spec.inner or spec.per_item)]
    if outer and random.random() < 0.8:
        _add_store(specs[specs.index(outer[0]) :], random)
    has_threads = any(spec.call.style == "thread" for spec in specs)
    for spec in specs:
        spec.sets_variable = random.random() < 0.3
        is_kept = not (spec.per_item or spec.inner or scenario.ending == "execute")
        if spec.resource:
            spec.early = not (spec.store or is_kept) and random.random() < 0.4
        elif spec.items is None and spec.call.style != "thread" and not spec.call.retries:
            beside = [n for n in spec.needs if scenario.specs[n].per_item == spec.per_item]
            # The virtual clock would not wait for a stream that is closed on a resource's thread.
            beside = [n for n in beside if not (scenario.specs[n].store and has_threads)]
            spec.streamed = random.choice(beside) if beside and random.random() < 0.3 else None
    return scenario


def _add_store(specs, random):
    connection, *later = specs
    connection.store = "connection"
    savepoints = {}
    for spec in later:
        level = spec.inner, spec.per_item and spec.items is None
        if random.random() < 0.6:
            through = savepoints.get(level) or savepoints.get((spec.inner, False))
            name = (through if through and random.random() < 0.8 else connection).name
            spec.needs += [name] * (name not in spec.needs)
        takes_store = any(each.store and each.name in spec.needs for each in specs)
        if spec.resource and takes_store and level not in savepoints:
            spec.store, savepoints[level] = "savepoint", spec
        spec.shares_turn = bool(spec.store) or not spec.resource


def source_of(scenario):
    """The module's text. It needs the globals `Token`, `Connection`, `Expected` and `WORLD`."""
    parts = [_function(spec) for spec in scenario.specs.values()]
    if any(spec.collects for spec in scenario.specs.values()):
        parts.insert(0, "from hamilton.htypes import Collect, Parallelizable")
    return "\n".join(parts)


def _function(spec):
    name, call = spec.name, spec.call
    collected = "Collect[Token | Expected]" if spec.tolerant else "Collect[Token]"
    parameters = [f"{n}: Token" for n in spec.needs] + [f"{n}: {collected}" for n in spec.collects]
    arguments = ", ".join(spec.needs + [f"*{each}" for each in spec.collects])
    kind = "Connection" if spec.store == "connection" else "Token"
    stream = []
    if need := spec.streamed:
        is_async = call.style == "async"
        hint = f"{'Async' * is_async}Iterator[Token]"
        stream = [
            f"{'async ' * is_async}def to_{name}({need}: Token) -> {hint}:",
            f"    with WORLD[0].streaming('to_{name}', '{need}', {need}):",
            f"        yield {need}",
            f"        yield {need}",
        ]
        parameters[spec.needs.index(need)] = f"to_{name}: {hint}"
        read = f"await anext(to_{name})" if is_async else f"next(to_{name})"
        arguments = ", ".join(read if each == need else each for each in arguments.split(", "))
    options = ", exclusive=False" * (not spec.shares_turn) + ", release='early'" * spec.early
    executor = "'thread'" if call.style == "thread" else None
    limits = f"concurrency={spec.concurrency}, executor={executor}"
    lines = [*stream, f"@execution({call.policy()}, {limits}{options})"]
    prefix, work = _styled(call, f"node({name!r}, [{arguments}])")
    head = f"{prefix}def {name}({', '.join(parameters)})"
    if spec.items is not None:
        lines += [f"{head} -> Parallelizable[Token]:", f"    for item in range({spec.items}):"]
        lines += [f"        yield {work[:-2]}, item))"]
    elif spec.resource == "manager":
        _, leave = _styled(spec.release, "release(error)")
        lines += [
            f"@contextlib.{prefix.strip()}contextmanager",
            f"{head} -> {prefix.strip().title()}Iterator[{kind}]:",
            f"    token = {work}",
            "    WORLD[0].entered()",
            "    try:",
            "        yield token",
            "    except BaseException as error:",
            f"        {leave}",
            "        raise",
            f"    {leave.replace('error', 'None')}",
        ]
    else:
        lines += [f"{head} -> {kind}:", f"    return {work}"]
    if spec.resource == "shutdown":
        prefix, work = _styled(spec.release, "release(acquired.error)")
        lines += [
            f"@shutdown(of={name}, between_attempts=True, {spec.release.policy()})",
            f"{prefix}def close_{name}(acquired: Acquisition[Token]) -> None:",
            f"    return {work}",
        ]
    return "\n".join(lines)


def _styled(call, behaviour):
    if call.style == "async":
        return "async ", f"await (WORLD[0].{behaviour})"
    return "", f"WORLD[0].inline(WORLD[0].{behaviour})"
