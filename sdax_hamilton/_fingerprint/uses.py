"""What a piece of code does with each name: reads it, changes it in place, or hands it on.

The bytecode is run once from top to bottom, on a stack of names in place of values. Jumps are not
taken, so an unusual expression may be misread. The answer is never part of a digest: it only helps
to tell who made a change that has already been found.
"""

import dis
import enum
import functools
import itertools
from collections import defaultdict
from collections.abc import Mapping
from types import CodeType
from typing import Any, NamedTuple

from sdax_hamilton._fingerprint.bytecode import Chain, read_code


class Effect(enum.Flag):
    NONE = 0
    READS = enum.auto()
    CHANGES = enum.auto()
    """In place, and plainly so, as in `log.append(line)` or `counts[key] += 1`."""
    REBINDS = enum.auto()
    MAY_CHANGE = enum.auto()
    """It goes to code that cannot be followed."""


class Use(NamedTuple):
    """For a call, `effect` is a guess from its name, in case the callee cannot be read."""

    effect: Effect
    method: str = ""
    """The method that is called on it."""
    callee: Chain = ()
    """The global that it is passed to."""
    parameter: int | str = 0


Key = tuple[str, str]
"""A scope and a name. The scopes are "global", "variable" (of a closure), "local", "attribute"
(of anything) and "member" (an attribute of a global, which may be a module)."""


class _Name(NamedTuple):
    """What is on the stack: a variable, or something that was taken from it."""

    scope: str
    chain: Chain
    is_item: bool = False
    is_alias: bool = False
    """It came through a local variable, and may be a copy, as `frame[frame.price > 0]` is."""


_ADDERS = """append appendleft extend extendleft insert add update discard remove clear sort reverse
    subtract move_to_end put put_nowait write writelines heappush shuffle setattr"""
_TAKERS = "pop popleft popitem setdefault get_nowait heappop next"
_READERS = """get items keys values copy deepcopy len sorted reversed sum min max any all enumerate
    zip map filter list tuple set frozenset dict str repr int float bool print isinstance getattr
    dumps model_dump asdict union intersection difference issubset debug info warning DataFrame"""
_BY_NAME = {
    **dict.fromkeys([*dir(str), *_READERS.split()], Effect.READS),
    **dict.fromkeys(_ADDERS.split(), Effect.CHANGES),
    **dict.fromkeys(_TAKERS.split(), Effect.CHANGES | Effect.READS),
}
_UNKNOWN = Effect.MAY_CHANGE | Effect.READS
_SCOPES = {"GLOBAL": "global", "NAME": "global", "DEREF": "variable", "FAST": "local"}
_CLASS_NAMES = ("cls", "__class__")
_IN_PLACE_OPERATORS = range(13, 26)
_SUBSCRIPT_OPERATOR = 26
_KEEPERS = ("BUILD_LIST", "BUILD_TUPLE", "BUILD_MAP", "BUILD_CONST_KEY_MAP", "YIELD")
_WITHOUT_RESULT = ("POP_", "JUMP", "RETURN", "END_", "RAISE", "RERAISE", "MAKE_CELL", "COPY_FREE")


@functools.lru_cache(maxsize=4096)
def uses_in(code: CodeType) -> Mapping[Key, list[Use]]:
    """By the code, and by what is nested in it, but for the locals of that."""
    machine, instructions = _Machine(), read_code(code).instructions
    for (operation, argument), following in itertools.pairwise([*instructions, ("", None)]):
        machine.step(operation, argument, is_discarded=following[0] == "POP_TOP")
    machine.finish()
    for nested in (each for each in code.co_consts if isinstance(each, CodeType)):
        for key, uses in uses_in(nested).items():
            if key[0] != "local":
                machine.uses[key] += uses
    for name in code.co_cellvars:  # It is a closure's variable only to the nested code.
        machine.uses["local", name] += machine.uses.pop(("variable", name), ())
    return dict(machine.uses)


def adds(method: str) -> bool:
    """Whether a list's, a dict's or a set's method of that name changes it and gives nothing."""
    return _BY_NAME.get(method) is Effect.CHANGES


