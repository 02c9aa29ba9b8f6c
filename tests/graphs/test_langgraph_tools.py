"""LangGraph's own tools on a compiled workflow, where no graph by hand can serve as the measure."""

import asyncio
import operator
import sqlite3
from collections import Counter
from typing import Annotated, TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_config, get_store, get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from tests.support.steps import fails, fails_at_first, noted, plan, says
from tests.support.stores import Backwards
from troupeflow import (
    Agent,
    Approve,
    Competitive,
    Edit,
    Function,
    Loop,
    Pipeline,
    PlanExec,
    Reject,
    RunFailed,
    Sequential,
    StoreError,
    UsageError,
    WorkflowState,
)
from troupeflow.testing import ScriptedModel, tool_call

THREAD, TASK = {"configurable": {"thread_id": "t"}}, {"task": "t"}


def as_a_node(flow, saver):
    return StateGraph(WorkflowState).add_node("child", flow.compile()).add_edge(START, "child").compile(saver)


@pytest.fixture(params=["alone", "nested", "as a node", "with retries"])
def graph_of(request):
    def graph_of(flow):
        if request.param == "as a node":
            return as_a_node(flow, InMemorySaver())
        outer = Sequential([flow], retries=int(request.param == "with retries"))
        return (flow if request.param == "alone" else outer).compile(InMemorySaver())

    return graph_of


def asked(result):
    return [(each.value["step"].rpartition("/")[2], each.value["kind"]) for each in result.get("__interrupt__", ())]


def test_one_answer_never_approves_a_second_question(graph_of):
    calls = []
    graph = graph_of(Sequential([noted("a", calls, approve=["before", "after"]), noted("b", calls, approve="before")]))
    result = graph.invoke(TASK, THREAD)
    for question, done in [(("a", "before"), []), (("a", "after"), ["a"]), (("b", "before"), ["a"])]:
        assert (asked(result), calls) == ([question], done)
        assert (asked(graph.invoke(None, THREAD)), calls) == ([question], done)
        result = graph.invoke(Command(resume=Approve()), THREAD)
    assert result["output"] == "b(a(t))"


def test_an_answer_by_id_never_approves_a_later_question(graph_of):
    calls = []
    graph = graph_of(Sequential([noted("a", calls, approve=["before", "after"])]))
    answer = Command(resume={graph.invoke(TASK, THREAD)["__interrupt__"][0].id: Approve()})
    for given in answer, answer, None:
        assert (asked(graph.invoke(given, THREAD)), calls) == ([("a", "after")], ["a"])


def test_each_step_of_a_plan_needs_an_answer_of_its_own(graph_of):
    calls, steps = [], plan("a", "b<a", "c<b")
    steps["steps"] = [each | {"agent": "pay"} for each in steps["steps"]]
    graph = graph_of(PlanExec(plan=steps, agents=[noted("pay", calls, approve="before")]))
    result = graph.invoke(TASK, THREAD)
    for paid, name in enumerate("abc"):
        assert (asked(result), len(calls)) == ([(name, "before")], paid)
        assert (asked(graph.invoke(None, THREAD)), len(calls)) == ([(name, "before")], paid)
        result = graph.invoke(Command(resume=Approve()), THREAD)
    assert result["output"] == "pay(pay(pay(t)))"


@pytest.mark.parametrize("saver", [InMemorySaver, lambda: SqliteSaver(sqlite3.connect("", check_same_thread=False))])
def test_the_answer_to_a_host_graphs_own_question_approves_nothing_of_ours(saver):
    child = Sequential([noted("a", calls := [], approve="before")]).compile()

    def node(state):
        interrupt("Go on?")
        return {"output": [child.invoke({"task": task})["output"] for task in "12"]}

    host = StateGraph(WorkflowState).add_node(node).add_edge(START, "node").compile(saver())
    host.invoke(TASK, THREAD)
    for paid in 0, 1:
        for given in Command(resume=Approve()), None:
            assert (asked(host.invoke(given, THREAD)), len(calls)) == ([("a", "before")], paid)
    assert host.invoke(Command(resume=Approve()), THREAD)["output"] == ["a(1)", "a(2)"]


