"""The record of one resource in one run."""

from typing import Any, Generic, Literal, TypeVar

T_co = TypeVar("T_co", covariant=True)

State = Literal["pending", "acquiring", "held", "releasing", "released", "release failed"]


class NoValidValue(TypeError):
    """A shutdown read `value` of an acquisition that has none."""


class NoValue(ValueError):
    """A shutdown read `raw_value` of an acquisition that did not return."""


class Acquisition(Generic[T_co]):
    """What became of one resource in one run. A shutdown receives it as its only argument.

    A shutdown runs for every acquisition that started, so look at `is_valid` or `has_value`
    before reading the value. The record is read-only, and its repr never shows the value.
    """

    __slots__ = ("__weakref__", "_error", "_has_value", "_is_valid", "_name", "_raw", "_state")

    def __init__(self, name: str) -> None:
        self._name = name
        self._state: State = "pending"
        self._has_value = False
        self._is_valid = False
        self._raw: Any = None
        self._error: BaseException | None = None

    @property
    def has_value(self) -> bool:
        """Whether the function returned. `None` counts."""
        return self._has_value

    @property
    def raw_value(self) -> object:
        """What the function returned, unchecked. Raises `ValueError` if it did not return."""
        if not self._has_value:
            raise NoValue(
                f"Resource {self._name!r} has no raw_value: its function did not return. "
                "Check `has_value` first."
            )
        return self._raw

    @property
    def is_valid(self) -> bool:
        """Whether the function returned a value that fits its declared type."""
        return self._is_valid

    @property
    def value(self) -> T_co:
        """The valid value. Raises `TypeError` if there is none."""
        if not self._is_valid:
            cause = (
                f"it returned a {type(self._raw).__qualname__}, which misfits its annotation "
                "(see `raw_value`)"
                if self._has_value
                else "its function did not return"
            )
            raise NoValidValue(
                f"Resource {self._name!r} has no valid value: {cause}. Check `is_valid` first."
            )
        value: T_co = self._raw
        return value

    @property
    def state(self) -> State:
        """`pending`, `acquiring`, `held`, `releasing`, `released` or `release failed`.

        If the function did not return, nothing was acquired. The shutdown still runs, but the
        record then goes back to `pending`, and is never `released`.
        """
        return self._state

    @property
    def released_as_success(self) -> bool:
        """Whether it was released with no `error`, and that worked: a transaction has committed."""
        return self._state == "released" and self._error is None

    @property
    def error(self) -> BaseException | None:
        """Why the resource is being given up; `None` means success, so commit.

        It is the first failure of a node or the body, the cancellation, the failure of this
        attempt or fan-out item, or a failed release of something that depends on this resource.
        """
        return self._error

    def __repr__(self) -> str:
        value = type(self._raw).__qualname__ if self._has_value else "no value"
        error = "" if self._error is None else f", error={type(self._error).__name__}"
        state = "released as a success" if self.released_as_success else self._state
        return f"<Acquisition {self._name!r}: {state}, {value}{error}>"

    def _end_release(self, *, has_failed: bool) -> None:
        ended: State = "released" if self._has_value else "pending"
        self._state = "release failed" if has_failed else ended

    def _verdict(self) -> tuple[BaseException | None, bool]:
        """The last fields of `ReleaseEnded`."""
        return self._error, self._has_value
