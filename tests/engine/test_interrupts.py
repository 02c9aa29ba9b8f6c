"""LangGraph's `interrupt()` in a function, a tool or a member graph."""

import asyncio
import base64
import contextlib
import copy
import dataclasses
import lzma
import operator
import re
import sqlite3
import threading
from pathlib import Path
from typing import Annotated, TypedDict
from uuid import uuid4

import ormsgpack
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphInterrupt
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel

from tests.support.serving import eventually, serving
from troupeflow import (
    Agent,
    Answer,
    Approve,
    Context,
    Function,
    Pipeline,
    Reject,
    RunFailed,
    Sequential,
    StoreError,
    Tool,
    UsageError,
    WorkflowState,
)
from troupeflow.journal.step_saver import StepSaver
from troupeflow.serving import create_app
from troupeflow.testing import FunctionModel, tool_call

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture(params=["run", "compiled", pytest.param("compiled, wrapped", marks=pytest.mark.slow)])
def converse(request, tmp_path):
    """Drives a workflow that is built anew for each answer. Gives what it asked, and its output."""
    store, saver = tmp_path / "runs.db", InMemorySaver()

    def as_run(build, answers):
        run, asked = build().run("go", checkpointer=store), []
        for answer in answers:
            question = run.pending[0]
            assert question.kind == "input"
            asked.append(question.value)
            run = build().load(run.id, checkpointer=store).resume({question.id: Answer(answer)})
        return asked, run.output

    def compiled(build, answers):
        state, asked = build().compile(saver).invoke({"task": "go"}, THREAD), []
        for answer in map(Answer, answers) if "wrapped" in request.param else answers:
            first, *others = state["__interrupt__"]
            asked.append(first.value)
            state = build().compile(saver).invoke(Command(resume={first.id: answer} if others else answer), THREAD)
        return asked, state["output"]

    return as_run if request.param == "run" else compiled


def calling(*calls):
    return FunctionModel(lambda sent: " | ".join(it.text for it in sent if it.type == "tool") or list(calls))


def test_each_interrupt_of_a_function_gets_its_own_answer(converse):
    def form(_):
        return [interrupt("Name?"), interrupt({"ask": "Sure?"}), interrupt("Name?")]

    async def last(given):
        return [*given, interrupt("More?")]

    answers = ["Ann", {"action": "approve"}, False, 0]
    asked, output = converse(lambda: Sequential([Sequential([form]), last]), answers)
    assert (asked, output) == (["Name?", {"ask": "Sure?"}, "Name?", "More?"], answers)


def test_the_approval_of_a_step_is_not_the_answer_to_its_interrupt():
    graph = Function(lambda _: interrupt("Name?"), name="form", approve="before").compile(InMemorySaver())
    graph.invoke({"task": "go"}, THREAD)
    assert graph.invoke(Command(resume=Approve()), THREAD)["__interrupt__"][0].value == "Name?"
    assert graph.invoke(None, THREAD)["__interrupt__"][0].value == "Name?"
    assert graph.invoke(Command(resume="Ann"), THREAD)["output"] == "Ann"


@pytest.mark.parametrize("made", [lambda fn: fn, tool], ids=["function", "langchain"])
def test_tools_of_one_turn_ask_side_by_side_and_nothing_else_is_repeated(converse, made):
    ran = []

    def ask(about: str) -> str:
        """Ask the user."""
        return f"{about}={interrupt(about)}"

    def note() -> None:
        ran.append("note")

    model = calling(tool_call("ask", about="a"), tool_call("note"), tool_call("ask", about="b"))
    asked, output = converse(lambda: Agent("clerk", model=model, tools=[made(ask), note]), [1, 2])
    given = dict(zip(asked, [1, 2], strict=True))
    assert output == f"a={given['a']} | (done) | b={given['b']}"
    assert ran == ["note"] and len(model.requests) == 2


def reviewed_agent(model, sent):
    @tool
    def send(to: str) -> str:
        """Send the mail."""
        sent.append(to)
        return f"sent to {to}"

    return create_agent(model, [send], middleware=[HumanInTheLoopMiddleware({"send": True})], name="mailer")


