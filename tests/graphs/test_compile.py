import asyncio
import json
import operator
import sqlite3
import warnings
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from tests.support.steps import fails, fails_at_first, noted, plan, prompt_of, says
from troupeflow import (
    Agent,
    Approve,
    Competitive,
    Context,
    Edit,
    Function,
    Loop,
    Pipeline,
    PlanExec,
    Reject,
    RunFailed,
    Sequential,
    UsageError,
    WorkflowState,
    Workspace,
)
from troupeflow.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "t"}}


async def test_it_is_a_plain_graph_with_a_node_a_member_and_json_state():
    graph = Sequential([noted("a", []), Agent("b", model=says("ok"))]).compile()
    assert isinstance(graph, CompiledStateGraph)
    for result in (graph.invoke({"task": "t"}), await graph.ainvoke({"messages": [HumanMessage("t")]})):
        assert (result["output"], result["messages"][-1].text) == ("ok", "ok")
        assert Workspace(json.loads(json.dumps(result["workspace"])))["a"].value == "a(t)"
    updates = list(graph.stream({"task": "t"}))
    assert [next(iter(update)) for update in updates] == ["@start", "@enter", "a", "b", "@finish"]
    assert "troupeflow_live" not in str(updates)
    assert set(graph.get_input_jsonschema()["properties"]) == {"task", "messages"}
    with pytest.raises(UsageError, match="no task"):
        graph.invoke({"question": "t"})


def test_a_conditional_edge_sends_failures_to_replanning():
    edges = {(edge.source, edge.target): edge.data for edge in PlanExec().compile().get_graph().edges}
    assert (edges["execute", "reflect"], edges["execute", "synthesize"]) == ("failed", "done")
    assert {("plan", "execute"), ("reflect", "replan"), ("replan", "execute")} <= edges.keys()


def test_each_task_of_a_thread_is_a_run_of_its_own_that_sees_the_conversation(checkpointer):
    flow = Agent("a", model=(model := ScriptedModel(["one", "two", "three"])))
    graph = flow.compile(checkpointer)
    first = graph.invoke({"task": "same"}, THREAD)
    assert graph.invoke({"task": "same"}, THREAD)["output"] == "two"
    result = graph.invoke({"messages": [HumanMessage("and now?")]}, THREAD)
    assert [message.text for message in result["messages"]] == ["same", "one", "same", "two", "and now?", "three"]
    assert prompt_of(model.requests[2]) == "same\none\nsame\ntwo\nand now?"
    assert flow.load(first["run_id"], checkpointer=checkpointer).workspace["a"].messages[-1].text == "one"
    assert flow.load(first["run_id"], checkpointer=checkpointer).events[-1].type == "run_completed"
    next(graph.get_state_history(THREAD))
    assert graph.get_state(THREAD).values["workspace"]["a"]["value"] == "three"


def test_questions_are_interrupts_and_nothing_before_them_runs_twice(checkpointer):
    calls = []
    both = Pipeline().add("x", noted("x", calls, approve="before")).add("y", noted("y", calls, approve="after"))
    flow = Sequential([noted("a", calls), both])
    asked = {
        each.value["step"]: each.id
        for each in flow.compile(checkpointer).invoke({"task": "t"}, THREAD)["__interrupt__"]
    }
    graph = flow.compile(checkpointer)
    with pytest.raises(RuntimeError, match="multiple pending interrupts"):
        graph.invoke(Command(resume="yes"), THREAD)
    refused = graph.invoke(Command(resume={asked["pipeline/x"]: "yes"}), THREAD)["__interrupt__"]
    (again,) = [each for each in refused if "refused" in each.value]
    graph.invoke(Command(resume={again.id: Approve()}), THREAD)
    result = graph.invoke(Command(resume={asked["pipeline/y"]: Edit("mine")}), THREAD)
    assert (result["output"], calls) == ({"x": "x(a(t))", "y": "mine"}, ["a", "y", "x"])
    assert sorted(result["workspace"]) == ["a", "pipeline", "pipeline/x", "pipeline/y"]


def test_a_host_graphs_checkpointer_is_found_and_a_strict_serializer_has_no_complaint(caplog):
    planner = ScriptedModel([plan("a"), plan("b")])
    child = PlanExec(model=says("ok"), planner=planner, approve="plan").compile()
    saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    host = StateGraph(WorkflowState).add_node("child", child).add_edge(START, "child").compile(saver)
    with warnings.catch_warnings(action="error"):
        assert host.invoke({"task": "t"}, THREAD)["__interrupt__"][0].value["value"]["steps"][0]["id"] == "a"
        host.invoke(Command(resume=Reject("no")), THREAD)
        assert host.invoke(Command(resume=Approve()), THREAD)["output"] == "ok"
    assert (len(planner.requests), caplog.records) == (2, [])


