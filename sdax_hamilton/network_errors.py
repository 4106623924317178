"""Tells which errors of network clients are worth another attempt, and after how long.

The clients are known by the names of their classes, so none is imported or has to be installed.
"""

import errno
import math
import time
from collections.abc import Collection, Mapping
from typing import Any

from sdax_hamilton.errors import leaves

_HTTPX = ("TimeoutException", "NetworkError", "RemoteProtocolError", "ProxyError")
_BROKEN_CONNECTIONS = {
    "builtins": ("ConnectionError", "TimeoutError"),
    "asyncio": ("IncompleteReadError",),
    "http": ("IncompleteRead",),
    "socket": ("gaierror",),
    "ssl": ("SSLEOFError",),
    "urllib": ("ContentTooShortError",),
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
    "anthropic": ("APIConnectionError", "RetryableError"),
    "httpx": _HTTPX,
    "httpx2": _HTTPX,  # The clients of openai and anthropic let these through from a stream.
    "openai": ("APIConnectionError",),
    "requests": ("ConnectionError", "Timeout", "ChunkedEncodingError"),
    "sdax": ("RetryableException",),
}
_BAD_STATUSES = {
    "urllib": ("HTTPError",),
    "aiohttp": ("ClientResponseError",),
    "anthropic": ("APIStatusError",),
    "httpx": ("HTTPStatusError",),
    "httpx2": ("HTTPStatusError",),
    "openai": ("APIStatusError",),
    "requests": ("HTTPError",),
}
_BAD_CERTIFICATES = {
    "ssl": ("SSLCertVerificationError",),
    "aiohttp": ("ServerFingerprintMismatch",),
}
_NO_ROUTE = {errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH}


def transient(error: BaseException) -> bool | float:
    """For `retry_if=`: retry what may well work the next time.

    That is a network error or a timeout of the standard library, httpx, aiohttp, requests, openai
    or anthropic, and their errors for HTTP 408, 429 and 5xx. A certificate that cannot be verified
    does not count. A group counts if all that is in it does.

    Returns:
        `False`, `True`, or the seconds that a `Retry-After` header asks for.
    """
    return all(map(_is_transient, leaves(error))) and (retry_after(error) or True)


def retry_after(error: BaseException) -> float:
    """The seconds for which the server has asked to be left alone; 0 if it has not."""
    answers = [_answer(leaf) for leaf in leaves(error)]
    asked = [headers.get("Retry-After") for status, headers in answers if _may_pass(status)]
    return max([0.0, *(_seconds(str(header)) for header in asked if header)])


def _is_transient(error: BaseException) -> bool:
    if _is_among(error, _BAD_STATUSES):
        return _may_pass(_answer(error)[0])
    if _is_among(error, {"urllib": ("URLError",)}):
        reason = getattr(error, "reason", None)
        if isinstance(reason, BaseException):
            return _is_transient(reason)
    if _is_among(error, _BROKEN_CONNECTIONS):
        return not _comes_from_bad_certificate(error)
    # Where a host has several addresses and all fail, asyncio raises an OSError with no number.
    return isinstance(error, OSError) and (
        error.errno in _NO_ROUTE or str(error).startswith("Multiple exceptions: ")
    )


def _is_among(error: BaseException, classes: Mapping[str, Collection[str]]) -> bool:
    return any(
        cls.__name__ in classes.get(str(cls.__module__).partition(".")[0], ())
        for cls in type(error).__mro__
    )


def _comes_from_bad_certificate(error: BaseException | None) -> bool:
    seen = set()
    while error is not None and id(error) not in seen:
        if _is_among(error, _BAD_CERTIFICATES):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False


def _answer(error: BaseException) -> tuple[object, Any]:
    """The HTTP status and headers. urllib and aiohttp keep them on the error itself."""
    if not _is_among(error, _BAD_STATUSES):
        return None, {}
    if _is_among(error, {"urllib": ("HTTPError",), "aiohttp": ("ClientResponseError",)}):
        return getattr(error, "status", None), getattr(error, "headers", None) or {}
    response = getattr(error, "response", None)
    return getattr(response, "status_code", None), getattr(response, "headers", {})


def _may_pass(status: object) -> bool:
    return isinstance(status, int) and (status in (408, 429) or 500 <= status <= 599)


def _seconds(header: str) -> float:
    """`Retry-After` is a number of seconds, or a date. Anything else asks for nothing."""
    try:
        seconds = float(header)
    except ValueError:
        from datetime import UTC
        from email.utils import parsedate_to_datetime

        try:
            date = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return 0.0
        seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return seconds if math.isfinite(seconds) else 0.0
