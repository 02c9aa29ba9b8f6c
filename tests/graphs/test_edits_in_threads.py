"""Edits of a compiled graph's state beside failures, questions and a host's own writes."""

import operator
import time
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tests.support.steps import fails_at_first
from troupeflow import (
    Agent,
    Approve,
    Competitive,
    Context,
    Function,
    Map,
    Pipeline,
    RunFailed,
    Sequential,
    UsageError,
    WorkflowState,
)
from troupeflow.testing import FunctionModel, ScriptedModel

THREAD, TASK = {"configurable": {"thread_id": "t"}}, {"task": "t"}


class State(WorkflowState):
    notes: Annotated[list[str], operator.add]
    count: int


class Host(TypedDict):
    task: str
    notes: Annotated[list[str], operator.add]


class PydanticHost(BaseModel):
    task: str
    notes: Annotated[list[str], operator.add]


def writes(name, **options):
    def write(value, context: Context):
        context.update(notes=[name], count=1)
        return value

    return Function(write, name=name, **options)


def reads_count_at_second_try(**options):
    tries = []

    def b(value, context: Context):
        tries.append(1)
        return context.state["count"] / (len(tries) - 1)

    return Function(b, **options)


def side_by_side(host, **nodes):
    graph = StateGraph(host)
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph.compile(InMemorySaver())


@pytest.mark.parametrize(("own", "whole"), [({}, {}), ({"compensate": print}, {}), ({}, {"retries": 1})])
@pytest.mark.parametrize(("edited", "as_node", "output"), [("a", None, 2), ("b", "b", 5)])
def test_an_entry_is_mended_after_a_failure(own, whole, edited, as_node, output):
    members = [Function(lambda _: 0, name="a"), Function(lambda number: 10 / number, name="b", **own)]
    graph = Sequential(members, **whole).compile(InMemorySaver())
    with pytest.raises(RunFailed):
        graph.invoke(TASK, THREAD)
    graph.update_state(THREAD, {"workspace": {edited: {"value": 5}}}, as_node=as_node)
    assert graph.invoke(None, THREAD)["output"] == output


def test_an_edit_of_keys_outlasts_a_retry():
    graph = Sequential([writes("a"), reads_count_at_second_try()], state=State, retries=1).compile(InMemorySaver())
    graph.invoke(TASK, THREAD, interrupt_before=["b"])
    graph.update_state(THREAD, {"count": 5, "notes": ["mine"]})
    state = graph.invoke(None, THREAD)
    assert (state["output"], state["notes"]) == (5, ["a", "mine"])


@pytest.mark.parametrize(("edit", "output"), [({"count": 5}, 5), (None, 1)])
@pytest.mark.filterwarnings("error")
def test_keys_are_edited_after_a_failure_that_undid_their_writer(edit, output):
    members = [writes("a", compensate=lambda entry: None), reads_count_at_second_try()]
    graph = Sequential(members, state=State).compile(InMemorySaver())
    with pytest.raises(RunFailed):
        graph.invoke(TASK, THREAD)
    if edit:
        graph.update_state(THREAD, edit)
    state = graph.invoke(None, THREAD)
    assert (state["output"], state["notes"]) == (output, ["a"])


def test_an_edit_of_a_key_that_no_node_can_put_back_is_not_lost_in_silence():
    flow = Sequential([writes("a")], state=State, check=fails_at_first(then=True))
    graph = flow.compile(InMemorySaver())
    with pytest.raises(RunFailed):
        graph.invoke(TASK, THREAD)
    graph.update_state(THREAD, {"count": 5})
    with pytest.warns(UserWarning, match="write the edited key 'count' anew"):
        graph.invoke(None, THREAD)


@pytest.mark.parametrize(
    ("flow", "task", "output"),
    [
        (Map(Function(str.upper, name="a")), ["c", "d"], ["C", "D"]),
        (Sequential([Function(str.strip, name="a")], input=lambda workspace: workspace.task.upper()), "new", "NEW"),
        (Competitive([Function(len, name="a"), Function(str.upper)], merge=dict), "new", {"a": 3, "upper": "NEW"}),
    ],
)
def test_the_task_is_edited_before_the_first_step(flow, task, output):
    graph = flow.compile(InMemorySaver())
    graph.invoke({"task": task[:1]}, THREAD, interrupt_before=["a"])
    graph.update_state(THREAD, {"task": task})
    assert graph.invoke(None, THREAD)["output"] == output


@pytest.mark.parametrize("has_sibling", [False, True])
@pytest.mark.parametrize("kind", ["interrupt", "after"])
def test_an_answer_counts_after_update_state(kind, has_sibling):
    asks = Agent("q", model=ScriptedModel(["yes"]), approve="after") if kind == "after" else Function(interrupt)
    flow = Pipeline(state=State).add("q", asks)
    graph = (flow.add("beside", len) if has_sibling else flow).compile(InMemorySaver())
    graph.invoke(TASK, THREAD)
    graph.update_state(THREAD, {"count": 5})
    state = graph.invoke(Command(resume=Approve() if kind == "after" else "yes"), THREAD)
    assert (state["workspace"]["q"]["value"], state["count"], "__interrupt__" in state) == ("yes", 5, False)


@pytest.mark.parametrize("host", [Host, PydanticHost])
def test_a_host_keeps_what_it_writes_beside_a_workflow(host):
    flow = Sequential([writes("a"), Function(str, approve="before")], state=State)
    graph = side_by_side(host, flow=flow.compile(), plain=lambda _: {"notes": ["plain"]})
    graph.invoke({"task": "t", "notes": ["first"]}, THREAD)
    with pytest.warns(UserWarning, match="`notes` has changed"):
        notes = graph.invoke(Command(resume=Approve(), update={"notes": ["mine"]}), THREAD)["notes"]
    assert sorted(notes) == ["a", "first", "mine", "plain"]


def test_a_hosts_key_with_no_reducer_gets_the_whole_value():
    graph = side_by_side(TypedDict("Plain", {"task": str, "notes": list}), flow=writes("a", state=State).compile())
    assert graph.invoke({"task": "t", "notes": ["first"]}, THREAD)["notes"] == ["first", "a"]


def test_a_subgraph_with_its_own_memory_keeps_the_users_messages():
    chat = Agent("a", model=FunctionModel(lambda messages: "/".join(it.text for it in messages))).compile(True)

    def node(state, config):
        return {"task": chat.invoke({"messages": [("user", state["task"])]}, config)["output"]}

    graph = side_by_side(Host, node=node)
    assert [graph.invoke({"task": task}, THREAD)["task"] for task in "12"] == ["1", "1/1/2"]


def test_max_concurrency_reaches_nested_patterns():
    working, most = [], []

    def work(item):
        working.append(item)
        most.append(len(working))
        time.sleep(0.01)
        working.remove(item)

    Sequential([Map(work)]).compile().invoke({"task": [1, 2, 3]}, {"max_concurrency": 1})
    assert most == [1, 1, 1]


def test_a_compiled_workflow_as_a_member_takes_an_approval():
    graph = Sequential([Function(str.upper, approve="before").compile()]).compile(InMemorySaver())
    graph.invoke(TASK, THREAD)
    assert graph.invoke(Command(resume=Approve()), THREAD)["output"] == "T"


def test_goto_on_a_new_thread_is_refused_before_anything_runs():
    with pytest.raises(UsageError, match=r"Pass \{\"task"):
        Sequential([Function(pytest.fail, name="a")]).compile(InMemorySaver()).invoke(Command(goto="a"), THREAD)
