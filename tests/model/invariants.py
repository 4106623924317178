"""What must hold once a schedule has ended. `World` checks order and use as they happen."""

import asyncio
from collections import Counter, defaultdict

from sdax_hamilton import failure_tree, failures
from tests.model.world import Expected, Token

EPSILON = 1e-5


def check(world, outcome):
    """The violations."""
    for complaint in outcome.complaints:
        world.require(False, complaint)
    if not world.violations:
        for held in world.held:
            is_released = held.release_ended is not None
            world.require(is_released == held.needs_release, f"{held.spec.name} leaked")
        world.require(not world.running, "a node outlived the run")
    if not world.violations:
        _check_failures(world, outcome)
        _check_primary(world, outcome)
        _check_store(world, outcome)
        _check_early_releases(world)
        for (inner, item), group in _last_attempts(world).items():
            _check_errors(world, outcome, inner, item, group)
            if item is None:
                _check_release_times(world, outcome, inner, group)
    return world.violations


def _was_retried(world, fault):
    if fault.phase == "run":
        attempts = world.attempts[fault.spec.name, fault.item]
        return fault.spec.items is None and attempts > fault.attempt
    return any(
        fault in held.faults and held.release_attempts > fault.attempt for held in world.held
    )


def _may_be_tolerated(world, fault):
    in_item = fault.spec is not None and fault.spec.per_item and fault.spec.items is None
    tolerant = (s.tolerant and s.inner == fault.spec.inner for s in world.scenario.specs.values())
    return in_item and isinstance(fault.exception, Expected) and any(tolerant)


def _is_overtaken_by_stop(fault):
    """Whether a stopping run may take the fault for the cancellation that it asked for."""
    if fault.phase != "run":
        return False
    in_thread = fault.spec.call.style == "thread"
    if fault.exception is TypeError:
        return in_thread or fault.spec.items is not None
    is_own_cancellation = isinstance(fault.exception, asyncio.CancelledError)
    return fault.may_retry or fault.exception is TimeoutError or (in_thread and is_own_cancellation)


def _matches(fault, failure):
    if not isinstance(fault.exception, type):
        return failure.exception is fault.exception
    where = (fault.spec.name, fault.phase) == (failure.node, failure.phase)
    return where and type(failure.exception) is fault.exception


def _check_failures(world, outcome):
    """None is lost, doubled or made up."""
    reported = []
    for raised in outcome.raised:
        members = raised.exceptions if isinstance(raised, BaseExceptionGroup) else (raised,)
        exposed = Counter(map(id, (*members, *failures(raised))))
        world.require(max(exposed.values()) == 1, "a failure was doubled")
        if not isinstance(raised, RuntimeError):
            found = failure_tree(raised).failures
            world.require({id(f.exception) for f in found} == set(exposed), "the tree disagrees")
            reported += found
    final = [fault for fault in world.faults if not _was_retried(world, fault)]
    for fault in final:
        count = len({id(each.exception) for each in reported if _matches(fault, each)})
        may_vanish = _may_be_tolerated(world, fault) or (reported and _is_overtaken_by_stop(fault))
        world.require(count or may_vanish, f"lost: {fault}")
    for failure in reported:
        if failure.node is not None and not _is_objection(failure.exception):
            world.require(any(_matches(f, failure) for f in final), f"made up: {failure}")


def _is_objection(error):
    return isinstance(error, RuntimeError) and "half-done work" in str(error)


def _check_store(world, outcome):
    """The store holds exactly what runs and items reported as done."""
    specs, reported_success = world.scenario.specs, not outcome.raised
    reported_success &= world.scenario.ending != "abort" and outcome.cancelled_at is None
    for transaction in world.transactions[-1:]:
        committed = transaction.committed
        world.require(committed is not None or not reported_success, "a success was not committed")
        for name, item in set(transaction.ever_written) if committed is not None else ():
            inner = specs[name].inner
            is_done = outcome.inner_succeeded or not inner
            if item is not None and is_done:
                is_done = isinstance(world.collected[inner][item], Token)
            # What a savepoint has kept stays, even if a later release or the run around it fails.
            is_past_undoing = any(
                held.spec.store == "savepoint" and held.spec.inner == inner and held.error is None
                for held in world.held
                if held.item in (item, None if inner else item)
            )
            if is_done:
                world.require(
                    (name, item) in committed, f"{name}[{item}] is missing from the store"
                )
            elif not is_past_undoing:
                world.require((name, item) not in committed, f"{name}[{item}] is half in the store")


def _check_early_releases(world):
    """One goes as a success only after its takers have, and then at once."""
    for held in world.held:
        if held.spec.early and held.release_attempts and held.error is None:
            takers = [s for s in world.scenario.specs.values() if held.spec.name in s.needs]
            if takers and all(s.per_item == held.spec.per_item and not s.resource for s in takers):
                calls = {
                    (spec.name, held.item)
                    for spec in takers
                    if world.attempts[spec.name, held.item]
                }
                world.require(calls <= world.succeeded, f"{held.spec.name} went early in vain")
                last = max(world.ended[call] for call in calls)
                is_prompt = held.used or abs(held.release_began - last) < EPSILON
                world.require(is_prompt or len(calls) < len(takers), f"{held.spec.name} went late")


def _check_primary(world, outcome):
    raised = outcome.caller_raised
    if outcome.cancelled_at is not None:
        is_interrupt = isinstance(raised, KeyboardInterrupt)
        is_cancellation = isinstance(raised, asyncio.CancelledError) and "at step" in str(raised)
        world.require(is_interrupt or is_cancellation, f"the cancellation became {raised!r}")
    elif raised is not None:
        from_body = [fault.exception for fault in world.faults if fault.phase == "body"]
        is_interrupt = isinstance(raised, KeyboardInterrupt)
        expected = raised is from_body[0] if from_body else isinstance(raised, BaseExceptionGroup)
        world.require(is_interrupt or expected, f"the caller got {raised!r}")
    if isinstance(raised, BaseExceptionGroup):
        odd = [
            e for e in raised.exceptions if isinstance(e, BaseExceptionGroup | KeyboardInterrupt)
        ]
        world.require(not odd, f"the group holds {odd}")


