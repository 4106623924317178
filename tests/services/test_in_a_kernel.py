"""Borrowing, and other processes, with functions that are defined in a real kernel's cells."""

import nbclient
from nbformat import v4

SETUP = """
%load_ext sdax_hamilton
import multiprocessing, os, sqlite3
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from distributed import Client, LocalCluster
from sdax_hamilton import Driver, execution
"""
DB = """
@contextmanager
def db() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE numbers AS SELECT 6 AS n")
        yield connection
"""
OPEN = """
scope = await Driver(db).prepare(["db"]).open()
scope["db"].execute("UPDATE numbers SET n = 7");
"""
QUERY = """
def query(db: sqlite3.Connection) -> int:
    return db.execute("SELECT {} FROM numbers").fetchone()[0]

plan = Driver(db, query).prepare(["query"], within=scope)
print((await plan.execute())["query"], "borrowed" in plan.visualize().source)
"""
ELSEWHERE = """
FACTOR, KERNEL = 100, os.getpid()

@execution(executor="cpu")
def scaled(query: int) -> tuple[int, bool]:
    return query * FACTOR, os.getpid() != KERNEL

async def run_on(executor):
    driver = Driver(db, query, scaled, executors={"cpu": executor})
    print((await driver.prepare(["scaled"], within=scope).execute())["scaled"])

with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    await run_on(pool)
loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
with LocalCluster(n_workers=1, **loopback) as cluster, Client(cluster) as client:
    await run_on(client.get_executor())
"""
REFUSED = """
try:
    Driver(db, query).prepare(["query"], within=scope)
except ValueError as error:
    print(str(error).partition(":")[0])
await scope.aclose()
"""


def test_a_connection_stays_open_while_the_nodes_below_it_are_rewritten():
    rewritten = DB.replace("SELECT 6", "SELECT 5")
    sources = [SETUP, DB, OPEN, QUERY.format("n"), DB, QUERY.format("n * n"), ELSEWHERE]
    notebook = v4.new_notebook(cells=[v4.new_code_cell(s) for s in [*sources, rewritten, REFUSED]])
    nbclient.execute(notebook, timeout=120)
    outputs = (output for cell in notebook.cells for output in cell.outputs)
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    assert printed.splitlines() == [
        "7 True",
        "49 True",
        "(4900, True)",
        "(4900, True)",
        "Node 'db' cannot be borrowed",
    ]


def test_a_repeated_call_is_refused_once_a_cell_has_made_its_loan_stale():
    first = """
from sdax_hamilton import Driver
RATE = 1
def rate() -> int: return RATE
def price(rate: int) -> int: return 10 * rate
driver = Driver(rate, price)
scope = await driver.open(["rate"])
"""
    call = """
try:
    print(await driver.execute(["price"], within=scope))
except ValueError as error:
    print(str(error).partition(":")[0])
"""
    cells = [v4.new_code_cell(each) for each in (first, call, call, "RATE = 2", call)]
    notebook = nbclient.execute(v4.new_notebook(cells=cells), timeout=120)
    printed = [output.text.strip() for cell in notebook.cells for output in cell.outputs]
    assert printed == ["{'price': 10}", "{'price': 10}", "Node 'rate' cannot be borrowed"]
