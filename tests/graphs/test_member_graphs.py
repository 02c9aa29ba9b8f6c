import json
import operator
from dataclasses import dataclass
from datetime import date
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, wrap_model_call, wrap_tool_call
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.errors import GraphDrained, GraphInterrupt, GraphRecursionError
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import RunControl, get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Interrupt, Overwrite, interrupt
from pydantic import BaseModel

from tests.support.steps import prompt_of, says
from troupeflow import (
    Agent,
    Answer,
    Context,
    Function,
    Loop,
    Map,
    Pipeline,
    PlanExec,
    RunFailed,
    Sequential,
    UsageError,
    WorkflowState,
)
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

ASKED = {"messages": ["go"]}
LIMIT = {"recursion_limit": 6}


class Verdict(BaseModel):
    ok: bool


class Answered(MessagesState):
    answer: str
    notes: Annotated[list[str], operator.add]


def graph_of(node, state=MessagesState, **options):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(**options)


@pytest.fixture(params=["run", "compile"])
def output_of(request):
    def output(flow, task="go", config=None, **options):
        if request.param == "run":
            return flow.run(task, config=config, **options).output
        return flow.compile(**options).invoke({"task": task}, config)["output"]

    return output


def calling(graph, where):
    """A workflow in which the graph runs once."""

    def ask(text: str) -> str:
        """Ask."""
        return graph.invoke({"messages": [text]})["messages"][-1].text

    model = FunctionModel(lambda said: said[-1].text if said[-1].type == "tool" else tool_call("ask", text="go"))
    return {
        "member": Sequential([graph]),
        "nested": Sequential([Sequential([graph])]),
        "compiled": Sequential([Sequential([graph]).compile()]),
        "function": Sequential([ask]),
        "tool": Agent("a", model=model, tools=[ask]),
        "langchain tool": Agent("a", model=model, tools=[tool(ask)]),
        "input": Sequential([Function(str, input=lambda workspace: ask(workspace.task))]),
    }[where]


PLACES = ["member", "nested", "compiled", "function", "tool", "langchain tool", "input"]


@pytest.mark.parametrize("value", [21, 0, False, [1, 2], {}, {"output": 1}, date(2030, 1, 31), Verdict(ok=True), "21"])
@pytest.mark.sampled
def test_a_compiled_workflow_gets_and_gives_values_as_it_does_uncompiled(value, output_of):
    inner = Function(lambda given: [given])
    flows = [Sequential([lambda _: value, member, repr]) for member in (inner, inner.compile())]
    assert output_of(flows[1]) == output_of(flows[0])


def test_a_compiled_workflows_output_keeps_its_class():
    judges = Map(Agent("judge", model=FunctionModel(lambda _: {"ok": True}), output=Verdict))
    assert Sequential([judges.compile()]).run(["a"]).output == [Verdict(ok=True)]
    assert Sequential([Function(str.upper).compile()]).run({"task": "a"}).output["output"] == "A"


def test_none_is_no_task_for_a_compiled_workflow():
    with pytest.warns(UserWarning, match="is None"):
        assert Sequential([lambda _: None, Function(str).compile()]).run("go").output == "null"


def test_a_compiled_workflow_is_told_its_step_beside_its_input():
    inner = Sequential([lambda number: number * 2, Agent("a", model=FunctionModel(prompt_of))]).compile()
    flow = Pipeline().add("count", len).add("say", inner, needs="count", task="Say it.")
    assert all(part in flow.run("my task").output for part in ("<input>\n14\n", "Say it.", "my task"))


@pytest.mark.parametrize("before", [str, str.split])
def test_a_compiled_workflow_gets_the_earlier_turns_and_the_attachments(before):
    flow = Sequential([before, Agent("a", model=(model := says("ok"))).compile()])
    picture = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    flow.run("I am Ann").follow_up([HumanMessage([{"type": "text", "text": "Who?"}, picture])])
    *earlier, asked = model.requests[-1]
    assert ([message.text for message in earlier], asked.content[1:]) == (["I am Ann", "ok"], [picture])


def test_a_compiled_workflow_is_told_what_a_hosts_nodes_said_beside_its_input():
    inner = Sequential([len, Agent("a", model=FunctionModel(prompt_of))]).compile()
    said = Sequential([inner]).run([("user", "abc"), ("ai", "too long")]).output
    assert "<input>\n3\n" in said and "too long" in said


def test_a_graph_that_adds_no_message_gives_what_it_wrote(output_of):
    assert output_of(Sequential([graph_of(lambda _: {"answer": "42"}, Answered)])) == {"answer": "42", "notes": []}
    assert output_of(Sequential([graph_of(lambda _: {"messages": ["go"]})])) == "go"
    with pytest.raises(RunFailed, match=r'added no message.*\{"messages": \[reply\]\}'):
        output_of(Sequential([graph_of(lambda _: None, Answered)]))


