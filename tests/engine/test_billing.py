"""What a function or a tool spends counts toward its run's usage and budget."""

import asyncio
import contextlib

import pytest
from langchain.agents import create_agent

from troupeflow import Agent, Budget, Function, Map, Sequential
from troupeflow.testing import FunctionModel, tool_call

ITEMS = [f"item {number}" for number in range(6)]


async def _in_loop(scorer, _):
    return [run.output for run in await asyncio.gather(*map(scorer.arun, ITEMS))]


WAYS = {
    "run": lambda scorer, _: [scorer.run(item).output for item in ITEMS],
    "batch": lambda scorer, _: [run.output for run in scorer.batch(ITEMS)],
    "own budget": lambda scorer, _: [run.output for run in scorer.batch(ITEMS, budget=Budget(calls=50))],
    "arun": _in_loop,
    "as_agent": lambda scorer, _: [reply.text for reply in scorer.as_agent().batch(ITEMS)],
    "compiled": lambda scorer, _: [scorer.compile().invoke({"task": item})["output"] for item in ITEMS],
    "two deep": lambda scorer, _: Function(lambda: [it.output for it in scorer.batch(ITEMS)]).run("x").output,
    "model": lambda _, model: [reply.text for reply in model.batch(ITEMS, {"callbacks": []})],
    "model, two deep": lambda _, model: Function(lambda: [model.invoke(it).text for it in ITEMS]).run("x").output,
}


@pytest.mark.parametrize("way", WAYS)
async def test_it_is_counted_once_and_held_to_the_budget(way):
    model = FunctionModel(lambda _: "ok")
    scorer = Agent("scorer", model=model)
    run = await Function(lambda _: WAYS[way](scorer, model), name="score").arun("go", budget=Budget(calls=4))
    assert run.status == "paused" and "4 calls" in run.events[-1].text
    assert run.usage.calls == len(model.requests) == 4
    await run.aresume(budget=Budget(calls=10))
    assert run.output == ["ok"] * 6
    assert run.usage.by_step["score"].calls == len(model.requests) == 10 and run.usage.tokens


def test_a_tool_that_swallows_the_refusal_still_pauses_the_run():
    scorer = Agent("scorer", model=FunctionModel(lambda _: "ok"))

    def score() -> int:
        with contextlib.suppress(Exception):
            return len(scorer.batch(ITEMS))
        return 0

    model = FunctionModel(lambda sent: sent[-1].text if sent[-1].type == "tool" else tool_call("score"))
    run = Agent("boss", model=model, tools=[score]).run("go", budget=Budget(calls=3))
    assert (run.status, run.usage.calls) == ("paused", 3)
    assert (run.resume(budget=Budget(calls=20)).output, run.usage.calls) == ("6", 10)


def test_the_inner_runs_own_budget_pauses_only_that_run():
    scorer = Agent("scorer", model=FunctionModel(lambda _: "ok"))
    run = Function(lambda _: scorer.run("x", budget=Budget(calls=0)).status).run("go", budget=Budget(calls=5))
    assert run.output == "paused"


def test_a_member_graph_goes_on_from_where_the_budget_stopped_it():
    def look() -> str:
        """Look."""
        return "seen"

    model = FunctionModel(lambda sent: "done" if len(sent) > 4 else tool_call("look"))
    run = Sequential([create_agent(model, [look])]).run("go", budget=Budget(calls=2))
    assert (run.resume(budget=Budget(calls=3)).output, len(model.requests)) == ("done", 3)


def test_a_compiled_graphs_entry_has_the_usage_of_a_workflow_inside():
    scorer = Agent("scorer", model=FunctionModel(lambda _: "ok"))
    state = Sequential([Function(lambda _: len(scorer.batch(ITEMS)), name="score")]).compile().invoke({"task": "go"})
    assert state["workspace"]["score"]["usage"]["calls"] == 6


def test_the_first_of_parallel_member_graphs_goes_alone_under_a_budget_of_tokens():
    run = Map(create_agent(FunctionModel(lambda _: "word " * 200))).run(ITEMS, budget=Budget(tokens=100))
    assert (run.status, run.usage.calls) == ("paused", 1)


def test_a_workflow_as_a_runnable_member_does_not_wait_for_its_own_place():
    member = Agent("scorer", model=FunctionModel(lambda _: "ok")).as_agent()
    assert Sequential([member]).run("go", budget=Budget(calls=1)).output == "ok"