class _Machine:
    def __init__(self) -> None:
        self.uses: dict[Key, list[Use]] = defaultdict(list)
        self._stack: list[_Name | None] = []
        self._aliases: dict[str, _Name] = {}
        self._constant: Any = None
        self._keywords: tuple[str, ...] = ()

    def step(self, operation: str, argument: Any, *, is_discarded: bool) -> None:
        verb, _, rest = operation.partition("_")
        scope = _SCOPES.get(rest.partition("_")[0])
        if scope and verb in ("LOAD", "STORE", "DELETE"):
            self._variable(verb, scope, argument)
        elif operation == "LOAD_ATTR":
            (owner,) = self._pop(1)
            self._stack.append(owner and owner._replace(chain=(*owner.chain, argument)))
            if owner and adds(argument) and _is_whole(owner):
                self._note(owner, Use(Effect.MAY_CHANGE, argument))  # Perhaps as a callback.
        elif verb in ("STORE", "DELETE") and rest in ("ATTR", "SUBSCR", "SLICE"):
            self._store(verb, rest, argument)
        elif operation == "BINARY_SUBSCR" or (operation, argument) == (
            "BINARY_OP",
            _SUBSCRIPT_OPERATOR,
        ):
            container, key = self._pop(2)
            self._note(key, Use(Effect.READS))
            self._stack.append(container and container._replace(is_item=True))
        elif operation == "BINARY_OP" and argument in _IN_PLACE_OPERATORS:
            target, operand = self._pop(2)
            if target and target.scope == "local" and _is_whole(target):
                self._note(target, Use(_UNKNOWN))
            self._note(operand, Use(Effect.READS))
            self._stack.append(None)
        elif operation in ("COPY", "SWAP"):
            top = self._pop(argument)
            if operation == "SWAP":
                top[0], top[-1] = top[-1], top[0]
            self._stack += [*top, top[0]] if operation == "COPY" else top
        elif operation in ("GET_ITER", "FOR_ITER"):
            (source,) = self._pop(1)
            self._note(source, Use(Effect.READS))
            item = source and source._replace(is_item=True)
            self._stack += [item] if operation == "GET_ITER" else [None, item]
        elif operation == "RETURN_VALUE":
            self._hand_on(*self._pop(1))
        elif operation == "KW_NAMES":
            self._keywords = argument
        elif operation in ("CALL", "CALL_KW"):
            if operation == "CALL_KW":
                self._keywords = self._constant
                self._pop(1)
            self._call(is_discarded, *self._pop(argument + 1))
        else:
            self._other(operation, argument)

    def finish(self) -> None:
        """What was left on the stack has been misread, and must not pass for unused."""
        for name in self._stack:
            self._note(name, Use(Effect.READS))

    def _variable(self, verb: str, scope: str, name: str) -> None:
        if verb == "LOAD":
            alias = self._aliases.get(name) if scope == "local" else None
            self._stack.append(alias or _Name(scope, (name,)))
            return
        self.uses[scope, name].append(Use(Effect.REBINDS))
        (value,) = self._pop(1) if verb == "STORE" else (None,)
        if scope != "local":
            self._hand_on(value)
        elif value:
            self._note(value, Use(Effect.READS))
            self._aliases[name] = value._replace(is_alias=not _is_whole(value) or value.is_alias)
        else:
            self._aliases.pop(name, None)

    def _store(self, verb: str, place: str, name: str) -> None:
        target, *keys = self._pop({"ATTR": 1, "SUBSCR": 2, "SLICE": 3}[place])
        self._note(target, Use(Effect.CHANGES))
        for key in keys:
            self._note(key, Use(Effect.READS))
        if place == "ATTR":
            # `self.rate = 2` leaves the class's `rate` alone, unlike `cls.rate` or `Meter.rate`.
            if target is None or target.scope != "local" or target.chain[-1] in _CLASS_NAMES:
                self.uses["attribute", name].append(Use(Effect.REBINDS))
            if target and target.scope == "global":
                self.uses["member", name].append(Use(Effect.REBINDS))
        if verb == "STORE":
            self._hand_on(*self._pop(1))

    def _call(self, is_discarded: bool, callee: _Name | None, *arguments: _Name | None) -> None:
        name = callee.chain[-1] if callee else ""
        guess = _BY_NAME.get(name, _UNKNOWN)
        if guess is Effect.CHANGES and not is_discarded:
            guess = _UNKNOWN  # A series' `add` gives a new series, unlike a set's.
        is_method = callee is not None and len(callee.chain) > 1
        if callee and is_method:
            self._note(callee._replace(chain=callee.chain[:-1]), Use(guess, name))
        elif callee:  # Or it is what a comprehension iterates over, which is passed in this way.
            self._note(callee, Use(Effect.READS if callee.is_item else _UNKNOWN, "__call__"))
        keywords, self._keywords = self._keywords, ()
        places = [*range(len(arguments) - len(keywords)), *keywords]
        chain = callee.chain if callee and callee.scope == "global" and not callee.is_item else ()
        # `next(ids)` changes its argument, but `log.append(row)` changes only its owner.
        changes_first = name in ("next", "setattr", "heappush", "heappop", "shuffle")
        for place, argument in zip(places, arguments, strict=False):
            if changes_first and place == 0:
                effect = guess
            else:
                is_whole = argument and _is_whole(argument)
                effect = _UNKNOWN if is_whole and guess is not Effect.READS else Effect.READS
            self._note(argument, Use(effect, callee=chain, parameter=place))
        self._stack.append(None)

    def _other(self, operation: str, argument: Any) -> None:
        if operation == "LOAD_CONST":
            self._constant = argument
        code = dis.opmap[operation]
        has_argument = argument is not None or operation.endswith("CONST")
        number = (argument if isinstance(argument, int) else 0) if has_argument else None
        effect = dis.stack_effect(code, 0 if "CONST" in operation[-5:] else number, jump=False)
        results = 0 if operation.startswith(_WITHOUT_RESULT) else max(1, effect)
        for operand in self._pop(max(results - effect, 0)):
            if operation.startswith(_KEEPERS):
                self._hand_on(operand)
            else:
                self._note(operand, Use(Effect.READS))
        self._stack += [None] * results

    def _hand_on(self, name: _Name | None) -> None:
        self._note(name, Use(_UNKNOWN if name and _is_whole(name) else Effect.READS))

    def _note(self, name: _Name | None, use: Use) -> None:
        if name is None:
            return
        if name.is_alias and Effect.CHANGES in use.effect:
            use = Use(_UNKNOWN)
        root, *taken = name.chain
        keys = [[(name.scope, root)]]
        scopes = ("attribute", "member") if name.scope == "global" else ("attribute",)
        keys += [[(scope, each) for scope in scopes] for each in taken]
        for position, level in enumerate(keys):
            is_itself = position == len(taken) and not name.is_item
            for key in level:
                self.uses[key].append(use if is_itself else Use(use.effect))

    def _pop(self, count: int) -> list[_Name | None]:
        kept = max(len(self._stack) - count, 0)
        popped, self._stack[kept:] = self._stack[kept:], []
        return [None] * (count - len(popped)) + popped


def _is_whole(name: _Name) -> bool:
    return len(name.chain) == 1 and not name.is_item