def test_an_entry_of_a_waiting_subgraph_is_edited_in_the_subgraph():
    inner = Sequential([noted("a", []), noted("b", [], approve="before")], name="inner")
    graph, edit = Sequential([inner]).compile(InMemorySaver()), {"workspace": {"inner/a": {"value": "mine"}}}
    graph.invoke(TASK, THREAD)
    with pytest.raises(UsageError, match="subgraph's state"):
        graph.invoke(Command(resume=Approve(), update=edit), THREAD)
    graph.update_state(THREAD, {"workspace": {"inner/a": None}})
    graph.invoke(None, THREAD)
    graph.update_state(graph.get_state(THREAD, subgraphs=True).tasks[0].state.config, edit)
    assert graph.invoke(None, THREAD)["__interrupt__"][0].value["value"] == "mine"
    assert graph.invoke(Command(resume=Approve()), THREAD)["output"] == "b(mine)"


def test_a_rejected_step_asks_again_on_a_resume(graph_of):
    graph = graph_of(Sequential([noted("a", calls := [], approve="before")]))
    graph.invoke(TASK, THREAD)
    with pytest.raises(RunFailed, match="rejected"):
        graph.invoke(Command(resume=Reject("no")), THREAD)
    assert (asked(graph.invoke(None, THREAD)), calls) == ([("a", "before")], [])
    assert graph.invoke(Command(resume=Approve()), THREAD)["output"] == "a(t)"


def test_a_replay_asks_again_and_can_be_answered_differently():
    graph = Sequential([noted("a", [], approve="after"), noted("b", [])]).compile(InMemorySaver())
    graph.invoke(TASK, THREAD)
    waiting = graph.get_state(THREAD).config
    assert graph.invoke(Command(resume=Approve()), THREAD)["output"] == "b(a(t))"
    assert asked(graph.invoke(None, waiting)) == [("a", "after")]
    assert graph.invoke(Command(resume=Edit("mine")), THREAD)["output"] == "b(mine)"


@pytest.mark.parametrize("durability", ["exit", "async"])
def test_an_edit_that_comes_with_the_answer_is_what_runs(durability):
    graph = Sequential([noted("a", []), noted("b", [], approve="before")]).compile(InMemorySaver())
    graph.invoke(TASK, THREAD, durability=durability)
    answer = Command(resume=Approve(), update={"workspace": {"a": {"value": "mine"}}})
    assert graph.invoke(answer, THREAD, durability=durability)["output"] == "b(mine)"


def test_entries_of_an_earlier_pass_are_not_taken_for_edits():
    inner = Sequential([noted("x", []), noted("y", [], approve="after")], name="inner")
    graph = Sequential([noted("a", []), inner]).compile(InMemorySaver())
    graph.invoke(TASK, THREAD)
    graph.invoke(Command(resume=Approve()), THREAD)
    graph.update_state(THREAD, {"workspace": {"a": {"value": "mine"}}}, as_node="a")
    assert graph.invoke(None, THREAD)["__interrupt__"][0].value["value"] == "y(x(mine))"
    state = graph.invoke(Command(resume=Approve()), THREAD)
    assert (state["output"], state["workspace"]["inner/x"]["value"]) == ("y(x(mine))", "x(mine)")


def test_an_edit_of_the_task_or_the_plan_is_what_runs():
    graph = Sequential([noted("a", [])]).compile(InMemorySaver(), interrupt_before=["a"])
    graph.invoke(TASK, THREAD)
    graph.update_state(THREAD, {"task": "mine"})
    assert graph.invoke(None, THREAD)["output"] == "a(mine)"
    graph = PlanExec(plan=plan("a"), model=says("ok")).compile(InMemorySaver(), interrupt_after=["plan"])
    graph.invoke(TASK, THREAD)
    graph.update_state(THREAD, {"workspace": {"@plan": {"value": plan("mine")}}})
    assert list(graph.invoke(None, THREAD)["workspace"]) == ["@plan", "mine"]


@pytest.mark.parametrize(
    ("update", "as_node", "cause"),
    [
        ({"workspace": {"a": "mine"}}, None, "has no value"),
        ({"workspace": {"z": {"value": 1}}}, None, "no step of"),
        ({"workspace": {"a": None}}, None, "no entry 'a'"),
        ({"workspace": {"a": {"value": ""}}}, None, "refused"),
        ({}, "b", "'b' was skipped"),
    ],
)
def test_an_edit_that_cannot_be_obeyed_says_why(update, as_node, cause):
    flow = Sequential([noted("a", [], check=bool), noted("b", []), noted("c", [])])
    graph = flow.compile(InMemorySaver(), interrupt_after=["a"])
    graph.invoke(TASK, THREAD)
    graph.update_state(THREAD, update, as_node)
    with pytest.raises(UsageError, match=cause):
        graph.invoke(None, THREAD)


