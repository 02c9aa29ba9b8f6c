"""`update_state` while steps wait side by side."""

import asyncio
import contextlib
import operator
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Overwrite, StateUpdate

from tests.support import twins
from troupeflow import (
    Agent,
    Approve,
    Competitive,
    Context,
    Edit,
    Function,
    Map,
    Pipeline,
    Sequential,
    UsageError,
    WorkflowState,
)
from troupeflow.journal.thread_journal import ThreadJournal
from troupeflow.testing import FunctionModel

THREAD = {"configurable": {"thread_id": "1"}}


def asking(name, calls, is_late=False):
    async def work(_):
        await asyncio.sleep(0.02 * is_late)
        calls.append(name)
        return name

    return Function(work, name=name, approve="after")


def both(calls, late=None):
    return Pipeline(name="p").add("a", asking("a", calls, late == "a")).add("b", asking("b", calls, late == "b"))


def waiting(flow, place):
    """The graph, the config of the pattern's own state, and the questions by step."""
    graph = (Sequential([flow]) if place == "nested" else flow).compile(None if place == "hosted" else InMemorySaver())
    if place == "hosted":
        graph = StateGraph(WorkflowState).add_node("p", graph).add_edge(START, "p").compile(InMemorySaver())
    asked = questions(graph.invoke({"task": "t"}, THREAD))
    return graph, lambda: THREAD if place == "outermost" else inner_config(graph), asked


def inner_config(graph):
    return graph.get_state(THREAD, subgraphs=True).tasks[0].state.config


def questions(state):
    return {it.value["step"][-1]: it.id for it in state["__interrupt__"]}


def approved(graph, asked):
    return graph.invoke(Command(resume=dict.fromkeys(asked.values(), Approve())), THREAD)["output"]


@pytest.mark.parametrize("place", ["outermost", "nested"])
@pytest.mark.parametrize("late", "ab")
@pytest.mark.parametrize("answered", "ab")
def test_a_step_that_starts_again_leaves_the_question_beside_it_alone(answered, late, place):
    graph, config, asked = waiting(both(calls := [], late), place)
    graph.invoke(Command(resume={asked[answered]: Approve()}), THREAD)
    graph.update_state(config(), {"workspace": {}})
    with pytest.warns(UserWarning, match=f"{answered}' may repeat what it did"):
        asked = questions(graph.invoke(None, THREAD))
    assert (approved(graph, asked), calls[2:]) == ({"a": "a", "b": "b"}, [answered])


def test_a_replay_gives_its_question_the_same_id():
    graph = Sequential([asking("a", [])]).compile(InMemorySaver())
    approved(graph, questions(graph.invoke({"task": "t"}, THREAD)))
    [before] = (it.config for it in graph.get_state_history(THREAD) if it.next == ("a",))
    assert [it.value["id"] for it in graph.invoke(None, before)["__interrupt__"]] == ["q1"]


def test_the_answer_to_the_one_open_question_does_not_go_to_a_step_that_had_finished():
    graph, _, asked = waiting(both([]), "outermost")
    graph.invoke(Command(resume={asked["a"]: Approve()}), THREAD)
    graph.update_state(THREAD, {"workspace": {}})
    with pytest.warns(UserWarning, match="'a' may repeat"):
        asked = questions(graph.invoke(Command(resume=Edit("mine")), THREAD))
    assert approved(graph, asked) == {"a": "a", "b": "mine"}


