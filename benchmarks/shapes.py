"""Whether a long list or a long conversation costs more for each part: python -m benchmarks.shapes"""

import asyncio
import contextlib
import hashlib
import sqlite3
import tempfile
import time
from pathlib import Path
from statistics import median

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.measuring import report
from benchmarks.scaling import peak_of, tick
from troupeflow import Agent, Map
from troupeflow.testing import FunctionModel

FEW, MANY, ROUNDS, TURNS = 1000, 10_000, 3, 200
TIMED_TURNS = 400


async def items():
    def over(count):
        return lambda: Map(tick).arun(list(range(count)))

    async def cpu_an_item(count):
        started = time.process_time()
        for _ in range(MANY // count):
            await over(count)()
        return (time.process_time() - started) / MANY

    times = [(await cpu_an_item(FEW), await cpu_an_item(MANY)) for _ in range(ROUNDS)]
    small, large = map(median, zip(*times, strict=True))
    report(f"CPU for an item, {MANY} over {FEW}", large / small, 1.3, f"{small * 1e3:.2f} and {large * 1e3:.2f} ms")
    small, large = await peak_of(over(FEW)) / FEW, await peak_of(over(MANY)) / MANY
    report(f"Memory for an item, {MANY} over {FEW}", large / small, 1.3, f"{small / 1e3:.1f} and {large / 1e3:.1f} kB")


def one_kb(said):
    return hashlib.shake_256(said[-1].text.encode()).hexdigest(500)


def turns():
    flow = Agent("a", model=FunctionModel(one_kb))
    with tempfile.TemporaryDirectory() as folder:
        store, sizes = Path(folder, "runs.db"), []
        for turn in range(TURNS):
            flow.run(f"Turn {turn}", thread="t", checkpointer=store)
            sizes.append(store.stat().st_size)
    half = TURNS // 2
    first, second = sizes[half - 1] - sizes[0], sizes[-1] - sizes[half]
    report(
        f"Bytes stored by the last {half} turns, over the first {half}", second / first, 1.3, f"{sizes[-1]:,} in all"
    )


def late_turns():
    """With no target, since each turn has to send all those before it."""
    model = FunctionModel(one_kb)
    flow, bare = Agent("a", model=model), StateGraph(MessagesState)
    bare.add_node("a", lambda state: {"messages": [model.invoke(state["messages"])]}).add_edge(START, "a")

    def asking(graph):
        return lambda text: graph.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "t"}})

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(sqlite3.connect(Path(folder, "bare.db"), check_same_thread=False)) as connection,
    ):
        ways = {
            "thread=": lambda text: flow.run(text, thread="t", checkpointer=Path(folder, "runs.db")),
            "a compiled graph": asking(flow.compile(Path(folder, "graph.db"))),
            "bare LangGraph": asking(bare.compile(SqliteSaver(connection))),
        }
        for name, ask in ways.items():
            times = []
            for turn in range(TIMED_TURNS):
                model.requests.clear()  # The garbage collector would go through them all.
                started = time.process_time()
                ask(f"Turn {turn}")
                times.append(time.process_time() - started)
            early, late = median(times[:20]), median(times[-20:])
            print(f"CPU for a late turn over an early one, with {name}: {late / early:.1f}  {late * 1e3:.0f} ms")


if __name__ == "__main__":
    asyncio.run(items())
    turns()
    late_turns()
