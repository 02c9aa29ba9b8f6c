"""Real workflows' shapes, scaled to a critical path of 5 s: python -m benchmarks.dags"""

import asyncio
import json
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import TypedDict

from langgraph.graph import START, StateGraph

from benchmarks.measuring import report, seconds, shared_data
from troupeflow import Pipeline

CRITICAL_PATH, ROUNDS = 5.0, 3


def scaled(steps):
    by_id = {step["id"]: step for step in steps}

    @cache
    def finish(name):
        return by_id[name]["seconds"] + max(map(finish, by_id[name]["needs"]), default=0)

    scale = CRITICAL_PATH / max(map(finish, by_id))
    return [(step["id"], step["needs"], step["seconds"] * scale) for step in steps]


def sleeper(duration, result):
    async def sleep(_):
        await asyncio.sleep(duration)
        return result

    return sleep


def pipeline(steps):
    flow = Pipeline()
    for name, needs, duration in steps:
        flow.add(name, sleeper(duration, name), needs=needs)
    return flow


def state_graph(steps):
    """These DAGs are not independent chains, so subgraphs cannot take the barrier away."""
    graph = StateGraph(TypedDict("State", {"task": str}))
    for name, _, duration in steps:
        graph.add_node(name, sleeper(duration, {}))
    for name, needs, _ in steps:
        graph.add_edge(needs or START, name)
    compiled = graph.compile()
    return lambda: asyncio.run(compiled.ainvoke({"task": "x"}))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        stores = {"memory": None, "SQLite": Path(scratch, "runs.db")}
        pipeline([("warm", [], 0)]).run("x", checkpointer=stores["SQLite"])
        for file in sorted(shared_data("dags").glob("*.json")):
            steps = scaled(json.loads(file.read_bytes()))
            bare = seconds(state_graph(steps)) / CRITICAL_PATH
            for store, checkpointer in stores.items():
                run = partial(pipeline(steps).run, "x", checkpointer=checkpointer)
                ratio = median(seconds(run) for _ in range(ROUNDS)) / CRITICAL_PATH
                what = f"{file.stem} ({len(steps)} steps) in {store}, over its critical path"
                report(what, ratio, 1.02, f"bare LangGraph: {bare:.2f}")


if __name__ == "__main__":
    main()
