"""What a workflow writes to the typed state as an agent's tool, through resumes, forks and edits."""

import operator
import threading
from datetime import date
from typing import Annotated, Any

import pytest
from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import add_messages
from langgraph.types import Command, interrupt
from pydantic import AfterValidator, BaseModel, PlainSerializer

from troupeflow import Agent, Answer, Context, Function, RunFailed, Sequential, Tool, WorkflowState
from troupeflow.engine.step import Step
from troupeflow.runs.stored_run import journal_of
from troupeflow.state.values import fingerprint
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "1"}}


class Desk(WorkflowState):
    lines: Annotated[list[str], operator.add]
    log: Annotated[list[AnyMessage], add_messages]
    city: str


class Made(list):
    def __bool__(self):
        """LangGraph drops a context that is false."""
        return True


def put(context: Context):
    context.update(lines=["own"])


def add(_, context: Context):
    context.update(lines=["inner"])
    return "added"


def book(context: Context):
    context.deps.append("book")
    return context.state.get("city", "nowhere")


def count(_, context: Context):
    context.deps.append("count")
    return len(context.state["lines"])


def ask():
    return interrupt("Go on?")


def note(context: Context):
    context.update(log=["old", "new"])


def trim(context: Context):
    context.update(log=[RemoveMessage(context.state["log"][0].id)], lines=["trimmed"])


def team(name, *steps):
    return Sequential(list(steps), name=name, description="A team.")


PICK = Function(lambda _: "Oslo", name="pick", writes="city")
TEAMS = [
    team("adder", add),
    team("counter", count),
    team("picker", PICK),
    team("quiet", PICK, Function(lambda _: "ok", name="ok")),
    team("trimmer", Function(trim)),
]


def agent(*names, tools=(put, book, ask, note, trim, *TEAMS), **options):
    """It calls the tools one by one, and answers with the last result."""

    def reply(messages):
        made = sum(message.type == "tool" for message in messages)
        if made == len(names):
            return messages[-1].text
        arguments = {"task": "go"} if any(it.name == names[made] for it in TEAMS) else {}
        return AIMessage("", tool_calls=[{"name": names[made], "args": arguments, "id": f"call{made}"}])

    return Agent("a", model=FunctionModel(reply), tools=tools, state=Desk, **options)


def answered(run):
    return run.resume({run.pending[0].id: Answer("yes")})


@pytest.fixture
def as_released(monkeypatch):
    """Calls a function while agents record no decision about their writes, as in stores of earlier releases."""

    def call(fn):
        with monkeypatch.context() as patch:
            patch.setattr(Step, "decide", lambda *_: None)
            return fn()

    return call


def test_an_agent_that_an_earlier_release_paused_repeats_nothing(as_released):
    flow, made = agent("put", "adder", "counter", "ask"), []
    run = answered(as_released(lambda: flow.run("go", deps=made)))
    assert (run.state["lines"], made) == (["inner", "own"], ["count"])
    assert (run.fork(rerun="a/adder").resume().state["lines"], made) == (["inner", "own"], ["count"])
    assert answered(run.fork(rerun="a").resume()).state["lines"] == ["own", "inner"]


def test_a_thread_that_an_earlier_release_paused_repeats_nothing(as_released):
    graph, made = agent("put", "adder", "counter", "ask").compile(checkpointer=InMemorySaver()), Made()
    as_released(lambda: graph.invoke({"task": "go"}, THREAD, context=made))
    assert (graph.invoke(Command(resume="yes"), THREAD, context=made)["lines"], made) == (["inner", "own"], ["count"])


def test_an_agent_that_failed_under_an_earlier_release_keeps_the_workflows_that_it_called(as_released):
    verdicts, made = [True, False], []
    run = agent("adder", "counter", check=lambda _: verdicts.pop(), retries=0).start("go", deps=made)
    with pytest.raises(RunFailed):
        as_released(run.resume)
    assert (run.resume().status, made) == ("done", ["count"])


def test_a_fork_with_another_input_keeps_the_order_of_the_calls():
    run = Sequential([Function(str, name="first"), agent("put", "adder", "counter")]).run("go", deps=[])
    assert run.fork({"first": "other"}).resume().output == "2"


def test_each_update_is_in_the_entry_of_the_step_that_wrote_it():
    run = agent("put", "adder", "put").run("go")
    assert [it for entry in run.workspace.values() for _, it in entry.updates] == [["inner"], ["own"], ["own"]]
    assert run.state["lines"] == run.fork({"a": "mine"}).resume().state["lines"] == ["own", "inner", "own"]


def test_an_edit_of_the_agent_warns_of_the_key_that_its_workflow_wrote():
    with pytest.warns(UserWarning, match="does not change the state's key 'city', which 'a/picker/pick' wrote"):
        fork = agent("picker").run("go").fork({"a": "Rome"})
    assert fork.resume().state["city"] == "Oslo"


def test_the_state_can_be_read_while_a_workflow_has_removed_what_its_unfinished_agent_added():
    run = agent("note", "trimmer", "ask").run("go")
    assert run.state == {"lines": ["trimmed"], "log": []}
    assert [message.text for message in answered(run).state["log"]] == ["new"]
    assert run.state_after("a/trimmer/trim")["log"] == []


