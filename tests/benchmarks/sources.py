"""The work that is not a plain graph of integers, in each contender's natural form.

Every source sets `INPUTS` and `OUTPUTS`, or else has a `main` that does one run by itself.
"""

RESOURCES = {"pool": "dsn", "connection": "pool", "transaction": "connection", "cache": "dsn"}

_HANDLE = """
INPUTS = {"dsn": "shop", "user": 7}
OUTPUTS = ["response"]

class Handle:
    released = 0
    def __init__(self, parent):
        self.is_open = True
    async def query(self, key):
        assert self.is_open
        await asyncio.sleep(0)
        return key + 1
    async def close(self):
        self.is_open = False
        Handle.released += 1
"""
_QUERIES = """
async def profile(transaction: Handle, user: int) -> int:
    return await transaction.query(user)
async def orders(transaction: Handle, user: int) -> int:
    return await transaction.query(user * 10)
async def offers(cache: Handle, user: int) -> int:
    return await cache.query(user * 100)
def response(profile: int, orders: int, offers: int) -> int:
    return profile + orders + offers
"""
_WITH_SHUTDOWN = """
async def {name}({parent}: {type}) -> Handle:
    return Handle({parent})
@shutdown(of={name})
async def close_{name}(acquired: Acquisition[Handle]) -> None:
    await acquired.value.close()
"""
# Hamilton releases nothing, so its caller passes an exit stack.
_WITH_STACK = """
async def {name}({parent}: {type}, stack: contextlib.AsyncExitStack) -> Handle:
    handle = Handle({parent})
    stack.push_async_callback(handle.close)
    return handle
"""
RESPONSE = {"response": 8 + 71 + 701}


def _request(template, names=RESOURCES):
    types = {name: "str" if RESOURCES[name] == "dsn" else "Handle" for name in names}
    resources = (template.format(name=n, parent=RESOURCES[n], type=types[n]) for n in names)
    return _HANDLE + "".join(resources) + _QUERIES


REQUEST = _request(_WITH_SHUTDOWN)
REQUEST_WITH_STACK = _request(_WITH_STACK) + "NEEDS_STACK = True"
REQUEST_IN_SCOPE = REQUEST + "LENT = ['pool']\nLENDER_INPUTS = {'dsn': INPUTS.pop('dsn')}"
REQUEST_GIVEN_POOL = (
    _request(_WITH_SHUTDOWN, list(RESOURCES)[1:]) + "INPUTS['pool'] = Handle('shop')"
)
_GATHER = """
async def _respond(transaction, cache, user):
    parts = profile(transaction, user), orders(transaction, user), offers(cache, user)
    return {"response": response(*await asyncio.gather(*parts))}
"""
REQUEST_BY_HAND = f"""{_HANDLE}{_QUERIES}{_GATHER}
async def main():
    async with contextlib.AsyncExitStack() as stack:
        def acquire(parent):
            handle = Handle(parent)
            stack.push_async_callback(handle.close)
            return handle
        transaction = acquire(acquire(acquire(INPUTS["dsn"])))
        return await _respond(transaction, acquire(INPUTS["dsn"]), INPUTS["user"])
"""
_PROVIDER = """
{name} = typing.NewType("{name}", Handle)
@provider.provide
async def make_{name}(parent: {parent}) -> AsyncIterator[{name}]:
    handle = Handle(parent)
    yield handle
    await handle.close()
"""
_PROVIDERS = "".join(
    _PROVIDER.format(name=name.title(), parent=parent.title()) for name, parent in RESOURCES.items()
)
REQUEST_IN_DISHKA = f"""{_HANDLE}{_QUERIES}{_GATHER}
import typing, dishka
Dsn = typing.NewType("Dsn", str)
provider = dishka.Provider(scope=dishka.Scope.REQUEST)
provider.from_context(Dsn)
{_PROVIDERS}
container = dishka.make_async_container(provider)
async def main():
    async with container(context={{Dsn: INPUTS["dsn"]}}) as request:
        transaction, cache = await request.get(Transaction), await request.get(Cache)
        return await _respond(transaction, cache, INPUTS["user"])
"""