class Drafted(MessagesState):
    topic: str
    day: date


class Place(BaseModel):
    messages: list = []
    city: str = "Paris"


def test_a_graph_takes_the_keys_that_it_knows_from_another_graphs_state_with_their_types(output_of):
    class Researched(Drafted):
        notes: str

    first = graph_of(lambda _: {"notes": "n", "day": date(2020, 1, 2)}, Researched)
    second = graph_of(lambda state: {"topic": f"{state['topic']} in {state['day'].year}"}, Drafted)
    by_hand = second.invoke(first.invoke({"topic": "cats"}))["topic"]
    assert output_of(Sequential([first, second]), {"topic": "cats"})["topic"] == by_hand == "cats in 2020"


@pytest.mark.parametrize("task", [{"topic": "cats", "tone": "dry"}, {"ok": True, "messages": [{"user": "U1"}]}])
def test_a_dict_that_is_only_partly_the_graphs_is_told_as_a_message_with_a_warning(task, output_of):
    graph = graph_of(lambda state: {"messages": [AIMessage(state["messages"][-1].text)]}, Drafted)
    with pytest.warns(UserWarning, match="gets its input as a message"):
        assert json.loads(output_of(Sequential([graph]), task)) == task


def test_a_graph_takes_an_instance_of_its_state_and_a_list_of_messages_as_they_are(output_of):
    graph = graph_of(lambda state: {"city": state.city.upper()}, Place)
    assert output_of(Sequential([lambda _: Place(city="Oslo"), graph]))["city"] == "OSLO"
    graph = graph_of(lambda state: {"messages": [AIMessage(" ".join(it.type for it in state["messages"]))]})
    assert (
        output_of(Sequential([lambda text: [SystemMessage("Be kind."), HumanMessage(text)], graph])) == "system human"
    )


def test_text_is_refused_by_a_graph_whose_messages_are_not_its_input(output_of):
    class Question(TypedDict):
        topic: str

    builder = StateGraph(Drafted, input_schema=Question).add_node("node", lambda _: {"topic": "none"})
    with pytest.raises(RunFailed, match="Expected dict"):
        output_of(Sequential([builder.add_edge(START, "node").compile()]))


class Noted(WorkflowState):
    notes: Annotated[list[str], operator.add]


@pytest.mark.parametrize(
    ("member", "remedy"),
    [
        (lambda: Sequential([str.upper], state=Noted).compile(), "without compile"),
        (lambda: graph_of(lambda _: {"notes": ["new"]}, Answered), "context.update"),
    ],
    ids=["compiled workflow", "graph"],
)
def test_a_member_graph_that_has_a_key_of_the_state_is_warned_that_it_is_not_shared(member, remedy, output_of):
    with pytest.warns(UserWarning, match=f"has the key 'notes', but does not share it.*{remedy}"):
        output_of(Sequential([member()], state=Noted))


def test_a_function_shares_a_key_with_the_graph_that_it_calls(recwarn):
    graph = graph_of(lambda state: {"answer": f"after {state['notes']}"}, Answered)

    def calling(text, context: Context):
        context.update(notes=[graph.invoke({"notes": context.state["notes"]})["answer"]])

    assert Sequential([calling], state=Noted).run("go", initial={"notes": ["a"]}).state["notes"] == ["a", "after ['a']"]
    assert not recwarn