@pytest.mark.parametrize(
    "place", ["member", *(pytest.param(it, marks=pytest.mark.slow) for it in ("function", "tool"))]
)
def test_langchains_middleware_asks_and_no_model_call_is_paid_twice(converse, place):
    def reply(messages):
        results = [it.text for it in messages if it.type == "tool"]
        return tool_call("send", to=f"user{len(results)}") if len(results) < 2 else " | ".join(results)

    def mail() -> str:
        return reviewed_agent(model, sent).invoke({"messages": ["go"]})["messages"][-1].text

    def build():
        boss = Agent("boss", model=calling(tool_call("mail")), tools=[mail])
        return Sequential([{"member": reviewed_agent(model, sent), "function": mail, "tool": boss}[place]])

    model, sent = FunctionModel(reply), []
    edit = {"type": "edit", "edited_action": {"name": "send", "args": {"to": "ann"}}}
    asked, output = converse(build, [{"decisions": [{"type": "approve"}]}, {"decisions": [edit]}])
    assert [it["action_requests"][0]["args"] for it in asked] == [{"to": "user0"}, {"to": "user1"}]
    assert output.startswith("sent to user0 | ") and output.endswith("sent to ann")
    assert sent == ["user0", "ann"] and len(model.requests) == 3


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


def test_parallel_nodes_of_a_member_graph_get_their_own_answers(converse):
    def build():
        graph = StateGraph(Notes)
        graph.add_node("a", lambda _: {"notes": [["a1", interrupt("a1")], ["a2", interrupt("a2")]]})
        graph.add_node("b", lambda _: {"notes": [["b", interrupt("b")]]})
        return Sequential([lambda _: {"notes": []}, graph.add_edge(START, "a").add_edge(START, "b").compile()])

    asked, output = converse(build, [1, 2, 3])
    assert dict(output["notes"]) == dict(zip(asked, [1, 2, 3], strict=True))


def test_a_compiled_workflow_as_a_member_asks_through_the_run():
    ran = []
    inner = Sequential([lambda _: ran.append(1) or "draft", Function(str.upper, approve="before")])
    run = Sequential([inner.compile()]).run("go")
    assert run.resume({"q1": Answer(Approve())}).output == "DRAFT" and ran == [1]


def test_an_answer_is_held_to_the_response_schema():
    class Order(BaseModel):
        count: int

    run = Function(lambda _: interrupt("How many?", response_schema=Order).count, name="form").run("go")
    assert run.pending[0].json_schema["required"] == ["count"]
    for wrong in (Answer({"count": "many"}), Approve(), "3"):
        with pytest.raises(UsageError):
            run.resume({"q1": wrong})
    assert run.resume({"q1": Answer({"count": 3})}).output == 3


def test_an_answer_lasts_through_a_retry_and_is_asked_again_after_a_failure():
    run = Function(lambda _: 6 // interrupt("Divisor?"), name="form", retries=1).run("go")
    with pytest.raises(RunFailed, match="ZeroDivisionError"):
        run.resume({"q1": Answer(0)})
    assert run.resume().resume({"q2": Answer(2)}).output == 3


def test_a_rejected_question_fails_its_step_while_others_have_gone_on():
    flow = Pipeline()
    flow.add("form", lambda _: interrupt("Name?"))
    flow.add("other", lambda _: "done")
    run = flow.run("go")
    assert run.workspace["other"].value == "done"
    with pytest.raises(RunFailed, match="rejected: No"):
        run.resume({"q1": Reject("No")})


def test_a_tool_that_swallows_its_interrupt_fails_the_step():
    def ask() -> str:
        try:
            return interrupt("Sure?")
        except Exception as error:
            return f"Error: {error}"

    with pytest.raises(RunFailed, match="nobody was asked"):
        Agent("clerk", model=calling(tool_call("ask")), tools=[ask]).run("go")


def test_a_stored_checkpoint_that_names_code_is_refused(tmp_path):
    call = ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(tmp_path / "made")]))
    with pytest.raises(StoreError):
        StepSaver(base64.b64encode(ormsgpack.packb([call, {}])).decode())
    assert not (tmp_path / "made").exists()


@pytest.mark.slow
def test_a_tool_call_and_its_interrupt_are_answered_over_http(tmp_path):
    def book(nights: int) -> str:
        return f"{nights} in {interrupt('Which city?')}"

    clerk = Agent("clerk", model=calling(tool_call("book", nights=9)), tools=[Tool(book, approve=True)])
    with serving(create_app(clerk, checkpointer=tmp_path / "runs.db")) as client:

        def answer(name, action, value):
            given = {"answers": {name: {"action": action, "value": value}}}
            return client.post(f"/runs/{run_id}/resume", json=given).is_success

        [question] = client.wait(run_id := client.begin(), "paused")["pending"]
        assert (question["tool"], question["json_schema"]["required"]) == ("book", ["nights"])
        assert not answer("q1", "edit", {"nights": "many"}) and answer("q1", "edit", {"nights": 2})
        eventually(lambda: [it["value"] for it in client.wait(run_id, "paused")["pending"]] == ["Which city?"])
        assert answer("q2", "answer", "Oslo")
        assert client.wait(run_id)["output"].endswith("2 in Oslo")


