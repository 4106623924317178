"""`retry_if=transient`, with the real clients against a server on the loopback interface."""

import asyncio
import errno
import re
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import anthropic
import httpx
import openai
import pytest
import requests
import trustme
from fastapi import HTTPException

from sdax_hamilton import Driver, execution, failure_tree, transient
from tests.flows import build


class Scripted(BaseHTTPRequestHandler):
    """Gives the server's `answers` in turn: a way to break off, or a status and a `Retry-After`."""

    def do_GET(self):
        answer = self.server.answers.pop(0)
        if answer == "silence":
            self.rfile.read(1)  # Returns when the client hangs up.
        elif answer != "hang up":
            status, retry_after = (200, None) if answer == "cut short" else answer
            body = b'{"data": []}'
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body) + (answer == "cut short")))
            if retry_after:
                self.send_header("retry-after", retry_after)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.url, server.answers = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


async def with_httpx(url, timeout):
    async with httpx.AsyncClient(timeout=timeout) as client:
        (await client.get(url)).raise_for_status()


async def with_aiohttp(url, timeout):
    limit = aiohttp.ClientTimeout(total=timeout)
    async with aiohttp.request("GET", url, timeout=limit, raise_for_status=True) as response:
        await response.read()


async def with_requests(url, timeout):
    requests.get(url, timeout=timeout).raise_for_status()


async def with_urllib(url, timeout):
    with urllib.request.build_opener().open(url, timeout=timeout) as response:
        response.read()


async def with_openai(url, timeout):
    async with openai.AsyncOpenAI(base_url=url, api_key="-", max_retries=0) as client:
        await client.models.list(timeout=timeout)


async def with_anthropic(url, timeout):
    async with anthropic.AsyncAnthropic(base_url=url, api_key="-", max_retries=0) as client:
        await client.models.list(timeout=timeout)


every_client = pytest.mark.parametrize(
    "get", [with_httpx, with_aiohttp, with_requests, with_urllib, with_openai, with_anthropic]
)


async def verdict(get, url, timeout=20):
    try:
        await get(url, timeout)
    except Exception as error:
        return transient(error)
    pytest.fail("The request succeeded.")


@every_client
async def test_statuses(get, server):
    for status in (400, 401, 404, 408, 429, 500, 503, 529):
        server.answers = [(status, None)]
        assert await verdict(get, server.url) is (status >= 408), status


@every_client
async def test_retry_after_in_both_forms(get, server):
    server.answers = [(429, "7"), (503, formatdate(time.time() + 1000, usegmt=True)), (404, "7")]
    assert await verdict(get, server.url) == 7
    assert 900 < await verdict(get, server.url) <= 1000
    assert await verdict(get, server.url) is False


@every_client
@pytest.mark.parametrize("fault", ["hang up", "cut short", "silence"])
async def test_broken_connections(get, server, fault):
    server.answers = [fault] * 2  # aiohttp tries once more by itself.
    assert await verdict(get, server.url, 0.05 if fault == "silence" else 20) is True


@every_client
@pytest.mark.usefixtures("server")
async def test_a_refused_connection(get):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        assert await verdict(get, f"http://127.0.0.1:{not_listening.getsockname()[1]}") is True


@every_client
async def test_a_certificate_that_cannot_be_verified_is_final(get, server):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    assert await verdict(get, server.url.replace("http", "https")) is False


@every_client
async def test_a_node_gets_through_and_without_transient_the_tree_names_it(get, server):
    def driver(**policy):
        @execution(retries=3, initial_delay=0, **policy)
        async def fetched() -> None:
            await get(server.url, 20)

        return Driver(fetched)

    server.answers = [(503, None), "cut short", (429, "0.01"), (200, None), (503, None)]
    await driver(retry_if=transient).execute(["fetched"])
    assert server.answers == [(503, None)]
    with pytest.raises(ExceptionGroup) as caught:
        await driver().execute(["fetched"])
    assert "Pass retry_if=transient" in str(failure_tree(caught.value))


@pytest.mark.parametrize("header", ["0", "-5", "soon", "inf", "nan", "Sun Nov  6 08:49:37 1994"])
def test_a_useless_retry_after_is_a_plain_yes(header):
    assert transient(urllib.error.HTTPError("", 429, "", {"Retry-After": header}, None)) is True


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (socket.gaierror(), True),
        (OSError(errno.ENETUNREACH, ""), True),
        (ExceptionGroup("", [TimeoutError(), ConnectionResetError()]), True),
        (ExceptionGroup("", [TimeoutError(), KeyError()]), False),
        (FileNotFoundError(errno.ENOENT, ""), False),
        (urllib.error.URLError("unknown url type"), False),
        (httpx.UnsupportedProtocol(""), False),
        (requests.HTTPError(), False),
        (HTTPException(503), False),
    ],
)
def test_other_errors(error, expected):
    assert transient(error) is expected


async def test_a_host_whose_every_address_refuses(monkeypatch):
    with socket.socket() as one, socket.socket() as other:
        for each in (one, other):
            each.bind(("127.0.0.1", 0))
        found = [(each.family, each.type, 0, "", each.getsockname()) for each in (one, other)]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: found)
        assert await verdict(asyncio.open_connection, "localhost", one.getsockname()[1]) is True


def test_no_client_is_imported():
    clients = "{'httpx', 'aiohttp', 'requests', 'openai', 'anthropic', 'urllib.request'}"
    code = (
        "import sys; from sdax_hamilton import transient; transient(OSError());"
        f"print({clients} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("policy", "body", "reason"),
    [
        ("", "raise KeyError", "retries only .*TimeoutError.*List it in retryable_exceptions"),
        ("", "raise ExceptionGroup('', [KeyError()])", "retries only"),
        ("", "raise TimeoutError", "has used all 2 of its attempts"),
        ("retry_if=transient", "raise KeyError", "retry_if=transient of node 'call' said no"),
        ("", "return 'text'", "A wrong type is never retried"),
        ("", "await fails_when_cancelled()", "the run was stopping when node 'call' failed"),
    ],
)
async def test_the_tree_says_why_a_node_was_not_retried(policy, body, reason):
    started = asyncio.Event()

    async def fails_when_cancelled():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            raise TimeoutError

    flow = build(
        f"""
        @execution(retries=1, initial_delay=0, {policy})
        async def call() -> int: {body}
        async def other() -> int: raise KeyError(await started.wait())
        """,
        transient=transient,
        fails_when_cancelled=fails_when_cancelled,
        started=started,
    )
    with pytest.raises(ExceptionGroup) as caught:
        await Driver(flow).execute(["call", "other"])
    assert re.search(reason, str(failure_tree(caught.value)))
