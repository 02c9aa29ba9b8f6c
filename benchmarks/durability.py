"""A stored run's size and time as it grows, and 500 kills: python -m benchmarks.durability [KILLS]"""

import contextlib
import hashlib
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.measuring import ROOT, report
from troupeflow import Agent, Sequential
from troupeflow.testing import FunctionModel

PAYLOAD, FEW, MANY, KILLS = 4000, 30, 300, 500


async def four_kb(messages):
    """Text that cannot be compressed away."""
    return hashlib.shake_256(messages[-1].text.encode()).hexdigest(PAYLOAD // 2)


def at_once(flow, store):
    flow.run("go", checkpointer=store)


def stepped(flow, store):
    run = flow.start("go", checkpointer=store)
    while run.status != "done":
        run.step()


def reloaded(flow, store):
    """Ten stops, each followed by a fresh load, as after a restart."""
    run = flow.start("go", checkpointer=store)
    while run.status != "done":
        run = flow.load(run.id, checkpointer=store)
        for _ in range(len(flow.members) // 10):
            run.step()


def compiled(flow, store):
    flow.compile(store).invoke({"task": "go"}, {"configurable": {"thread_id": "1"}})


def compiled_with_own_saver(flow, store):
    with contextlib.closing(sqlite3.connect(store, check_same_thread=False)) as connection:
        compiled(flow, SqliteSaver(connection))


def size_in_memory_saver():
    def size(held):
        if isinstance(held, dict | tuple):
            return sum(map(size, held.items() if isinstance(held, dict) else held))
        return len(held) if isinstance(held, bytes | str) else 8

    compiled(chain(MANY), saver := InMemorySaver())
    kept = size((saver.storage, saver.writes, saver.blobs))
    report(f"{MANY} steps, compiled with the memory saver: size over payload", kept / MANY / PAYLOAD, 8)


def chain(count):
    return Sequential([Agent("a", "Go on.", model=FunctionModel(four_kb))] * count)


def cost_a_step(drive, count):
    """CPU seconds, and bytes once SQLite has folded its log into the file."""
    flow = chain(count)
    with tempfile.TemporaryDirectory() as scratch:
        started = time.process_time()
        drive(flow, store := Path(scratch, "runs.db"))
        taken = time.process_time() - started
        with contextlib.closing(sqlite3.connect(store)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        size = sum(file.stat().st_size for file in Path(scratch).rglob("*") if file.is_file())
    return taken / count, size / count


def growth(drive, largest, rounds):
    costs = [(*cost_a_step(drive, FEW), *cost_a_step(drive, MANY)) for _ in range(rounds)]
    few_time, few_size, many_time, size = map(median, zip(*costs, strict=True))
    report(f"{MANY} steps, {drive.__name__.replace('_', ' ')}: size over payload", size / PAYLOAD, largest)
    report(f"  size a step, {MANY} over {FEW}", size / few_size, 1.3)
    report(f"  CPU a step, {MANY} over {FEW}", many_time / few_time, 1.3, f"{many_time * 1000:.1f} ms")


def kills(count, *how):
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "tests.support.crashing", f"{scratch}/runs.db", str(count), "1", *how]
        told = json.loads(subprocess.check_output(command, cwd=ROOT))
    print(
        f"{told['kills']} kills over {told['runs']} {' '.join([*how, 'runs'])}: each ended as a clean run does, and "
        f"nothing recorded was repeated. {told['in_flight_repeated']} calls in flight were."
    )


def main(count=KILLS):
    cost_a_step(at_once, FEW)  # Imports are not a step's cost.
    growth(at_once, 2, rounds=5)
    growth(compiled, 8, rounds=3)
    growth(compiled_with_own_saver, 8, rounds=1)
    size_in_memory_saver()
    growth(stepped, 2, rounds=1)
    growth(reloaded, 2, rounds=1)
    kills(count)
    kills(count, "compiled")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