@pytest.mark.parametrize("hosted", [False, True])
async def test_an_edit_of_a_member_graphs_own_state_is_refused(hosted):
    flow = Sequential([graph_of(lambda _: {"messages": [AIMessage(interrupt("Which?"))]}, Drafted)])
    graph = graph_of(flow.compile(), checkpointer=InMemorySaver()) if hosted else flow.compile(InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    await graph.ainvoke(ASKED, thread)
    for inner in graph.get_state(thread, subgraphs=True), await graph.aget_state(thread, subgraphs=True):
        while inner.tasks:
            inner = inner.tasks[0].state
        with pytest.raises(UsageError, match="cannot be edited"):
            graph.update_state(inner.config, {"topic": "dogs"})
        with pytest.raises(UsageError, match="cannot be edited"):
            await graph.aupdate_state(inner.config, {"topic": "dogs"})
    assert (await graph.ainvoke(Command(resume="cats"), thread))["messages"][-1].text == "cats"


@pytest.mark.parametrize("called_by_a_function", [False, True])
def test_a_graph_that_means_to_remember_its_calls_is_warned_that_it_does_not(called_by_a_function, output_of):
    graph = graph_of(lambda _: {"messages": [AIMessage("Hi.")]}, checkpointer=True)
    with pytest.warns(UserWarning, match="checkpointer=True, but starts empty"):
        output_of(Sequential([(lambda _: len(graph.invoke(ASKED))) if called_by_a_function else graph]))


def looping_agent():
    def again() -> str:
        """Again."""
        return "again"

    model = FunctionModel(lambda _: tool_call("again") if len(model.requests) < 20 else "gave up")
    return create_agent(model, tools=[again]), model.requests


@pytest.mark.parametrize(
    ("where", "own", "callers"),
    [(where, LIMIT, None) for where in PLACES] + [(where, {}, LIMIT) for where in PLACES[:3]],
)
@pytest.mark.sampled
def test_a_looping_agent_stops_where_it_does_in_langgraph(where, own, callers, output_of):
    agent, requests = looping_agent()
    with pytest.raises(GraphRecursionError):
        graph_of(agent.with_config(own)).invoke(ASKED, callers)
    in_langgraph = len(requests)
    requests.clear()
    try:
        told = output_of(calling(agent.with_config(own), where), config=callers)
    except RunFailed as failure:
        told = str(failure)
    assert "Recursion limit of 6" in told and len(requests) == in_langgraph


@pytest.mark.parametrize("where", ["member", "compiled", "function", "tool", "input"])
@pytest.mark.parametrize("callers", [None, {"recursion_limit": 50}])
def test_a_graph_with_no_limit_has_the_callers_or_the_default(where, callers, output_of):
    graph = graph_of(lambda _: {"messages": [str(get_config().get("recursion_limit"))]})
    assert output_of(calling(graph, where), config=callers) == graph.invoke(ASKED, callers)["messages"][-1].text


def test_our_own_graphs_have_no_limit():
    count = Loop(lambda number: number + 1, until=lambda number: number == 10, max_rounds=10)
    assert [Sequential([it]).run(0, config=LIMIT).output for it in (count, count.compile())] == [10, 10]
    assert Sequential([looping_agent()[0]]).as_agent().invoke("go").text == "gave up"


def store_of(name):
    (store := InMemoryStore()).put(("users",), "1", {"name": name})
    return store


def who(_):
    return {"messages": [get_store().get(("users",), "1").value["name"]]}


@pytest.mark.parametrize("where", PLACES)
def test_a_graph_keeps_its_own_store_when_the_run_has_none(where, output_of):
    assert output_of(calling(graph_of(who, store=store_of("Ann")), where)) == "Ann"
    assert output_of(calling(graph_of(who), where), store=store_of("Bob")) == "Bob"


def test_a_member_keeps_its_own_store_and_gets_the_context_and_a_thread():
    graph = graph_of(who, store=store_of("Ann"), checkpointer=InMemorySaver())
    assert Sequential([graph]).run("go", store=store_of("Bob")).output == "Ann"
    graph = graph_of(lambda _: {"messages": [f"{get_runtime().context} {get_config()['configurable']['thread_id']}"]})
    run = Sequential([graph]).run("go", deps="deps")
    assert run.output == f"deps {run.id}/LangGraph"
    assert Function(lambda _: get_store()).run("go").output is None


def passing_on(request, handler):
    return handler(request)


@pytest.mark.parametrize("wrap", [wrap_model_call, wrap_tool_call])
@pytest.mark.parametrize("around", [lambda agent: agent, graph_of])
def test_an_agent_with_sync_middleware_runs_once(wrap, around, output_of):
    paid = []

    def pay() -> str:
        """Pay."""
        paid.append(1)
        return "paid"

    model = ScriptedModel([tool_call("pay"), "done"])
    agent = create_agent(model, tools=[pay], middleware=[ModelRetryMiddleware(max_retries=0), wrap(passing_on)])
    assert (output_of(Sequential([around(agent)])), len(model.requests), paid) == ("done", 2, [1])


def test_an_agent_with_sync_middleware_asks_and_goes_on():
    def city() -> str:
        """Ask."""
        return interrupt("Which city?")

    model = FunctionModel(lambda said: said[-1].text if said[-1].type == "tool" else tool_call("city"))
    run = Sequential([create_agent(model, tools=[city], middleware=[wrap_model_call(passing_on)])]).run("go")
    assert (run.resume({run.pending[0].id: Answer("Oslo")}).output, run.usage.calls) == ("Oslo", 2)


def test_sync_middleware_that_cannot_be_run_is_refused_with_a_remedy():
    @wrap_model_call
    async def awaiting(request, handler):
        return await handler(request)

    with pytest.raises(RunFailed, match="both sync and async middleware"):
        Sequential([create_agent(says("ok"), middleware=[awaiting, wrap_model_call(passing_on)])]).run("go")
    chain = RunnableLambda(lambda _: ASKED) | create_agent(says("ok"), middleware=[wrap_model_call(passing_on)])
    with pytest.raises(RunFailed, match="Write that middleware with `async def`"):
        Sequential([chain]).run("go")


def paying_graph(done, errors):
    def ask(state):
        return {"messages": [AIMessage(interrupt("Pay?"))]}

    def pay(state):
        done.append("pay")

    def tell(state):
        if errors:
            raise errors.pop()
        return {"messages": [AIMessage(f"Paid, and {interrupt('Tell whom?')} knows.")]}

    return StateGraph(MessagesState).add_sequence([ask, pay, tell]).add_edge(START, "ask").compile()


@pytest.mark.parametrize("in_a_plan", [False, True])
def test_a_graph_goes_on_after_an_outage_that_follows_its_question(in_a_plan):
    graph = paying_graph(done := [], [ConnectionError("down"), TimeoutError("slow")])
    plan = {"steps": [{"id": "a", "agent": "LangGraph", "task": "Pay."}]}
    run = (PlanExec(planner=lambda _: plan, agents=[graph]) if in_a_plan else Sequential([graph])).run("go")
    with pytest.raises(RunFailed, match="slow"):
        run.resume({run.pending[0].id: Answer("yes")})
    with pytest.raises(RunFailed, match="down"):
        run.resume()
    assert [it.value for it in run.fork(rerun=run.error.step).resume().pending] == ["Pay?"]
    assert [it.value for it in run.resume().pending] == ["Tell whom?"]
    assert run.resume({run.pending[0].id: Answer("Li")}).output == "Paid, and Li knows." and done == ["pay"]


@pytest.mark.parametrize("in_a_function", [False, True])
def test_a_graph_that_will_start_again_after_its_question_is_warned_of(in_a_function):
    graph = paying_graph([], [ConnectionError("email") if in_a_function else KeyError("email")])
    run = Sequential([(lambda _: graph.invoke(ASKED)) if in_a_function else graph]).run("go")
    with pytest.warns(UserWarning, match="may happen twice"), pytest.raises(RunFailed, match="email"):
        run.resume({run.pending[0].id: Answer("yes")})
    assert [it.value for it in run.resume().pending] == ["Pay?"]


def test_a_command_for_the_parent_graph_names_what_to_use():
    jumps = StateGraph(MessagesState).add_node("jump", lambda state: Command(graph=Command.PARENT, goto="billing"))
    with pytest.raises(RunFailed, match=r"cannot steer a workflow.*Router"):
        Sequential([jumps.add_edge(START, "jump").compile()]).run("go")


@pytest.mark.parametrize("store", [None, InMemoryStore()])
@pytest.mark.parametrize("in_a_function", [False, True])
def test_a_drain_lets_a_graph_finish_and_is_no_failure(in_a_function, store):
    control, thread = RunControl(), {"configurable": {"thread_id": "1"}}
    nodes = [("stop", lambda state: control.request_drain()), ("reply", lambda state: {"messages": [("ai", "Hi.")]})]
    graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "stop").compile()
    member = (lambda _: [graph.invoke(ASKED), get_runtime().drain_requested][1]) if in_a_function else graph
    host = Map(member, on_failure="skip").compile(InMemorySaver(), store=store)
    with pytest.raises(GraphDrained):
        host.invoke({"task": ["a", "b"]}, thread, control=control)
    assert host.invoke(None, thread)["output"] == [in_a_function or "Hi."] * 2