def _last_attempts(world):
    """The acquisitions that waited for their turn, by plan and item."""
    groups = defaultdict(list)
    for held in world.held:
        own = [
            fault
            for fault in world.faults
            if (fault.spec, fault.phase, fault.item, fault.attempt)
            == (held.spec, "run", held.item, held.attempt)
        ]
        if not held.needs_release or (held.spec.early and not own):
            continue
        if own and own[0].may_retry:
            world.require(held.error is not None, f"a failed {held.spec.name} was committed")
        else:
            groups[held.spec.inner, held.item].append(held)
    return groups


def _failed_releases_above(world, held):
    return [
        fault
        for other in world.held
        if held in other.rests_on and held.spec.inner == other.spec.inner
        for fault in other.faults
        if not _was_retried(world, fault) and not _may_be_tolerated(world, fault)
    ]


def _failed_releases_before(world, held):
    """Those of the same run or item, whether or not they depend on it."""
    return [
        fault
        for other in world.held
        if (other.spec.inner, other.item) == (held.spec.inner, held.item)
        for fault in other.faults
        if fault.happened_at < held.began_at and not _was_retried(world, fault)
    ]


def _is_from(error, fault):
    return type(error) is fault.exception or error is fault.exception


def _check_errors(world, outcome, inner, item, group):
    """One verdict for the group, changed only by a failed release."""
    scenario = world.scenario
    nodes = [
        s for s in scenario.specs.values() if (s.inner, s.per_item) == (inner, item is not None)
    ]
    succeeded = all((spec.name, item) in world.succeeded for spec in nodes)
    may_commit = succeeded
    if item is None and inner:
        may_commit &= scenario.ending == "within"
    elif item is None and scenario.ending not in ("execute", "aclose"):
        may_commit &= world.body_succeeded
    others_failed = any(f.phase != "cleanup" or f.item is not None or inner for f in world.faults)
    must_commit = may_commit and outcome.cancelled_at is None
    if item is not None or inner:
        must_commit &= not others_failed and not (inner and outcome.raised)
    else:
        must_commit &= not isinstance(outcome.caller_raised, KeyboardInterrupt)
        written = [row for each in world.transactions for row in each.ever_written]
        may_be_spoiled = any(scenario.specs[n].inner for n, _ in written)
        must_commit &= outcome.inner_succeeded or not may_be_spoiled

    verdicts = []
    for held in group:
        name, above = held.spec.name, _failed_releases_above(world, held)
        before = _failed_releases_before(world, held)
        if held.error is None:
            long_before = [fault for fault in before if fault.time < held.release_began - EPSILON]
            world.require(not long_before, f"{name} committed after a failed release")
            stepped = succeeded and held.before_body_ended
            world.require(may_commit or stepped, f"{name} committed a failed run")
            world.require(not above, f"{name} committed beneath a failed release")
        if any(_is_from(held.error, fault) for fault in before):
            continue
        if not above and not held.before_body_ended:
            verdicts.append(held.error)
        elif must_commit and above:
            world.require(any(_is_from(held.error, f) for f in above), f"{name} blames another")
    world.require(len(set(map(id, verdicts))) <= 1, f"the verdict was split: {verdicts}")
    if verdicts and must_commit:
        world.require(verdicts[0] is None, f"a success was rolled back: {verdicts[0]!r}")
    if verdicts and item is None and not inner:
        _check_first_failure_is_blamed(world, verdicts[0])


def _check_first_failure_is_blamed(world, error):
    causes = [
        fault
        for fault in world.faults
        if fault.phase != "cleanup"
        and not (fault.may_retry or _may_be_tolerated(world, fault))
        and not (fault.spec and fault.spec.inner)
    ]
    if blamed := [fault for fault in causes if fault.exception is error]:
        world.require(blamed[0].time <= causes[0].time + EPSILON, "a later failure was blamed")


def _check_release_times(world, outcome, inner, group):
    """Each release starts the moment it may, so that cleanup takes its critical path."""
    group = [held for held in group if not held.before_body_ended]
    if not group:
        return
    start = min(held.release_began for held in group)
    same_plan = [held for held in world.held if held.needs_release and held.spec.inner == inner]
    earlier = [h.release_ended for h in world.held if h.needs_release and h not in group]
    causes = [*world.last_activity.values(), outcome.cancelled_at or 0, *earlier]
    world.require(start <= max(causes) + EPSILON, "cleanup started late")
    specs = world.scenario.specs
    first = [
        held
        for held in same_plan
        if held.item is None
        and any(specs[n].store == "connection" for n in (held.spec.name, *held.spec.needs))
    ]
    first += [held for held in same_plan if not held.rests_on.isdisjoint(first)]
    ends_well = any(held.error is None for held in group)
    for held in group:
        name = held.spec.name
        above = [other.release_ended for other in same_plan if held in other.rests_on]
        commits = [other.release_ended for other in first if held not in first]
        due = max([start, *above, *commits * ends_well])
        world.require(held.release_began > due - EPSILON, f"{name} went before a commit")
        # A failed first release hides whether the run ended well; and turns may be queued for.
        may_wait = held.used or (commits and not ends_well and held.release_began <= max(commits))
        world.require(may_wait or held.release_began < due + EPSILON, f"{name} waited in vain")
