"""A run's outputs as JSON, with a short description of whatever JSON cannot hold."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import pydantic_core

from sdax_hamilton._wording import counted


def as_json(outputs: Mapping[str, Any]) -> bytes:
    """One object, in UTF-8. It never raises for a value, as the run has committed by now."""
    plain = {name: _plain(value) for name, value in outputs.items()}
    return pydantic_core.to_json(plain, indent=2, inf_nan_mode="strings") + b"\n"


def _plain(value: object) -> Any:
    if isinstance(value, Iterator):  # It may never end.
        return _description(value)
    try:
        plain = pydantic_core.to_jsonable_python(value, fallback=_number_or_description)
        pydantic_core.to_json(plain)  # Only this finds a string that is not valid Unicode.
    except Exception:
        return _description(value)
    return plain


def _number_or_description(value: Any) -> Any:
    is_numpy_scalar = getattr(value, "shape", None) == () and hasattr(value, "item")
    return value.item() if is_numpy_scalar else _description(value)


def _description(value: object) -> str:
    """No `repr`, which may be huge, or hold a password."""
    kind, shape = type(value).__name__, getattr(value, "shape", None)
    if isinstance(shape, tuple):
        return f"<{kind} of shape {shape}>"
    return f"<{kind} of {counted(len(value), 'item')}>" if isinstance(value, Sized) else f"<{kind}>"