def bare_sdax(shape):
    """The shape's nodes and edges as SDAX tasks that only sleep as it does, and sign in."""
    return f"""
import sdax
async def empty(ran):
    ran.append(None)
async def yielding(ran):
    await asyncio.sleep(0)
    ran.append(None)
waits = {shape.waits}
builder = sdax.AsyncDagTaskProcessorBuilder()
for name, needs in {shape.needs}.items():
    call = sdax.TaskFunction(empty if waits.get(name) is None else yielding)
    builder.add_task(sdax.AsyncTask(name, call), tuple(need for need in needs if need != "x"))
processor = builder.build()
async def main():
    ran = []
    await processor.process_tasks(ran)
    return len(ran)
"""


def long_list(items):
    """The nodes do next to nothing, so the time is that of the checks."""
    return f"""
INPUTS = {{"items": list(range({items}))}}
OUTPUTS = ["count"]
def first(items: list[int]) -> list[int]:
    return items.copy()
def second(first: list[int]) -> list[int]:
    return first.copy()
def count(second: list[int]) -> int:
    return len(second)
"""


def large_values(nodes, size):
    links = (f"def n{i + 1}(n{i}: bytes) -> bytes: return bytes(len(n{i}))\n" for i in range(nodes))
    return f"""
INPUTS = {{"size": {size}}}
OUTPUTS = ["length"]
def n1(size: int) -> bytes: return bytes(size)
{"".join(list(links)[1:])}
def length(n{nodes}: bytes) -> int: return len(n{nodes})
"""


def fan_out(items, decorator="", yielding=False):
    body = "def double(item: int) -> int:\n    return 2 * item"
    if yielding:
        body = "async def double(item: int) -> int:\n    return await asyncio.sleep(0, 2 * item)"
    return f"""
from hamilton.htypes import Collect, Parallelizable
INPUTS = {{"count": {items}}}
OUTPUTS = ["total"]
{decorator}
def item(count: int) -> Parallelizable[int]:
    yield from range(count)
{body}
def total(double: Collect[int]) -> int:
    return sum(double)
"""


ITEM_BODIES = {
    "sync": ("def work(item: int) -> int: return 2 * item", "work(item)"),
    "async": (
        "async def work(item: int) -> int: return await asyncio.sleep(0, 2 * item)",
        "await work(item)",
    ),
    "chain": (
        "def url(item: int) -> str: return str(item)\n"
        "@execution(retries=3)\n"
        "async def page(url: str) -> dict: return await asyncio.sleep(0, {'id': url})\n"
        "def work(page: dict) -> int: return 2 * int(page['id'])",
        "work(await page(url(item)))",
    ),
    "diamond": (
        "async def left(item: int) -> int: return await asyncio.sleep(0, item)\n"
        "async def right(item: int) -> int: return await asyncio.sleep(0, item)\n"
        "def work(left: int, right: int) -> int: return left + right",
        "work(*await asyncio.gather(left(item), right(item)))",
    ),
}
"""The nodes of an item, and the expression that calls them by hand."""


def many_items(items, body, source_is_async):
    """The fan-out, and the same functions under `gather` with a semaphore of as many places."""
    (nodes, by_hand), maybe_async = ITEM_BODIES[body], "async " * source_is_async
    ours = f"""
from hamilton.htypes import Collect, Parallelizable
INPUTS = {{"count": {items}}}
OUTPUTS = ["total"]
{maybe_async}def item(count: int) -> Parallelizable[int]:
    for number in range(count):
        yield number
{nodes}
def total(work: Collect[int]) -> int:
    return sum(work)
"""
    gathered = f"""{ours}
async def main():
    places = asyncio.Semaphore(64)
    async def one(item):
        async with places:
            return {by_hand}
    calls = [one(each) {maybe_async}for each in item({items})]
    return {{"total": total(await asyncio.gather(*calls))}}
"""
    return {"ours": ours, "asyncio": gathered}


def blocking(nodes, seconds, decorator=""):
    node = "{}\ndef n{}(x: int) -> int:\n    time.sleep({})\n    return x\n"
    head = f"INPUTS = {{'x': 1}}\nOUTPUTS = {[f'n{i}' for i in range(nodes)]}\n"
    return head + "".join(node.format(decorator, i, seconds) for i in range(nodes))