def test_a_member_graphs_nodes_can_ask_for_a_drain_and_see_it():
    nodes = [
        ("stop", lambda state: get_runtime().control.request_drain("deploy")),
        (
            "reply",
            lambda state: {"messages": [("ai", f"{get_runtime().drain_requested} {get_runtime().drain_reason}")]},
        ),
    ]
    graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "stop").compile()
    host, thread = Sequential([graph, str.upper]).compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    with pytest.raises(GraphDrained, match="deploy"):
        host.invoke({"task": "go"}, thread)
    assert host.invoke(None, thread)["output"] == "TRUE DEPLOY"


def with_no_checkpoints(kind, wait):
    def node(_=None):
        wait()
        return {"messages": [("ai", "Hi.")]}

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(False)
    members = {"member": graph, "called": lambda _: graph.invoke(ASKED), "task": lambda _: task(node)().result()}
    return Sequential([members.get(kind, node)])


@pytest.mark.parametrize("kind", ["member", "called"])
def test_an_answer_that_cannot_reach_its_question_is_warned_of(kind):
    run = with_no_checkpoints(kind, lambda: interrupt("Go on?")).run("go")
    with pytest.warns(UserWarning, match="no answer can reach"):
        assert run.resume({run.pending[0].id: Answer("yes")}).status == "paused"


