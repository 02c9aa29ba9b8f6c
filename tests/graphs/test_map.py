import asyncio
import operator
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.support.steps import noted, prompt_of
from troupeflow import (
    Agent,
    Approve,
    Budget,
    Context,
    Function,
    Map,
    ModelError,
    RunFailed,
    Sequential,
    UsageError,
    WorkflowState,
)
from troupeflow.graphs.map import MOST_ITEMS
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "t"}}


def ran(flow, task):
    return flow.run(task).output


def compiled(flow, task):
    return flow.compile(InMemorySaver()).invoke({"task": task}, THREAD)["output"]


def nested_and_compiled(flow, task):
    return asyncio.run(Sequential([flow]).compile(InMemorySaver()).ainvoke({"task": task}, THREAD))["output"]


every_way = pytest.mark.parametrize("output_of", [ran, compiled, nested_and_compiled])


async def later_for_less(number):
    await asyncio.sleep(0.01 / (number + 1))
    return 10 // number


@every_way
@pytest.mark.parametrize("items", [[], [5], [1, 2, 2, 10]])
def test_it_always_gives_a_list_in_order(output_of, items):
    assert output_of(Map(later_for_less), items) == [10 // item for item in items]


@every_way
def test_over_picks_the_items_and_maps_nest(output_of):
    flow = Map(Map(str.upper, over=iter), over=lambda text: (word for word in text.split()))
    assert output_of(flow, "ab c") == [["A", "B"], ["C"]]


@every_way
@pytest.mark.parametrize("most", [1, 3, 20])
def test_so_many_run_at_once(output_of, most):
    now, full, seen = [], asyncio.Event(), []

    async def work(_):
        now.append(1)
        seen.append(len(now))
        if len(now) == most:
            full.set()
        await asyncio.wait_for(full.wait(), 20)
        await asyncio.sleep(0)
        now.pop()

    output_of(Map(work, max_parallel=most), list(range(22)))
    assert max(seen) == most


@every_way
def test_a_failure_stops_it_or_is_skipped(output_of):
    def invert(n):
        started.append(n)
        return 1 / n

    started = []
    with pytest.raises(RunFailed, match="ZeroDivisionError"):
        output_of(Map(invert, max_parallel=1), [1, 0, 2, 3])
    assert started[-1] == 0  # Under `invoke`, items come from LangGraph's threads, perhaps out of order.
    assert output_of(Map(later_for_less, on_failure="skip"), [1, 0, 2]) == [10, 5]


def test_skipped_items_are_listed_and_a_wrong_key_is_not_skipped():
    flow = Map(later_for_less, on_failure="skip")
    [failed] = flow.run([1, 0]).details["failed"]
    assert (failed["index"], "ZeroDivisionError" in failed["error"]) == (1, True)
    assert Sequential([flow]).run([1, 0]).workspace["map"].details["failed"] == [failed]
    with pytest.raises(RunFailed, match="key"):
        Map(Agent("a", model=FunctionModel(lambda _: ModelError("key", fatal=True))), on_failure="skip").run(["x"])


@pytest.mark.parametrize(("wrap", "given"), [(lambda it: it, "[1, 3]"), (lambda it: Sequential([it, sum]), "4")])
def test_a_model_is_told_of_the_items_that_its_tool_skipped(wrap, given):
    tool = wrap(Map(int, over=str.split, on_failure="skip"))
    model = ScriptedModel([tool_call(tool.name, task="1 two 3"), tool_call(tool.name, task="1 3"), "Done"])
    Agent("a", model=model, tools=[tool]).run("Add")
    partly, wholly = (message.text for message in model.requests[-1] if message.type == "tool")
    assert partly.startswith(f"{given}\n\n1 of the items failed, and were left out (item 2: ") and "'two'" in partly
    assert wholly == given


@every_way
def test_an_items_steps_never_see_the_others(output_of):
    def looks(context: Context):
        return [context.workspace.task, len(context.workspace)]

    echo = Agent("echo", model=FunctionModel(prompt_of))
    first, second = output_of(Map(Sequential([str.upper, echo])), ["ann", "bob"])
    assert "ann" in first and "ANN" in first and "bob" not in first.lower() and "ann" not in second.lower()
    assert output_of(Map(looks, max_parallel=1), ["ann", "bob"]) == [["ann", 0], ["bob", 0]]


def test_what_is_no_list_or_too_long_is_refused():
    with pytest.raises(RunFailed, match="needs a list, and was given str"):
        Map(str).run("abc")
    with pytest.raises(RunFailed, match="at most 100,000"):
        Map(str, over=range).run(MOST_ITEMS + 1)


def test_a_fork_pays_only_for_new_items_wherever_they_stand():
    calls = []
    body = Sequential([noted("a", calls), noted("b", calls)])
    run = Sequential([Function(str.split, name="items"), Map(body)]).run("x y z")
    calls.clear()
    fork = run.fork({"items": ["new", "z", "x"]}).resume()
    assert (fork.output, calls) == (["b(a(new))", "b(a(z))", "b(a(x))"], ["a", "b"])
    assert len(fork.workspace) == len(run.workspace)


def test_it_steps_resumes_and_keeps_to_a_budget(checkpointer):
    flow = Map(Agent("a", model=FunctionModel(lambda messages: messages[-1].text * 2)))
    run = flow.start(list("abcde"), checkpointer=checkpointer)
    assert (len(run.next), len(run.step().workspace), len(run.next)) == (5, 1, 4)
    assert (run.resume(budget=Budget(calls=3)).status, run.usage.calls) == ("paused", 3)
    run = flow.load(run.id, checkpointer=checkpointer).resume(budget=Budget(calls=5))
    assert (run.output, run.usage.calls) == (["aa", "bb", "cc", "dd", "ee"], 5)


def test_each_item_is_a_task_of_the_compiled_graph_with_its_own_question():
    calls = []
    graph = Map(noted("a", calls, approve="before")).compile(InMemorySaver())
    asked = graph.invoke({"task": ["x", "y"]}, THREAD)["__interrupt__"]
    assert (graph.get_state(THREAD).next, sorted(it.value["value"] for it in asked)) == (("a", "a"), ["x", "y"])
    graph.invoke(Command(resume={asked[0].id: Approve()}), THREAD)
    assert graph.invoke(Command(resume={asked[1].id: Approve()}), THREAD)["output"] == ["a(x)", "a(y)"]
    assert len(calls) == 2 and ("@items", "a") in {(edge.source, edge.target) for edge in graph.get_graph().edges}


def test_an_edit_of_the_list_in_a_compiled_graph_is_what_runs():
    graph = Sequential([str.split, Map(str.upper)]).compile(InMemorySaver(), interrupt_before=["map"])
    graph.invoke({"task": "a b"}, THREAD)
    graph.update_state(THREAD, {"workspace": {"split": {"value": ["c"]}}})
    assert graph.invoke(None, THREAD)["output"] == ["C"]


class Tally(WorkflowState):
    seen: Annotated[list[int], operator.add]
    last: int


def test_items_update_the_state_in_their_order():
    async def note(number, context: Context):
        context.update(seen=[await later_for_less(number)])

    flow, items = Map(note, state=Tally), [1, 2, 5, 10, 3, 4, 1, 2, 5, 10, 3, 4]
    expected = [10 // item for item in items]
    assert flow.run(items).state["seen"] == flow.compile().invoke({"task": items})["seen"] == expected
    with pytest.raises(UsageError, match="no reducer"):
        Map(Function(int, writes="last"), state=Tally).run([1])


def test_its_picture_is_one_box_with_counts():
    flow = Map(later_for_less, on_failure="skip")
    for picture in (flow.run(list(range(30))).draw(), Sequential([flow]).run(list(range(30))).draw()):
        assert "30 items" in picture and "29 done · 1 failed" in picture and picture.count("data-step") == 1
    assert "later_for_less" in flow.draw()