@pytest.mark.parametrize("place", ["outermost", "nested", "hosted"])
@pytest.mark.parametrize("competes", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_as_node_keeps_the_other_branch(is_async, competes, place):
    calls = []
    flow = Competitive([asking("a", calls), asking("b", calls)], merge=dict, name="p") if competes else both(calls)
    graph, config, _ = waiting(flow, place)
    edit = (config(), {"workspace": {"p/a" if place == "nested" else "a": {"value": "mine"}}}, "a")
    asyncio.run(graph.aupdate_state(*edit)) if is_async else graph.update_state(*edit)
    assert (approved(graph, questions(graph.invoke(None, THREAD))), len(calls)) == ({"a": "mine", "b": "b"}, 2)


@pytest.mark.parametrize("place", ["outermost", "hosted"])
@pytest.mark.parametrize("is_async", [False, True])
def test_passing_over_a_step_that_another_branch_needs_is_an_error(is_async, place):
    flow = Pipeline().add("a", asking("a", [])).add("b", str, needs="a").add("c", str, needs="a")
    graph, config, _ = waiting(flow, place)
    graph.update_state(config(), {"workspace": {"b": {"value": "mine"}}}, "b")
    with pytest.raises(UsageError, match="cannot reach its end"):
        asyncio.run(graph.ainvoke(None, THREAD)) if is_async else graph.invoke(None, THREAD)


@pytest.mark.parametrize(("values", "node", "output"), [(None, END, None), ({"output": "mine"}, "@finish", "mine")])
def test_a_thread_that_was_ended_on_purpose_is_no_error(values, node, output):
    graph, _, _ = waiting(both([]), "outermost")
    graph.update_state(THREAD, values, node)
    assert graph.invoke(None, THREAD)["output"] == output


def test_after_an_edit_each_node_reads_only_its_own_old_records(monkeypatch):
    flow, read, records_of = Pipeline(), [], ThreadJournal.records_of
    for name in "abcdef":
        flow.add(name, asking(name, []))
    graph, _, _ = waiting(flow, "outermost")
    monkeypatch.setattr(ThreadJournal, "records_of", lambda self, name: read.append(name) or records_of(self, name))
    graph.update_state(THREAD, {"task": "u"})
    assert (len(graph.invoke(None, THREAD)["__interrupt__"]), len(read) <= 12) == (6, True)


def finished(shape, nested=False):
    graph = twins.ours(shape, nested, twins.Members()).compile(InMemorySaver())
    for task in "st":
        graph.invoke({"task": task}, THREAD)
    return graph


@pytest.mark.parametrize(
    ("shape", "nodes", "output"),
    [
        ("chain", "b", "c(mine)"),
        ("dag", "a", "e(c(b(mine)),d(mine))"),
        ("dag", "cd", "e(mine,mine)"),
        ("competition", "ab", "merge(mine,mine)"),
    ],
)
def test_as_node_on_a_finished_thread_runs_the_later_nodes(shape, nodes, output):
    graph = finished(shape)
    for node in nodes:
        graph.update_state(THREAD, {"workspace": {node: {"value": "mine"}}}, node)
    assert graph.invoke(None, THREAD)["output"] == output


@pytest.mark.parametrize(
    ("shape", "node", "join", "output"),
    [("competition", "a", "@merge", "merge(mine,b(t))"), ("dag", "c", "e", "e(mine,d(a(t)))"), ("dag", "b", "", "")],
)
def test_one_branch_of_a_finished_thread_is_an_error_whose_advice_works(shape, node, join, output):
    graph, edit = finished(shape), {"workspace": {node: {"value": "mine"}}}
    graph.update_state(THREAD, edit, node)
    with pytest.raises(UsageError, match="still the old one"):
        graph.invoke(None, THREAD)
    if join:
        before = next(it for it in graph.get_state_history(THREAD) if it.next == (join,))
        assert graph.invoke(Command(update=edit), before.config)["output"] == output
        assert "(u)" in graph.invoke({"task": "u"}, THREAD)["output"]


@pytest.mark.parametrize("node", "bcd")
@pytest.mark.parametrize("edit", [{"workspace": {"c": {"value": "mine"}}}, {"messages": [("ai", "A note.")]}])
@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_branch_that_was_given_in_one_turn_does_not_count_in_the_next(is_resumed, edit, node):
    graph = finished("dag")
    graph.update_state(THREAD, edit, node)
    if is_resumed:
        with contextlib.suppress(UsageError):
            graph.invoke(None, THREAD)
    assert graph.invoke({"task": "u"}, THREAD)["output"] == "e(c(b(a(u))),d(a(u)))"


def test_a_join_that_also_needs_an_earlier_step_is_an_error_on_a_finished_thread():
    flow = Pipeline().add("a", str).add("b", str, needs="a").add("c", str, needs=["a", "b"])
    (graph := flow.compile(InMemorySaver())).invoke({"task": "t"}, THREAD)
    graph.update_state(THREAD, {"workspace": {"b": {"value": "mine"}}}, "b")
    with pytest.raises(UsageError, match="still the old one"):
        graph.invoke(None, THREAD)


def test_a_message_added_as_one_branch_of_a_finished_thread_is_no_error():
    graph = finished("competition")
    graph.update_state(THREAD, {"messages": [("ai", "A note.")]}, "a")
    assert graph.invoke(None, THREAD)["output"] == "merge(a(t),b(t))"


def test_after_an_edit_of_a_finished_thread_agents_are_not_told_that_it_was_stopped():
    agent = Agent("a", model=FunctionModel(lambda messages: "/".join(it.text for it in messages[2:]) or "Yes."))
    graph = Competitive([agent, str], merge=lambda got: got["a"]).compile(InMemorySaver())
    graph.invoke({"task": "1"}, THREAD)
    graph.update_state(THREAD, {"messages": [("user", "2")], "workspace": {"a": {"value": "mine"}}}, "a")
    assert graph.invoke({"task": "3"}, THREAD)["output"] == "2/3"


@pytest.mark.parametrize(("place", "is_async"), [("finished", False), ("outermost", True), ("nested", False)])
def test_supersteps_of_a_bulk_update_keep_each_other_s_branches(place, is_async):
    flow = Pipeline(name="p").add("a", asking("a", [])).add("b", str.upper, needs="a")
    graph, config, asked = waiting(flow.add("c", asking("c", []), needs=[]), "nested" if place == "nested" else "")
    config, prefix = (config(), "p/") if place == "nested" else (THREAD, "")
    if place == "finished":
        approved(graph, asked)
    updates = [[StateUpdate({"workspace": {prefix + node: {"value": "mine"}}}, node)] for node in "ac"]
    asyncio.run(graph.abulk_update_state(config, updates)) if is_async else graph.bulk_update_state(config, updates)
    assert graph.invoke(None, THREAD)["output"] == {"b": "MINE", "c": "mine"}


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_item_that_goes_on_beside_the_addressed_one_is_not_warned_of():
    graph = Map(Sequential([asking("a", calls := [])])).compile(InMemorySaver())
    asked = graph.invoke({"task": ["x", "y"]}, THREAD)["__interrupt__"]
    graph.invoke(Command(resume={it.id: Approve() for it in asked}), inner_config(graph))
    assert calls == ["a", "a"]


def test_an_edit_inside_a_finished_subgraph_is_not_lost_in_silence():
    graph = finished("chain", nested=True)
    [task] = next(it.tasks for it in graph.get_state_history(THREAD) if it.next == ("shape",))
    edited = graph.update_state(graph.get_state(task.state).config, {"workspace": {"shape/a": {"value": "mine"}}}, "a")
    with pytest.warns(UserWarning, match="an edit there is lost"):
        graph.invoke(None, edited)


def test_a_breakpoint_needs_no_checkpointer():
    assert "output" not in (both([]).compile(interrupt_before="*").invoke({"task": "t"}) or {})


class Scored(WorkflowState):
    score: int
    notes: Annotated[list[str], operator.add]


@pytest.mark.parametrize("writer", "bc")
@pytest.mark.parametrize("is_async", [False, True])
def test_an_edit_that_is_put_back_comes_before_what_its_superstep_writes(is_async, writer):
    tries = []

    def write(_, context: Context):
        context.update(score=2, notes=["written"])

    def flaky(_, context: Context):
        tries.append((context.state["score"], context.state["notes"]))
        assert len(tries) > 1

    flow = Pipeline(state=Scored, retries=1).add("a", write).add("d", flaky, needs=["b", "c"])
    for name in "bc":
        flow.add(name, write if name == writer else str, needs="a")
    graph = flow.compile(InMemorySaver())
    graph.invoke({"task": "t"}, THREAD, interrupt_before=["b"])
    graph.update_state(THREAD, {"score": 9, "notes": Overwrite(["mine"])})
    state = asyncio.run(graph.ainvoke(None, THREAD)) if is_async else graph.invoke(None, THREAD)
    assert [*tries, (state["score"], state["notes"])] == [(2, ["mine", "written"])] * 3


def scored(_, context: Context):
    context.update(score=2, notes=["written"])


def test_a_write_that_a_limit_holds_back_past_an_edit_is_not_lost_in_silence():
    tries = []
    flow = Pipeline(state=Scored, retries=1).add("a", scored).add("b", str, needs="a").add("c", scored, needs="a")
    graph = flow.add("d", lambda _: tries.append(1) or 1 / (len(tries) - 1), needs=["b", "c"]).compile(InMemorySaver())
    graph.invoke({"task": "t"}, THREAD, interrupt_before=["b"])
    graph.update_state(THREAD, {"notes": Overwrite(["mine"])})
    with pytest.warns(UserWarning, match="what 'c' writes there is lost"):
        graph.invoke(None, THREAD | {"max_concurrency": 1})


@pytest.mark.parametrize("first_stop", [[], ["b"]])
def test_an_edit_is_put_back_also_if_the_next_try_stops_at_the_same_place(first_stop):
    tries = []

    def flaky(_, context: Context):
        tries.append(context.state["score"])
        assert len(tries) > 1

    flow = Pipeline(state=Scored, retries=1).add("a", scored).add("b", str, needs="a").add("c", flaky, needs="b")
    graph = flow.compile(InMemorySaver())
    graph.invoke({"task": "t"}, THREAD, interrupt_before=["c"])
    graph.update_state(THREAD, {"score": 9})
    for stop in (*first_stop, "c"):
        graph.invoke(None, THREAD, interrupt_before=[stop])
    assert (graph.invoke(None, THREAD)["score"], tries) == (9, [9, 9])