@pytest.mark.parametrize("kind", ["member", "called"])
def test_an_answer_that_cannot_reach_its_question_is_warned_of_when_compiled(kind):
    graph = with_no_checkpoints(kind, lambda: interrupt("Go on?")).compile(InMemorySaver())
    graph.invoke({"task": "go"}, thread := {"configurable": {"thread_id": "1"}})
    with pytest.warns(UserWarning, match="no answer can reach"):
        graph.invoke(Command(resume="yes"), thread)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["member", "called", "task", "function"])
def test_a_step_may_pause_until_something_outside_is_ready(kind):
    """It needs no answer. A `RemoteGraph` stops in this way too."""
    stops = [GraphInterrupt([Interrupt("Sign the form.")])]

    def wait():
        if stops:
            raise stops.pop()

    run = with_no_checkpoints(kind, wait).run("go")
    assert run.resume({run.pending[0].id: Answer("signed")}).status == "done"


def test_a_message_that_is_in_the_conversation_twice_reaches_a_graph_twice():
    graph = create_agent(FunctionModel(lambda sent: " ".join(it.text for it in sent)))
    again = HumanMessage("Next.", id="m1")
    assert Sequential([graph]).run([again, ("ai", "One."), again]).output == "Next. One. Next."


class Topic(TypedDict):
    topic: str


class Judged(MessagesState):
    verdict: Verdict


@dataclass
class Tone:
    tone: str = "plain"


def test_a_dict_of_deps_stays_whole_inside_a_graph_with_a_context_class():
    inner = graph_of(lambda _: {"topic": get_runtime().context["for_others"]}, Topic)
    graph = StateGraph(Topic, context_schema=Tone).add_node("inner", inner).add_edge(START, "inner").compile()
    assert Sequential([graph]).run({"topic": ""}, deps={"tone": "dry", "for_others": "x"}).output == {"topic": "x"}


def test_a_graph_that_only_puts_a_summary_before_the_request_has_not_replied_with_it():
    def summarise(state):
        return {"answer": "Short.", "messages": Overwrite([SystemMessage("Short."), *state["messages"]])}

    assert Sequential([graph_of(summarise, Answered)]).run("go").output == {"answer": "Short.", "notes": []}


@pytest.mark.parametrize(
    ("update", "said"),
    [
        ({"messages": [tool_call("Verdict", ok=True)]}, "a call of 'Verdict' and no text"),
        ({"messages": [ToolMessage("Noted.", tool_call_id="1")], "verdict": Verdict(ok=True)}, "not its key 'verdict'"),
    ],
)
def test_a_graph_whose_answer_is_not_its_last_message_warns(update, said):
    with pytest.warns(UserWarning, match=said):
        Sequential([graph_of(lambda _: update, Judged)]).run("go")


def test_an_input_that_is_not_a_graphs_state_is_told_with_the_keys():
    flow = Sequential([graph_of(lambda state: {"topic": state.get("topic")}, Topic)])
    with pytest.raises(RunFailed, match=r"returns its input as a dict \(keys: topic\)"):
        flow.run("cats")
    with pytest.warns(UserWarning, match="has none of the graph's keys"):
        flow.run({"subject": "cats"})
    with pytest.raises(RunFailed, match=r"KeyError: 'answer'\. Put a function before the graph"):
        Sequential([graph_of(lambda state: state["answer"], Answered)]).run("go")


@pytest.mark.slow
def test_a_tools_first_use_is_no_edit_of_its_graph(monkeypatch):
    @tool
    def look() -> str:
        """Look."""
        return "here"

    flow = Sequential([create_agent(says("ok"), [look])])
    runs = [flow.run("go")]
    with monkeypatch.context() as patch:  # As an earlier release stored any run but a process's first.
        patch.setattr("troupeflow.engine.fingerprints.libraries.at_first_sight", lambda _, take: take())
        runs.append(flow.run("go"))
    assert all(run.stale == [] and run.fork().resume().reruns == {} for run in runs)


def test_a_hosts_empty_task_is_named_when_it_hides_the_users_message():
    class Host(MessagesState):
        task: str

    with pytest.raises(UsageError, match="the state's `task` is empty"):
        graph_of(Function(str).compile(), Host).invoke({**ASKED, "task": ""})
