import gc
import typing as t
import weakref
from collections import abc

import pytest
import typing_extensions as te
from hypothesis import given, settings
from hypothesis import strategies as st

from sdax_hamilton import Driver
from sdax_hamilton._types import compile_check
from sdax_hamilton._types.check import MOST_CACHED
from tests.flows import build
from tests.types_.cases import CASES, Json

Ambiguous = te.TypeAliasType(
    "Ambiguous", list[t.Union["Ambiguous", int]] | list[t.Union["Ambiguous", str]]
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
async def test_a_result_is_checked_against_its_annotation(case):
    _, hint, fitting, misfitting = case
    module = build("def made(given: object) -> Hint: return given", Hint=hint)
    plan = Driver(module).prepare(["made"])
    for value in fitting:
        assert (await plan.execute(inputs={"given": value}))["made"] is value
    for value in misfitting:
        with pytest.raises(ExceptionGroup) as caught:
            await plan.execute(inputs={"given": value})
        assert caught.group_contains(TypeError, match="'made'.*expected.*check_outputs=False")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_a_misfit_is_found_among_values_that_fit(case):
    _, hint, fitting, misfitting = case
    check = compile_check(list[hint])
    assert check.fits(fitting)
    for value in misfitting:
        assert not check.fits([*fitting, value])
        assert f" at [{len(fitting)}]" in check.explain([*fitting, value])


def test_a_name_that_cannot_be_resolved_accepts_anything():
    check = compile_check(dict["Nowhere", t.ForwardRef("Nowhere")])  # noqa: F821
    assert check.fits({1: "a"})
    assert not check.fits([])


def test_iterators_and_one_pass_iterables_are_not_consumed():
    class Stream:
        def __iter__(self):
            return numbers

    numbers = iter([1, 2])
    assert compile_check(list[abc.Iterable[int]]).fits([numbers, Stream()])
    assert list(numbers) == [1, 2]


def test_a_container_that_cannot_be_read_gets_an_outer_check():
    class Closed(abc.Sequence):
        def __len__(self):
            raise OSError

        def __getitem__(self, index):
            raise OSError

    check = compile_check(list[abc.Sequence[int]])
    assert check.fits([Closed(), [1]])
    assert not check.fits([Closed(), ["a"]])


@pytest.mark.parametrize("hint", [Json, Ambiguous])
def test_a_value_that_contains_itself_gets_an_answer(hint):
    check, loop = compile_check(hint), [1]
    loop.insert(0, [loop])
    assert check.fits(loop)
    loop.append(1.5)
    assert not check.fits(loop)
    assert "got float at [2]" in check.explain(loop)


@pytest.mark.parametrize("hint", [Json, Ambiguous])
def test_a_very_deep_value_gets_an_answer_and_a_short_path(hint):
    check = compile_check(hint)
    value = bottom = ["a"]
    for _ in range(5_000):
        value = [value]
    assert check.fits(value)
    bottom[0] = 1.5
    assert not check.fits(value)
    assert check.explain(value).count("[0]") == 12


@pytest.mark.parametrize("hint", [Json, Ambiguous])
def test_a_heavily_shared_value_is_not_unfolded(hint):
    check, value = compile_check(hint), ["a"]
    for _ in range(200):
        value = [value, value, "a"]
    assert check.fits(value)
    assert not check.fits([value, 1.5])
    assert "got float at [1]" in check.explain([value, 1.5])


def test_a_large_list_that_many_rows_share_is_read_at_most_twice():
    class Counted(list):
        reads = 0

        def __iter__(self):
            self.reads += 1
            return super().__iter__()

    shared = Counted(range(100))
    check = compile_check(list[tuple[list[int], int] | tuple[list[int], str]])
    assert check.fits([(shared, row) for row in range(100)])
    assert shared.reads <= 2


_ITEM = st.integers(0, 5) | st.sampled_from(["int", "str", "float"])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.lists(_ITEM, max_size=3), min_size=6, max_size=6))
def test_tangled_lists_get_the_answer_that_elimination_gives(links):
    lists = [[] for _ in links]
    things = {"int": 1, "str": "a", "float": 1.5, **dict(enumerate(lists))}
    for items, names in zip(lists, links, strict=True):
        items += [things[name] for name in names]
    good = set(range(len(links)))
    for _ in links:
        good = {i for i in good if any({*links[i]} <= {*good, leaf} for leaf in ("int", "str"))}

    check = compile_check(Ambiguous)
    assert {i for i, items in enumerate(lists) if check.fits(items)} == good
    assert all(" at [" in check.explain(lists[i]) for i in range(len(links)) if i not in good)


def test_a_hint_that_is_written_twice_is_compiled_once():
    assert compile_check(dict[str, int | None]) is compile_check(dict[str, int | None])


def test_hints_that_are_equal_but_different_are_kept_apart():
    class AllEqual(type):
        def __eq__(cls, other):
            return isinstance(other, AllEqual)

        def __hash__(cls):
            return 0

    first, second = AllEqual("First", (), {}), AllEqual("Second", (), {})
    assert compile_check(first).fits(first())
    assert not compile_check(second).fits(first())
    assert compile_check(first | None).fits(first())
    assert not compile_check(second | None).fits(first())


def test_old_classes_are_let_go():
    classes = weakref.WeakSet()
    for _ in range(3 * MOST_CACHED):
        cls = type("Redefined", (), {})
        classes.add(cls)
        assert compile_check(cls).fits(cls())
    gc.collect()
    assert len(classes) <= MOST_CACHED