@pytest.mark.parametrize("own_state", [False, True])
async def test_parallel_subgraphs_neither_collide_nor_double_what_they_only_read(own_state):
    class Child(WorkflowState):
        q: str
        log: Annotated[list, operator.add]

    class Parent(TypedDict):
        q: str
        log: Annotated[list, operator.add]
        messages: Annotated[list, operator.add]

    def reader(name):
        def read(context: Context):
            return name + context.state.get("q", "")

        return Function(read).compile(state=Child if own_state else None)

    host = StateGraph(Parent).add_node("a", reader("a")).add_node("b", reader("b"))
    host = host.add_edge(START, "a").add_edge(START, "b").compile()
    given = {"q": "?", "log": [0], "messages": [HumanMessage("t")]}
    for result in (host.invoke(given), await host.ainvoke(given)):
        assert [message.text for message in result["messages"]] == (["t", "a?", "b?"] if own_state else ["t", "a", "b"])
        assert result["log"] == [0]
    assert reader("a").invoke(given).get("q") == ("?" if own_state else None)


def test_the_roots_keywords_hold():
    async def hang(_):
        await asyncio.sleep(60)

    calls = []
    flow = Sequential([noted("a", calls), fails_at_first()], retries=1, input=lambda workspace: workspace.task * 2)
    assert (flow.compile().invoke({"task": "t"})["workspace"]["a"]["value"], calls) == ("a(tt)", ["a"])
    with pytest.raises(RunFailed, match="check"):
        Sequential([str], check=lambda _: False).compile().invoke({"task": "t"})
    with pytest.raises(RunFailed, match="took over"):
        Competitive([hang, str], merge=dict, timeout=0.05).compile().invoke({"task": "t"})
    with pytest.raises(RunFailed):
        Sequential([noted("a", [], compensate=calls.append), fails()]).compile().invoke({"task": "t"})
    assert calls[-1].value == "a(t)"


@pytest.mark.parametrize("pattern", [Sequential, lambda members: Competitive(members, merge=len)])
def test_it_goes_on_after_a_failure_and_after_a_breakpoint(pattern):
    calls = []
    inner = pattern([noted("a", calls), noted("b", calls)])
    graph = inner.compile(InMemorySaver())
    graph.invoke({"task": "t"}, THREAD, interrupt_before=["b"])
    assert (graph.invoke(None, THREAD)["output"], sorted(calls)) == (inner.run("t").output, ["a", "b"])
    calls.clear()
    graph = Sequential([inner, fails_at_first()]).compile(InMemorySaver())
    with pytest.raises(RunFailed):
        graph.invoke({"task": "t"}, THREAD)
    assert (graph.invoke(None, THREAD)["output"], sorted(calls)) == ("ok", ["a", "b"])


def test_langgraphs_context_is_the_deps_and_its_message_stream_has_the_tokens():
    def deps(context: Context):
        return context.deps

    graph = Sequential([deps, Agent("a", model=says("hello there"))]).compile()
    assert graph.invoke({"task": "t"}, context="mine")["workspace"]["deps"]["value"] == "mine"
    chunks = [
        (chunk.text, about["langgraph_node"]) for chunk, about in graph.stream({"task": "t"}, stream_mode="messages")
    ]
    assert chunks[:2] == [("hello", "a"), (" there", "a")]


def test_storage_grows_linearly_with_turns(tmp_path):
    def size(count):
        path = tmp_path / f"{count}.db"
        turns = Loop(
            lambda text: str(int(text) + 1).ljust(2000), until=lambda text: int(text) == count, max_rounds=count
        )
        turns.compile(path).invoke({"task": "0"}, THREAD)
        return sum(len(line) for line in sqlite3.connect(path).iterdump())

    assert size(100) < 2.5 * size(50)


def test_its_notebook_picture_needs_no_network():
    graph = Sequential([noted("开始", [])]).compile().with_config(tags=["x"])
    assert "开始" in str(graph._repr_mimebundle_())


def test_as_agent_streams_the_final_answer_alone():
    agent = Sequential([Agent("a", model=says("a draft")), Agent("b", model=says(" the final word "))]).as_agent()
    assert [chunk.text for chunk in agent.stream([HumanMessage("t")])] == ["the", " final", " word", ""]
    reply = agent.invoke({"messages": [("user", "t")]})
    assert (type(reply), reply.text, reply.usage_metadata["output_tokens"] > 0) == (AIMessage, "the final word", True)
    checked = Agent("a", model=ScriptedModel(["bad one", "good one"]), check=lambda text: "good" in text)
    assert "".join(chunk.text for chunk in checked.as_agent().stream("t")) == "good one"


async def test_as_tool_is_a_langchain_tool():
    tool = Function(str.upper, description="Shouts.").as_tool()
    assert (tool.name, tool.description, list(tool.args)) == ("upper", "Shouts.", ["task"])
    assert tool.invoke({"task": "a"}) == await tool.ainvoke({"task": "a"}) == "A"
    with pytest.raises(UsageError, match="approval"):
        Function(str, approve="before").as_tool().invoke({"task": "a"})
