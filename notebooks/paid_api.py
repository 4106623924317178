"""A stand-in for a paid language-model API, on this machine, and some real text to send to it.

It speaks enough of OpenAI's protocol for the real client. It is slow, it has a rate limit, it
sometimes fails, and it writes a line in a file for each answer that it bills.
"""

import hashlib
import itertools
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

SECONDS_FOR_AN_ANSWER = 0.02
MOST_AT_ONCE = 12
ONE_FAILURE_IN = 40


def paragraphs(count: int) -> list[str]:
    """From the Python Language Reference, © the Python Software Foundation, under its licence."""
    blocks = (block for _, topic in sorted(topics.items()) for block in topic.split("\n\n"))
    prose = (" ".join(block.split()) for block in blocks if block[:1].isalpha())
    return list(dict.fromkeys(each for each in prose if len(each) > 60))[:count]


class Bill(NamedTuple):
    calls: int
    repeated: int
    """The calls that asked exactly what an earlier one had."""


def bill(ledger: str) -> Bill:
    """What has been billed so far, by every server that has kept this ledger."""
    lines = Path(ledger).read_text().split() if Path(ledger).exists() else []
    return Bill(len(lines), len(lines) - len(set(lines)))


@contextmanager
def serving(ledger: str) -> Iterator[str]:
    """Run the server, and give its base URL."""
    with _Server(ledger) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
            thread.join()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    daemon_threads = False  # So a call that was given up is on the bill when the server closes.

    def __init__(self, ledger: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.ledger = ledger
        self.places = threading.Semaphore(MOST_AT_ONCE)
        self.numbers = itertools.count(1)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        if next(self.server.numbers) % ONE_FAILURE_IN == 0:
            return self._reply(500, {"error": {"message": "The server had an error."}})
        if not self.server.places.acquire(blocking=False):
            return self._reply(429, {"error": {"message": "Rate limit reached."}})
        try:
            answer = self._complete(json.loads(request))
        finally:
            self.server.places.release()
        self._reply(200, answer)

    def _complete(self, request: dict) -> dict:
        """The answer is the first few words of the last message, and a mark of the question."""
        question = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        with open(self.server.ledger, "a") as ledger:
            ledger.write(f"{question}\n")
        time.sleep(SECONDS_FOR_AN_ANSWER)
        words = request["messages"][-1]["content"].split()
        message = {"role": "assistant", "content": f"{' '.join(words[:8])} [{question[:6]}]"}
        return {
            "id": question,
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        }

    def _reply(self, status: int, body: dict) -> None:
        content = json.dumps(body).encode()
        with suppress(ConnectionError):  # A caller who has hung up is billed all the same.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        pass