def test_a_tools_task_never_gets_the_result_of_an_earlier_tools_task():
    @task
    def pay(what):
        return what

    def first():
        """Pay."""
        return pay("first").result()

    def second():
        """Pay, and ask."""
        return [pay("second").result(), interrupt("Right?")][0]

    def reply(messages):
        return [tool_call("first"), tool_call("second"), messages[-1].text][len(messages) // 2]

    graph = Agent("a", model=FunctionModel(reply), tools=[first, second]).compile(InMemorySaver())
    thread = {"configurable": {"thread_id": "t"}}
    with pytest.warns(UserWarning, match="the task 'pay' in step 'a' may run again"):
        graph.invoke({"task": "x"}, thread)
    assert graph.invoke(Command(resume="yes"), thread)["output"] == "second"


@pytest.mark.parametrize("where", ["step", "nested", "tool"])
def test_each_interrupt_in_a_task_gets_its_answer_and_no_task_runs_again_unannounced(converse, where, recwarn):
    done = []

    @task
    def pay(what):
        done.append(what)
        return what

    @task
    def confirm(what):
        return pay(what).result() + interrupt(f"{what}?") + interrupt("Sure?")

    def book():
        """Book."""
        return " ".join([confirm("room").result(), confirm("car").result(), interrupt("More?")])

    def build():
        agent = Agent("a", model=calling(tool_call("book")), tools=[book])
        return Sequential([{"step": book, "nested": Sequential([book], name="inner"), "tool": agent}[where]])

    asked, output = converse(build, list("12345"))
    assert (asked, output) == (["room?", "Sure?", "car?", "Sure?", "More?"], "room12 car34 5")
    assert done == ["room", "car"] or "the task 'pay'" in str(recwarn.pop(UserWarning).message)


@pytest.mark.filterwarnings("error")
def test_tasks_that_run_side_by_side_each_get_their_own_answer(converse):
    def both(_):
        return [future.result() for future in [task(lambda what: interrupt(what))(what) for what in "ab"]]

    assert converse(lambda: Sequential([both]), ["1", "2"]) == (["a", "b"], ["1", "2"])


def collects_by_argument(_):
    task(lambda found: found.append("a"))(found := []).result()
    return [*found, interrupt("More?")]


def collects_by_closure(_):
    found = []
    task(lambda: found.append("a"))().result()
    return [*found, interrupt("More?")]


async def collects_by_nonlocal(_):
    found = ""

    @task
    async def find():
        nonlocal found
        found = "a"

    await find()
    return [found, interrupt("More?")]


@pytest.mark.parametrize("collect", [collects_by_argument, collects_by_closure, collects_by_nonlocal])
def test_a_task_that_changes_its_callers_data_runs_again_with_a_warning(collect):
    with pytest.warns(UserWarning, match="may run again"):
        run = Function(collect).run("go")
    assert run.resume({"q1": Answer("b")}).output == ["a", "b"]


def test_a_tasks_result_is_not_stored(tmp_path):
    with pytest.warns(UserWarning, match="may run again"):
        Function(lambda _: task(lambda: "0123456789abcdef")().result() and interrupt("More?")).run(
            "go", checkpointer=tmp_path / "db"
        )
    assert not any(b"0123456789abcdef" in file.read_bytes() for file in tmp_path.glob("db*") if file.is_file())


@pytest.mark.parametrize("inner", ["task", "graph"])
def test_a_tasks_retry_runs_what_is_inside_it_again(converse, inner):
    replies = iter(["", "good"])
    fetch = (task if inner == "task" else entrypoint())(lambda _: next(replies))

    @task(retry_policy=RetryPolicy(initial_interval=0, jitter=False, retry_on=IndexError))
    def first_letter():
        return (fetch(1).result() if inner == "task" else fetch.invoke(1))[0]

    assert converse(lambda: Sequential([lambda _: first_letter().result()]), [])[1] == "g"


def test_a_graph_in_a_compiled_steps_task_goes_on_from_the_node_that_failed():
    done, shares, graph = [], iter([0, 1]), StateGraph(TypedDict("Sum", {"n": float}))
    graph.add_sequence([("pay", done.append), ("share", lambda _: {"n": 1 / next(shares)})]).add_edge(START, "pay")
    work = task(lambda: graph.compile().invoke({"n": 0})["n"])
    compiled = Sequential([lambda _: work().result()]).compile(InMemorySaver())
    with pytest.raises(RunFailed):
        compiled.invoke({"task": "go"}, THREAD)
    assert (compiled.invoke(None, THREAD)["output"], len(done)) == (1, 1)


def test_a_graph_in_a_task_goes_on_from_the_node_that_asked(converse):
    done, graph = [], StateGraph(TypedDict("Form", {"city": str}))
    graph.add_sequence([("first", done.append), ("ask", lambda _: {"city": interrupt("City?")})])
    fill = task(lambda: graph.compile().invoke({"city": ""})["city"])
    graph.add_edge(START, "first")
    assert (converse(lambda: Function(lambda _: fill().result()), ["Oslo"])[1], len(done)) == ("Oslo", 1)


def test_a_task_that_updates_the_state_runs_again_with_a_warning(converse):
    class Notes(WorkflowState):
        notes: Annotated[list[str], operator.add]

    def note(_, context: Context):
        task(lambda: context.update(notes=["a"]))().result()
        return [*context.state["notes"], interrupt("More?")]

    with pytest.warns(UserWarning, match="may run again"):
        assert converse(lambda: Sequential([note], state=Notes), ["b"])[1] == ["a", "b"]


def test_a_tasks_result_is_the_same_after_the_answer():
    def use(_):
        pair, items = task(lambda: (1, 2))().result(), task(lambda: iter("ab"))().result()
        return repr([pair, list(items), interrupt("More?")])

    with pytest.warns(UserWarning, match="may run again"):
        run = Function(use).run("go")
    assert run.resume({"q1": Answer("c")}).output == "[(1, 2), ['a', 'b'], 'c']"


def test_a_fork_does_not_keep_a_tasks_result_that_was_made_from_an_edited_entry():
    def last(_, context: Context):
        return task(lambda: context.workspace["first"].value)().result() + interrupt("More?")

    run = Sequential([Function(str, name="first"), Function(lambda _: "same", name="next"), last]).run("old")
    fork = run.fork({"first": "new"}).resume()
    assert fork.resume({fork.pending[0].id: Answer("!")}).output == "new!"


@contextlib.contextmanager
def only_interrupts_pass():
    try:
        yield
    except GraphInterrupt:
        raise
    except Exception as error:
        raise ValueError("It failed.") from error


@pytest.mark.parametrize("is_in_a_task", [False, True])
def test_code_that_waits_for_a_task_that_asks_gets_a_graph_interrupt(converse, is_in_a_task):
    def wait(_):
        with only_interrupts_pass():
            return task(lambda: interrupt("Right?"))().result()

    step = (lambda it: task(wait)(it).result()) if is_in_a_task else wait
    assert converse(lambda: Sequential([step]), ["yes"]) == (["Right?"], "yes")


def test_code_that_awaits_a_task_that_asks_gets_a_graph_interrupt():
    @task
    async def ask():
        return interrupt("Right?")

    async def wait(_):
        with only_interrupts_pass():
            return await ask()

    run = Sequential([wait]).run("go")
    assert run.resume({run.pending[0].id: Answer("yes")}).output == "yes"


def test_a_step_that_swallows_its_tasks_interrupt_fails():
    def swallow(_):
        with contextlib.suppress(Exception):
            task(lambda: interrupt("Right?"))().result()

    with pytest.raises(RunFailed, match="nobody was asked"):
        Sequential([swallow, str]).run("go")


@dataclasses.dataclass
class Said:
    lines: list[str]


def test_what_a_graph_changes_in_place_is_not_changed_twice_after_a_question(converse):
    @entrypoint()
    async def chat(lines):
        said = await task(lambda: Said([]))()
        await asyncio.sleep(0.01)  # LangGraph hands both to the checkpointer in the background.
        for question in "12":
            lines.append(answer := interrupt(question))
            said.lines.append(answer)
        return lines + said.lines

    assert converse(lambda: Sequential([str.split, chat]), ["a", "b"])[1] == ["go", "a", "b", "a", "b"]


def test_what_a_graphs_node_changed_in_place_and_did_not_return_outlasts_a_question(converse):
    def note(state):
        state["lines"].append("noted")

    def ask(state):
        state["lines"].append(len(state["lines"]))
        return {"city": interrupt("City?")}

    graph = (
        StateGraph(TypedDict("Form", {"lines": list, "city": str})).add_sequence([note, ask]).add_edge(START, "note")
    )
    output = converse(lambda: Sequential([lambda _: {"lines": []}, graph.compile()]), ["Oslo"])[1]
    assert output == {"lines": ["noted", 1], "city": "Oslo"}


def test_a_graph_whose_state_is_a_dict_keeps_no_trace_of_its_question(converse):
    graph = StateGraph(dict).add_node("ask", lambda state: state | {"city": interrupt("City?")}).add_edge(START, "ask")
    assert converse(lambda: Sequential([lambda _: {"n": 1}, graph.compile()]), ["Oslo"])[1] == {"n": 1, "city": "Oslo"}


def test_a_check_cannot_ask():
    with pytest.raises(RunFailed, match=r'interrupt\(\) cannot be called here.*approve="after"'):
        Function(str.upper, check=lambda value: interrupt("Right?")).run("x")


def test_a_task_streams_under_its_own_name_in_a_graph_with_no_checkpointer():
    @task
    def pay():
        return "paid"

    graph = Sequential([lambda _: pay().result()]).compile()
    assert {"pay": "paid"} in list(graph.stream({"task": "go"}, stream_mode="updates"))


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tasks_update_outlasts_a_kill_just_after_its_result_is_stored(is_async):
    class Notes(WorkflowState):
        notes: Annotated[list[str], operator.add]

    class Killed(InMemorySaver):
        """Keeps a copy of what it holds at that moment."""

        def put_writes(self, config, writes, *place):
            super().put_writes(config, writes, *place)
            if any(value == "noted" for _, value in writes):
                for name in ("storage", "writes", "blobs"):
                    getattr(left, name).update(copy.deepcopy(getattr(self, name)))
                stored.set()

    def note(_, context: Context):
        task(lambda: context.update(notes=["a"]) or "noted")().result()
        assert stored.wait(60)

    async def anote(_, context: Context):
        @task
        async def write():
            return context.update(notes=["a"]) or "noted"

        await write()
        assert await asyncio.to_thread(stored.wait, 60)

    def invoke(saver, given):
        graph = Sequential([anote if is_async else note], state=Notes).compile(saver)
        if is_async:
            return asyncio.run(graph.ainvoke(given, THREAD, durability="sync"))
        return graph.invoke(given, THREAD, durability="sync")

    left, stored = InMemorySaver(), threading.Event()
    invoke(Killed(), {"task": "go"})
    assert invoke(left, None)["notes"] == ["a"]


def test_tasks_that_start_in_another_order_after_an_answer_are_warned_of(converse):
    orders = iter(["ab", "ba", "ba"])

    def both(_):
        return [future.result() for future in [task(lambda what: interrupt(what))(what) for what in next(orders)]]

    with pytest.warns(UserWarning, match="another order"):
        converse(lambda: Sequential([both]), ["1", "2"])


@pytest.mark.filterwarnings("error")
def test_tasks_whose_arguments_are_new_each_time_get_no_warning(converse):
    def both(_):
        return [future.result() for future in [task(lambda _, what: interrupt(what))(uuid4(), it) for it in "ab"]]

    assert converse(lambda: Sequential([both]), ["1", "2"])[1] == ["1", "2"]


def test_nothing_that_is_stored_depends_on_a_password_among_a_tasks_arguments():
    @task
    def log_in(user, password):
        return interrupt(user)

    def step(context: Context):
        return log_in("ann", context.deps).result()

    def stored_with(password):
        Function(step).run("go", deps=password, checkpointer=(saver := InMemorySaver()))
        return re.findall(r'"askers":(\{.*?})', repr((saver.storage, saver.writes, saver.blobs)))

    assert stored_with("hunter2") == stored_with("letmein7") != []


def host_of_a_task(saver):
    def book(_):
        return task(lambda: interrupt("City?") + interrupt("Day?"))().result()

    host = StateGraph(TypedDict("Host", {"task": str, "output": str}))
    return host.add_node("flow", Sequential([book]).compile()).add_edge(START, "flow").compile(saver)


@pytest.mark.filterwarnings("error")
def test_a_task_that_an_earlier_release_left_waiting_in_a_host_takes_its_answers():
    """The sample is a dump of the saver after 5bac4d9 invoked this graph with {"task": "go"}."""
    with contextlib.closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        database.executescript(lzma.decompress(Path(__file__).with_name("waiting-task.sql.xz").read_bytes()).decode())
        graph = host_of_a_task(SqliteSaver(database))
        for answer in ("Oslo", " today"):
            state = graph.invoke(Command(resume={it.id: answer for it in graph.get_state(THREAD).interrupts}), THREAD)
    assert state["output"] == "Oslo today"
