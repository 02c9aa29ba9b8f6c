"""Edit one prompt of many, and run again in a new process: python -m benchmarks.editing"""

import json
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import TypedDict

AGENTS, EDITED, CALL_SECONDS = 20, 17, 0.2
CASES, KILLS = 5000, 2000
calls = []


def answer(messages):
    calls.append(1)
    time.sleep(CALL_SECONDS)
    return messages[-1].text.split()[-1 if len(messages[-1].text.split()) == 1 else -2] + messages[0].text


def prompts(is_edited):
    return ["X" if is_edited and n == EDITED else "." for n in range(AGENTS)]


def ours(folder, is_edited):
    from troupeflow import Agent, Sequential
    from troupeflow.testing import FunctionModel

    flow = Sequential([Agent(f"a{n}", it, model=FunctionModel(answer)) for n, it in enumerate(prompts(is_edited))])
    return lambda: flow.run("go", checkpointer=Path(folder, "runs.db"), reuse=True).output


def by_hand(is_edited, **node_options):
    from langgraph.graph import START, StateGraph

    from troupeflow.testing import FunctionModel

    def agent(prompt):
        return lambda state: {"text": FunctionModel(answer).invoke([("system", prompt), ("user", state["text"])]).text}

    graph = StateGraph(TypedDict("State", {"text": str}))
    for n, prompt in enumerate(prompts(is_edited)):
        graph.add_node(f"a{n}", agent(prompt), **node_options)
    for source, target in pairwise([START, *graph.nodes]):
        graph.add_edge(source, target)
    return graph


def node_cache(folder, is_edited):
    from langgraph.cache.sqlite import SqliteCache
    from langgraph.types import CachePolicy

    # The default key is a pickle, which differs between processes for about half of these inputs, edited or not.
    policy = CachePolicy(key_func=lambda state: state["text"])
    graph = by_hand(is_edited, cache_policy=policy).compile(cache=SqliteCache(path=f"{folder}/cache.db"))
    return lambda: graph.invoke({"text": "go"})["text"]


def time_travel(folder, is_edited):
    """The user must know which node the edit reaches first, and find the checkpoint before it."""
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver

    graph = by_hand(is_edited).compile(SqliteSaver(sqlite3.connect(f"{folder}/threads.db", check_same_thread=False)))
    thread = {"configurable": {"thread_id": "t"}}

    def again():
        before = next(state for state in graph.get_state_history(thread) if state.next == (f"a{EDITED}",))
        return graph.invoke(None, before.config)["text"]

    return again if is_edited else lambda: graph.invoke({"text": "go"}, thread)["text"]


WAYS = {"troupeflow, reuse=True": ours, "LangGraph's node cache": node_cache, "LangGraph's time travel": time_travel}


def once(way, folder, is_edited):
    run = WAYS[way](folder, is_edited == "True")
    started = time.perf_counter()
    print(json.dumps([run(), len(calls), time.perf_counter() - started]))


def output_of(*arguments):
    return json.loads(
        subprocess.run([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.PIPE, check=True).stdout
    )


def main():
    for way in WAYS:
        with tempfile.TemporaryDirectory() as folder:
            _, (text, count, seconds) = (output_of("benchmarks.editing", way, folder, it) for it in (False, True))
        is_new = text == "go" + "".join(prompts(True))
        print(f"{way}: {count} calls, {seconds:.2f} s, {'the new answer' if is_new else 'THE OLD ANSWER'}")
    with tempfile.TemporaryDirectory() as folder:
        print("Both laws held:", output_of("tests.support.laws", folder, 0, CASES, KILLS))


if __name__ == "__main__":
    once(*sys.argv[1:]) if sys.argv[1:] else main()
