"""A random dataflow with random faults, as data and as source text."""

from dataclasses import dataclass, field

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


@dataclass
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


def source_of(scenario):
    """The module's text. It expects `Token`, `Expected` and a list `WORLD` among its globals."""
    parts = [_function(spec) for spec in scenario.specs.values()]
    if any(spec.collects for spec in scenario.specs.values()):
        parts.insert(0, "from hamilton.htypes import Collect, Parallelizable")
    return "\n".join(parts)


def _function(spec):
    name, call = spec.name, spec.call
    collected = "Collect[Token | Expected]" if spec.tolerant else "Collect[Token]"
    parameters = [f"{n}: Token" for n in spec.needs] + [f"{n}: {collected}" for n in spec.collects]
    arguments = ", ".join(spec.needs + [f"*{each}" for each in spec.collects])
    executor = "'thread'" if call.style == "thread" else None
    lines = [f"@execution({call.policy()}, concurrency={spec.concurrency}, executor={executor})"]
    prefix, work = _styled(call, f"node({name!r}, [{arguments}])")
    head = f"{prefix}def {name}({', '.join(parameters)})"
    if spec.items is not None:
        lines += [f"{head} -> Parallelizable[Token]:", f"    for item in range({spec.items}):"]
        lines += [f"        yield {work[:-2]}, item))"]
    elif spec.resource == "manager":
        _, leave = _styled(spec.release, "release(error)")
        lines += [
            f"@contextlib.{prefix.strip()}contextmanager",
            f"{head} -> {prefix.strip().title()}Iterator[Token]:",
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
        lines += [f"{head} -> Token:", f"    return {work}"]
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