@pytest.mark.parametrize(("moment", "done"), [("interrupt_before", []), ("interrupt_after", ["a", "b"])])
def test_a_breakpoint_at_the_one_node_that_a_pipeline_used_to_have_still_stops(moment, done):
    flow = Pipeline().add("a", noted("a", calls := [])).add("b", noted("b", calls), needs="a")
    graph = flow.compile(InMemorySaver())
    assert (graph.invoke(TASK, THREAD, **{moment: ["execute"]})["output"], calls) == (None, done)
    assert graph.invoke(None, THREAD)["output"] == "b(a(t))"


def test_a_node_that_keeps_variables_cannot_be_skipped():
    graph = PlanExec(plan=plan("a"), model=says("ok")).compile(InMemorySaver(), interrupt_before=["plan"])
    graph.invoke(TASK, THREAD)
    graph.update_state(THREAD, {"workspace": {"@plan": {"value": plan("mine")}}}, "plan")
    with pytest.raises(UsageError, match="Let it run"):
        graph.invoke(None, THREAD)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("rival_is_nested", [False, True])
def test_a_race_is_won_without_a_rival_that_waits_for_approval(graph_of, rival_is_nested, is_async):
    async def slow(value):
        await asyncio.sleep(0.02)
        return "slow"

    waits = noted("waits", calls := [], approve="before")
    graph = graph_of(Competitive([Sequential([waits]) if rival_is_nested else waits, slow], first=1, merge="vote"))
    result = asyncio.run(graph.ainvoke(TASK, THREAD)) if is_async else graph.invoke(TASK, THREAD)
    assert (result["output"], asked(result), calls, graph.get_state(THREAD).next) == ("slow", [], [], ())


def test_a_race_that_needs_the_waiting_rival_asks(graph_of):
    rivals = [noted("a", calls := [], approve="before"), noted("b", calls, approve="before"), fails()]
    graph = graph_of(Competitive(rivals, first=1, merge="vote"))
    [first, _] = sorted(graph.invoke(TASK, THREAD)["__interrupt__"], key=lambda each: each.value["step"])
    result = graph.invoke(Command(resume={first.id: Approve()}), THREAD)
    assert (result.get("output"), asked(result), calls) == ("a(t)", [], ["a"])


class Own(TypedDict):
    log: Annotated[list, operator.add]


def own_graph(calls, second=lambda state: None):
    def look(state):
        calls.append("look")
        get_stream_writer()("looked")
        return {"log": [get_config()["configurable"].get("user"), get_store() is not None]}

    return StateGraph(Own).add_sequence([look, ("second", second)]).add_edge(START, "look").compile(name="own")


def test_a_members_own_graph_is_a_subgraph_with_the_config_the_store_and_the_stream():
    flow = Sequential([lambda _: {"log": []}, Sequential([own_graph([])], name="inner")])
    graph = flow.compile(InMemorySaver(), store=InMemoryStore())
    assert "inner:own:look" in graph.get_graph(xray=True).nodes
    config = {"configurable": {"thread_id": "t", "user": "ann"}}
    [(place, chunk)] = graph.stream(TASK, config, stream_mode="custom", subgraphs=True)
    assert ([name.partition(":")[0] for name in place], chunk) == (["inner", "own"], "looked")
    assert graph.get_state(THREAD).values["output"] == {"log": ["ann", True]}
    assert flow.run("t", config=config, store=InMemoryStore()).output == {"log": ["ann", True]}


class Spans(BaseCallbackHandler):
    run_inline = True

    def __init__(self):
        self.names, self.started, self.failed = {}, Counter(), []

    def on_chain_start(self, serialized, inputs, *, run_id, name=None, **_):
        self.names[run_id] = name
        self.started[name] += 1

    def on_tool_start(self, serialized, input_str, **_):
        self.started[serialized["name"]] += 1

    def on_chain_error(self, error, *, run_id, parent_run_id=None, **_):
        self.failed.append((self.names[parent_run_id if self.names[run_id] == "@failure" else run_id], str(error)))


