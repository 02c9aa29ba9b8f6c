import asyncio
import time

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage

from tests.support.steps import noted
from troupeflow import Agent, Budget, Competitive, Function, Sequential, UsageError, set_price
from troupeflow.testing import FunctionModel


def metered(name="metered"):
    async def reply(_):
        await asyncio.sleep(0.001)
        return AIMessage("ok", usage_metadata={"input_tokens": 80, "output_tokens": 20, "total_tokens": 100})

    return FunctionModel(reply, model_name=name)


def wide(model):
    team = Competitive([Agent("a", model=model)] * 10, merge="vote")
    return Sequential([Sequential([team]), Agent("last", model=model)])


@pytest.mark.parametrize("budget", [Budget(calls=4), Budget(tokens=400), Budget(tokens=350), Budget(cost=0.35)])
def test_a_budget_holds_across_nesting_branches_and_restarts(budget, checkpointer):
    set_price("a-dollar-a-thousand", input=1000, output=1000)
    flow = wide(model := metered("a-dollar-a-thousand"))
    flow.run("go", checkpointer=checkpointer, run_id="r", budget=budget)
    run = flow.load("r", checkpointer=checkpointer).resume()
    assert (run.status, run.events[-1].reason, len(model.requests)) == ("paused", "budget", 4)
    with pytest.raises(UsageError, match="budget"):
        _ = run.output
    assert (run.resume(budget=Budget(calls=11)).output, len(model.requests)) == ("ok", 11)
    assert run.usage.cost == pytest.approx(1.1)


@pytest.mark.slow
def test_seconds_count_only_while_the_run_is_driven():
    calls = []
    flow = Sequential([noted("a", calls), Function(lambda _: time.sleep(0.6)), noted("b", calls)])
    run = flow.start("go", budget=Budget(seconds=0.5)).step()
    time.sleep(0.5)
    assert (run.resume().resume().status, list(run.workspace)) == ("paused", ["a", "lambda"])
    assert run.resume(budget=Budget(seconds=60)).status == "done"


def test_usage_is_kept_by_step_and_by_model_and_unknown_is_none():
    known, silent = metered(), FakeListChatModel(responses=["ok"])
    run = Sequential([Sequential([Agent("a", model=known)] * 2, name="in"), Agent("b", model=silent)]).run("go")
    assert (run.usage.calls, run.usage.input_tokens, run.usage.cost) == (3, None, None)
    assert (run.usage.by_step["in/a"].tokens, run.workspace["in"].usage.tokens) == (100, 200)
    assert (run.usage.by_model["metered"].output_tokens, run.usage.by_model["metered"].cost) == (40, None)


def test_a_cost_budget_pauses_on_an_unknown_price_until_it_is_given():
    run = wide(metered("unpriced")).run("go", budget=Budget(cost=5))
    assert (run.usage.calls, "set_price" in run.events[-1].text) == (1, True)
    set_price("unpriced", input=1, output=1)
    assert run.resume().status == "done"


def test_a_batch_shares_one_budget_keeps_failures_and_finishes_the_rest_when_called_again(checkpointer):
    model = metered()
    flow = Sequential([lambda n: 1 / n, Agent("a", model=model)])
    batch = {"ids": list("abcdef"), "checkpointer": checkpointer, "max_parallel": 3}
    for _ in range(2):
        runs = flow.batch(range(6), budget=Budget(calls=2), **batch)
        assert sorted(run.status for run in runs) == ["done", "done", "failed", "paused", "paused", "paused"]
    runs = flow.batch(range(6), budget=Budget(calls=5), **batch)
    assert ([run.status for run in runs], len(model.requests)) == (["failed"] + ["done"] * 5, 5)
    with pytest.raises(UsageError, match="another task"):
        flow.batch(range(1, 7), **batch)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda flow: flow.batch("one task"),
        lambda flow: flow.batch(["a", " "]),
        lambda flow: flow.batch(["a", "b"], ids=["x", "x"]),
        lambda flow: flow.run("a", budget=100),
        lambda flow: Budget(tokens=-1),
        lambda flow: Budget(cost=float("nan")),
    ],
)
def test_misuse_is_refused_before_anything_runs(misuse):
    calls = []
    with pytest.raises(UsageError):
        misuse(noted("a", calls))
    assert calls == []


@pytest.mark.parametrize("sync", [False, True])
def test_a_budget_stops_the_calls_inside_a_langchain_member(sync):
    from langchain_core.runnables import RunnableLambda

    model = FunctionModel(lambda messages: "hi")

    async def ask(task):
        return [(await model.ainvoke(task)).text for _ in range(5)]

    member = RunnableLambda((lambda task: [model.invoke(task).text for _ in range(5)]) if sync else ask)
    run = Sequential([member]).run("x", budget=Budget(calls=2))
    assert (run.status, run.usage.calls, len(model.requests)) == ("paused", 2, 2)
    assert run.resume(budget=Budget(calls=7)).output == ["hi"] * 5
