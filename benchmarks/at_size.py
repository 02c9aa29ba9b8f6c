"""What must stay quick as a batch, a store or a value grows: python -m benchmarks.at_size [PART…]"""

import asyncio
import contextlib
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from fastapi.testclient import TestClient

from benchmarks.measuring import ROOT, report, seconds
from troupeflow import Budget, Sequential
from troupeflow.journal.opening import open_store
from troupeflow.journal.store import Head
from troupeflow.serving import create_app

VALUE = 50_000_000
PEAK = """
import re, sys
from troupeflow import Sequential
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
flow = Sequential([lambda task: "some text\\n" * (int(task) // 10), len])
flow.run("10", checkpointer=sys.argv[2] or None)
before = peak()
assert flow.run(sys.argv[1], checkpointer=sys.argv[2] or None).output == int(sys.argv[1])
print(peak() - before)
"""


def compare(what, cost, few, many, most, rounds=5):
    pairs = [(cost(few), cost(many)) for _ in range(rounds + 1)][1:]
    small, large = map(median, zip(*pairs, strict=True))
    report(f"{what}, {many:,} over {few:,}", large / small, most, f"{small * 1000:.1f} and {large * 1000:.1f} ms")


BEGUN = asyncio.Queue()


async def first_step(task):
    BEGUN.put_nowait(time.perf_counter())
    await asyncio.sleep(3600)


def batch(folder):
    """Each batch is stopped at its first step."""

    def tasks(count):
        return [f"task {n}" for n in range(count)]

    async def wait(count, store, **options):
        flow, given, started = Sequential([first_step], name="flow"), tasks(count), time.perf_counter()
        running = asyncio.create_task(flow.abatch(given, checkpointer=store, progress=False, **options))
        begun = await BEGUN.get()
        running.cancel()
        await asyncio.wait([running])
        while not BEGUN.empty():
            BEGUN.get_nowait()
        return begun - started

    def new_file():
        return folder / f"{time.monotonic_ns()}.db"

    def with_runs(count):
        with (path := new_file()).open("wb") as copy:
            copy.write((folder / f"{count}.db").read_bytes())
            os.fsync(copy)  # Or the batch's first sync would pay for the copying.
        return path

    for count in (100, 1000):
        Sequential([str.strip], name="flow").batch(tasks(count), checkpointer=folder / f"{count}.db", progress=False)
    ways = {
        "": lambda count: wait(count, new_file()),
        " with ids": lambda count: wait(count, new_file(), ids=tasks(count)),
        " with a budget": lambda count: wait(count, new_file(), budget=Budget(calls=1)),
        " with reuse, after an edit": lambda count: wait(count, with_runs(count), reuse=True),
    }
    with asyncio.Runner() as loop:
        for way, start in ways.items():
            compare(
                f"Wait for a batch's first step{way}", lambda n, start=start: loop.run(start(n)), 100, 1000, 1.5, 21
            )


def stored_runs(folder):
    """The runs are heads alone, since a listing reads nothing else. The oldest 50 have failed."""
    flow = Sequential([str.strip], name="flow")
    for count in (1000, 100_000):
        store = open_store(folder / f"{count}.db")
        store.saver.conn.execute("PRAGMA synchronous = OFF")
        for n in range(count):
            status = "failed" if n < 50 else "done"
            store.put_head(Head(run_id=f"r{n}", workflow="flow", task="a", task_key=str(n), created=n, status=status))
        with contextlib.closing(sqlite3.connect(store.name)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        del store

    def server(count):
        return TestClient(create_app(flow, checkpointer=folder / f"{count}.db", token=False), "http://127.0.0.1")

    def start(count):
        with contextlib.ExitStack() as running:
            return seconds(lambda: running.enter_context(server(count)))

    def listing(count):
        with server(count) as client:
            assert len(client.get("/runs").json()["runs"]) == 50
            return seconds(lambda: client.get("/runs"))

    def failed(count):
        command = ["-m", "troupeflow", "runs", "--status", "failed", "--checkpointer", folder / f"{count}.db"]
        return seconds(lambda: subprocess.run([sys.executable, *command], cwd=ROOT, check=True, capture_output=True))

    compare("GET /runs", listing, 1000, 100_000, 2)
    compare("The server's start", start, 1000, 100_000, 2)
    compare("runs --status failed", failed, 1000, 100_000, 2, rounds=3)


def large_value(folder):
    for where, store in {"in memory": "", "in SQLite": folder / "large.db"}.items():
        grown = int(subprocess.check_output([sys.executable, "-c", PEAK, str(VALUE), store], cwd=ROOT))
        report(f"Peak memory for a 50 MB value {where}, over its size", grown / VALUE, 6)


PARTS = {part.__name__: part for part in (batch, stored_runs, large_value)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))