@pytest.mark.parametrize("compiled", [False, True])
def test_callbacks_hear_once_of_each_node_tool_plan_step_and_failed_rival(compiled):
    def lookup():
        """Looks."""

    agent = Agent("agent", model=ScriptedModel([[tool_call("lookup")], "ok"]), tools=[lookup])
    rivals = Competitive([agent, Function(fails(), name="loser")], merge=len)
    flow, config = Sequential([rivals, PlanExec(plan=plan("step"), model=says("ok"))]), {"callbacks": [Spans()]}
    flow.compile().invoke(TASK, config) if compiled else flow.run("t", config=config)
    [spans] = config["callbacks"]
    assert [spans.started[name] for name in ("agent", "loser", "lookup", "step")] == [1] * 4
    assert [(name, "boom" in error) for name, error in spans.failed] == [("loser", True)]


def test_a_plans_steps_are_streamed_as_they_finish():
    chunks = PlanExec(plan=plan("a", "b<a"), model=says("ok")).compile().stream(TASK, stream_mode="custom")
    assert list(chunks) == [{"step": "a", "value": "ok"}, {"step": "b", "value": "ok"}]


def test_nothing_is_readable_under_an_encrypted_serializer_or_left_by_delete_thread():
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    saver = SqliteSaver(connection, serde=EncryptedSerializer(Backwards()))
    graph = Sequential([Sequential([noted("a", [], approve="after")])]).compile(saver)
    graph.invoke({"task": "private"}, THREAD)
    assert graph.invoke(Command(resume=Approve()), THREAD)["output"] == "a(private)"
    assert b"private" not in connection.serialize()
    saver.delete_thread("t")
    assert not [line for line in connection.iterdump() if line.startswith("INSERT")]


class AsyncOnly(BaseCheckpointSaver):
    def __init__(self):
        super().__init__()
        inner = InMemorySaver()
        self.aget_tuple, self.alist, self.aput, self.aput_writes = (
            inner.aget_tuple,
            inner.alist,
            inner.aput,
            inner.aput_writes,
        )


async def test_savers_with_async_methods_only_work():
    async with AsyncSqliteSaver.from_conn_string(":memory:") as sqlite:
        for saver in AsyncOnly(), sqlite:
            graph = Sequential([noted("a", []), Sequential([noted("b", [], approve="after")])]).compile(saver)
            await graph.ainvoke(TASK, THREAD)
            assert (await graph.ainvoke(Command(resume=Approve()), THREAD))["output"] == "b(a(t))"


def test_a_saver_that_keeps_only_the_last_checkpoint_is_refused(postgres_url):
    from langgraph.checkpoint.postgres.shallow import ShallowPostgresSaver

    with pytest.warns(DeprecationWarning), ShallowPostgresSaver.from_conn_string(postgres_url) as saver:
        saver.setup()
        flow = Sequential([noted("a", calls := []), noted("b", calls, approve="before")])
        with pytest.raises(StoreError, match="not shallow"):
            flow.compile(saver).invoke(TASK, THREAD)
    assert calls == []


def test_a_nested_pattern_that_is_tried_again_pays_only_for_what_failed():
    calls = []
    inner = Sequential([noted("a", calls), fails_at_first(), noted("b", calls, approve="before")], retries=1)
    graph = Sequential([inner]).compile(InMemorySaver())
    graph.invoke(TASK, THREAD)
    assert (graph.invoke(Command(resume=Approve()), THREAD)["output"], calls) == ("b(ok)", ["a", "b"])


def test_the_callers_recursion_limit_holds_and_its_max_concurrency_too():
    from langgraph.errors import GraphRecursionError

    with pytest.raises(GraphRecursionError):
        Loop(str, until=lambda _: False, max_rounds=50).compile().invoke(TASK, {"recursion_limit": 10})
    flow = Pipeline().add("a", noted("a", [], approve="before")).add("b", noted("b", []))
    graph = flow.compile(InMemorySaver())
    assert asked(asyncio.run(graph.ainvoke(TASK, THREAD | {"max_concurrency": 1}))) == [("a", "before")]


def test_a_graph_serves_batches_and_threads_at_once():
    graph = Sequential([noted("a", []), Competitive([noted("b", []), noted("c", [])], merge=len)]).compile()
    tasks = [{"task": str(n)} for n in range(4)]
    for results in graph.batch(tasks), asyncio.run(graph.abatch(tasks)):
        assert [each["workspace"]["competitive/c"]["value"] for each in results] == [f"c(a({n}))" for n in range(4)]


def test_a_question_with_no_checkpointer_is_an_interrupt():
    assert asked(Sequential([Sequential([noted("a", [], approve="before")])]).compile().invoke(TASK)) == [
        ("a", "before")
    ]