def test_a_call_can_remove_a_message_that_an_earlier_call_added_as_text():
    assert [message.text for message in agent("note", "trim", tools=[note, trim]).run("go").state["log"]] == ["new"]


def test_a_fork_makes_a_call_again_only_if_a_workflow_before_it_wrote_something_else():
    run = agent("book", "quiet", "book").run("go", deps=(made := []))
    assert (run.fork(rerun="a/quiet").resume().output, made) == ("Oslo", ["book"] * 2)
    assert (run.fork({"a/quiet/pick": "Rome"}).resume().output, made) == ("Rome", ["book"] * 3)


def test_a_fork_asks_about_a_call_whose_condition_reads_what_a_workflow_now_writes():
    def is_far(context: Context):
        return context.state["city"] == "Rome"

    run = agent("quiet", "book", tools=[*TEAMS, Tool(book, approve=is_far)]).run("go", deps=[])
    assert run.fork({"a/quiet/pick": "Rome"}).resume().pending[0].tool == "book"


def test_an_edit_of_a_thread_counts_after_what_a_workflow_wrote_before_it():
    graph, made = agent("quiet", "book", "ask", "book").compile(checkpointer=InMemorySaver()), Made()
    graph.invoke({"task": "go"}, THREAD, context=made)
    graph.update_state(THREAD, {"city": "Rome"})
    state = graph.invoke(Command(resume="yes"), THREAD, context=made)
    assert (state["output"], state["city"], made) == ("Rome", "Rome", ["book"] * 2)


@pytest.mark.parametrize("is_workflow", [False, True])
def test_a_round_does_not_go_over_what_all_earlier_rounds_wrote(is_workflow):
    work = []

    class Note(BaseModel):
        text: Annotated[str, AfterValidator(lambda it: work.append(it) or it), PlainSerializer(work.append)]

    class Notes(WorkflowState):
        notes: Annotated[list[Note], operator.add]

    def jot(task: str, context: Context):
        context.update(notes=[{"text": task}])
        return len(context.state["notes"])

    def work_of(rounds):
        work.clear()
        model = ScriptedModel([*[tool_call("jot", task="x") for _ in range(rounds)], "Done."])
        tool = team("jot", jot) if is_workflow else jot
        Agent("a", model=model, tools=[tool], state=Notes, max_tool_rounds=rounds + 1).run("go")
        assert model.requests[-1][-1].text == str(rounds)
        return len(work)

    assert work_of(30) < 4 * work_of(10)


def test_a_reducer_that_changes_its_value_in_place_counts_each_write_once():
    class Total(BaseModel):
        sum: int = 0

    def add_up(old, new):
        old.sum += new.sum
        return old

    class Sums(WorkflowState):
        total: Annotated[Total, add_up]

    def one(task: str, context: Context):
        context.update(total=Total(sum=1))
        return str(context.state["total"].sum)

    model = ScriptedModel([*[tool_call(name, task="x") for name in ("one", "ones", "ones", "one")], "Done."])
    run = Agent("a", model=model, tools=[one, team("ones", one)], state=Sums).run("go")
    assert [it.text for it in run.messages("a") if it.type == "tool"] == ["1", "2", "3", "4"]


class Held(Desk):
    lock: Annotated[Any, UntrackedValue]
    others: Annotated[dict, operator.or_]


@pytest.mark.parametrize("make", [threading.Lock, threading.Event, object])
def test_an_object_in_the_state_is_still_itself_after_a_tool_has_written(make):
    def look(context: Context):
        return context.state["lock"] is given

    given, model = make(), ScriptedModel([tool_call("put"), tool_call("look"), "Done."])
    graph = Sequential([Agent("a", model=model, tools=[put, look])], state=Held).compile()
    graph.invoke({"task": "go", "lock": given, "others": {"lock": given}})
    assert model.requests[-1][-1].text == "true"


@pytest.mark.parametrize("kind", [tuple[str, list], Any])
def test_a_call_that_read_a_tuple_is_not_repeated_though_a_checkpoint_makes_it_a_list(kind):
    class Trip(WorkflowState):
        city: kind

    agent = Agent("a", model=ScriptedModel([tool_call("book"), tool_call("ask"), "Done."]), tools=[book, ask])
    graph, made = Sequential([agent], state=Trip).compile(InMemorySaver()), Made()
    graph.invoke({"task": "go", "city": ("Oslo", [(60, 11)])}, THREAD, context=made)
    assert (graph.invoke(Command(resume="yes"), THREAD, context=made)["output"], made) == ("Done.", ["book"])


def test_what_a_call_follows_is_recorded_as_the_fingerprint_of_the_earlier_writes():
    """Stored runs hold this value, and repeat the call if it is another."""

    class Bag(WorkflowState):
        things: Annotated[list[Any], operator.add]

    def put(place: int, context: Context):
        held = len(context.state["things"])
        context.update(things=[["云", (1, 2), {"on": date(2025, 1, 31)}, None][place]])
        return held

    model = ScriptedModel([*(tool_call("put", place=place) for place in range(4)), "Done."])
    run = Agent("a", model=model, tools=[put], state=Bag).run("go")
    calls = [it for it in journal_of(run).ledger.records if it["type"] == "tool_returned"]
    writes = [write for call in calls for write in call["updates"]]
    assert [it["follows"]["things"] for it in calls] == [fingerprint(writes[:end], typed=True) for end in range(4)]
