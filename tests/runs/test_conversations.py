import asyncio
import copy
import gc
import operator
import re
import sqlite3
import uuid
import weakref
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from typer.testing import CliRunner

from tests.support.steps import prompt_of, says
from troupeflow import (
    Agent,
    Context,
    Edit,
    Function,
    Handoff,
    Loop,
    Map,
    Reflexion,
    RunBusy,
    RunFailed,
    Sequential,
    Source,
    StoreError,
    UsageError,
    WorkflowState,
)
from troupeflow.cli.app import app
from troupeflow.runs import conversations, turn_cache
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


def search(query: str) -> list[Source]:
    """Search."""
    return [Source(location="oaks.md", text="Oaks live 900 years.")]


def librarian(messages):
    if len(messages) == 1:
        return tool_call("search", query="oaks")
    return f"900 years [{re.search(r'S[0-9a-f]{6,}', prompt_of(messages))[0]}]."


def test_a_follow_up_after_a_restart_has_the_tool_results_and_can_cite_them(checkpointer):
    how, model = {"thread": uuid.uuid4().hex, "checkpointer": checkpointer}, FunctionModel(librarian)
    flow = Agent("a", model=model, tools=[search])
    flow.run("How old?", **how)
    conversations._known.clear()
    second = flow.run("Again?", **how)
    assert [message.type for message in model.requests[-1]] == ["human", "ai", "tool", "ai", "human"]
    report = flow.load(second.id, checkpointer=checkpointer).report()
    assert (second.usage.calls, second.thread, "[1]" in report, "oaks.md" in report) == (1, how["thread"], True, True)


@pytest.mark.slow
def test_an_earlier_turn_is_read_once_though_its_store_was_closed(tmp_path, monkeypatch):
    flow, read, turn_of = Agent("a", model=FunctionModel(lambda _: "Yes.")), [], conversations.turn_of
    monkeypatch.setattr(conversations, "turn_of", lambda journal: read.append(journal.head.task) or turn_of(journal))
    for task in "abcd":
        asyncio.run(flow.arun(task, thread="t", checkpointer=tmp_path / "runs.db"))
        gc.collect()
    assert read == list("abc")


def test_copies_of_a_store_do_not_share_a_turn_that_each_finished():
    flow = Agent("a", model=FunctionModel(lambda messages: "/".join(it.text for it in messages[:-1])))
    asks = Function(str, approve="after")
    paused = asks.run("1", thread="t", checkpointer=(original := InMemorySaver()))
    for answer in "xy":
        saver = InMemorySaver()
        vars(saver).update({name: copy.deepcopy(getattr(original, name)) for name in ("storage", "writes", "blobs")})
        asks.load(paused.id, checkpointer=saver).resume({"q1": Edit(answer)})
        assert flow.run("2", thread="t", checkpointer=saver).output == f"1/{answer}"


def test_large_turns_of_closed_stores_do_not_pile_up_in_memory(monkeypatch):
    turns, turn_of = [], conversations.turn_of
    monkeypatch.setattr(turn_cache, "_MOST_CHARACTERS", 25_000)
    monkeypatch.setattr(conversations, "turn_of", lambda it: turns.append(weakref.ref(turn := turn_of(it))) or turn)
    for _ in range(4):
        Function(len).run("x" * 10_000, checkpointer=InMemorySaver()).follow_up("2")
    gc.collect()
    assert [turn() is not None for turn in turns[:2]] == [False, False]


def test_an_agent_without_the_tool_gets_its_results_as_text():
    writer = FunctionModel(lambda _: "Old.")
    flow = Sequential([Agent("a", model=FunctionModel(librarian), tools=[search]), Agent("b", model=writer)])
    flow.run("How old?").follow_up("Sure?").follow_up("Really?")
    assert [message.type for message in writer.requests[-1]] == ["human", "ai", "human", "ai", "human"]
    assert "Oaks live 900 years." in writer.requests[-1][0].text


def test_two_turns_at_once_are_refused_and_a_failed_one_is_left_out(tmp_path):
    model = ScriptedModel(["one", RuntimeError("down"), "three"])
    flow, how = Agent("a", model=model, retries=0), {"thread": "t", "checkpointer": tmp_path / "runs.db"}
    first = flow.start("1", **how)
    with pytest.raises(RunBusy, match=first.id):
        flow.run("too soon", **how)
    first.resume()
    with pytest.raises(RunFailed):
        flow.run("2", **how)
    flow.run("3", **how)
    assert prompt_of(model.requests[-1]) == "1\none\n3"
    with pytest.raises(UsageError, match="checkpointer"):
        flow.run("t", thread="t")


@pytest.mark.parametrize("stored", [True, False])
async def test_of_several_turns_at_once_one_runs(stored, tmp_path):
    async def slow(text):
        await asyncio.sleep(0.2)
        return text

    first = await Function(slow).arun("1", checkpointer=tmp_path / "runs.db" if stored else None)
    ends = await asyncio.gather(*(first.afollow_up(text) for text in "234"), return_exceptions=True)
    assert sorted(type(end).__name__ for end in ends) == ["Run", "RunBusy", "RunBusy"]


def test_storage_grows_linearly(tmp_path):
    flow, path, sizes = Agent("a", model=FunctionModel(lambda _: uuid.uuid4().hex * 20)), tmp_path / "runs.db", []
    for turn in range(1, 41):
        flow.run(f"turn {turn}", thread="t", checkpointer=path)
        sizes += [sum(map(len, sqlite3.connect(path).iterdump()))] if turn in (20, 40) else []
    assert sizes[1] < 2.1 * sizes[0] and len(flow.model.requests[-1]) == 79


def test_a_long_one_is_clipped_to_the_window():
    model = FunctionModel(lambda _: "word " * 200, profile={"max_input_tokens": 1500})
    run = Agent("a", model=model).run("first")
    for turn in range(20):
        run = run.follow_up(f"turn {turn}")
    assert len(prompt_of(model.requests[-1])) < 1500 * 4 and model.requests[-1][-1].text == "turn 19"


def test_the_typed_state_goes_on_and_a_fork_keeps_the_turns_without_joining_them(tmp_path):
    class Log(WorkflowState):
        asked: Annotated[list[str], operator.add]

    def note(text, context: Context):
        context.update(asked=[text])

    flow = Sequential([note, Agent("a", model=(model := says("ok")))], state=Log)
    how = {"thread": "t", "checkpointer": tmp_path / "runs.db"}
    flow.run("1", **how)
    flow.run("2", **how).fork({"a": "aside"}).resume().fork(rerun="a").resume()
    assert len(model.requests[-1]) == 3
    assert flow.run("3", **how).state["asked"] == ["1", "2", "3"] and "aside" not in prompt_of(model.requests[-1])


def test_a_compiled_graph_keeps_a_task_in_its_messages():
    graph = Agent("a", model=(model := says("ok"))).compile(InMemorySaver())
    for task in "12":
        state = graph.invoke({"task": task}, {"configurable": {"thread_id": "t"}})
    assert ([it.text for it in state["messages"]], prompt_of(model.requests[-1])) == (
        ["1", "ok", "2", "ok"],
        "1\nok\n2",
    )


def heard(messages):
    return "/".join(message.text for message in messages if message.type == "human")


def test_initial_on_a_later_turn_goes_through_the_reducer_as_in_a_graph():
    class Noted(WorkflowState):
        notes: Annotated[list[str], operator.add]

    flow, saver = Function(lambda task: [task], writes="notes", state=Noted), InMemorySaver()
    graph = flow.compile(InMemorySaver())
    for task, notes in {"a": [], "b": [], "c": ["more"]}.items():
        ours = flow.run(task, thread="t", checkpointer=saver, initial={"notes": notes}).state["notes"]
        assert ours == graph.invoke({"task": task, "notes": notes}, {"configurable": {"thread_id": "t"}})["notes"]
    assert ours == ["a", "b", "more", "c"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_step_that_may_not_see_the_task_remembers_only_its_own_part(nested):
    model, sees = FunctionModel(lambda _: "Noted."), {"sees": ["input", "conversation"]}
    agent = Sequential([Agent("a", model=model)], **sees) if nested else Agent("a", model=model, **sees)
    flow = Sequential([lambda task: task.replace("ann@x", "[removed]"), agent, lambda reply: f"To ann@x: {reply}"])
    flow.run("I am ann@x").follow_up("Hello")
    assert [message.text for message in model.requests[-1]][:2] == ["I am [removed]", "Noted."]
    assert "ann@x" not in prompt_of(model.requests[-1])
    with pytest.warns(UserWarning, match="earlier messages as they are"):
        flow.run([("user", "I am ann@x"), ("ai", "Hi."), ("user", "Hello")])


OWN_PART = {"sees": ["input", "conversation"]}


def is_even(reply):
    return int(reply[-1]) % 2 == 0


@pytest.mark.parametrize(
    ("around", "remembered"),
    [
        (lambda agent: Loop(agent, until=is_even, max_rounds=2), ["I am Ann", "r2"]),
        (lambda agent: Reflexion(agent, judge=is_even), ["I am Ann", "r2"]),
        (lambda agent: Sequential([agent], check=is_even, retries=1), ["I am Ann", "r2"]),
        (
            lambda agent: Loop(Sequential([agent, str.upper]), until=is_even, max_rounds=2),
            ["I am Ann", "r1", "R1", "r2"],
        ),
        (lambda agent: Map(agent, over=str.split), []),
    ],
)
def test_a_step_that_ran_several_times_remembers_what_it_was_asked(around, remembered):
    model = FunctionModel(lambda _: f"r{len(model.requests)}")
    first = around(Agent("a", model=model, **OWN_PART)).run("I am Ann")
    calls = len(model.requests)
    first.follow_up("Who am I?")
    assert [message.text for message in model.requests[calls][:-1]] == remembered


def test_a_fork_that_ran_a_first_round_again_remembers_the_rounds_in_order():
    model = FunctionModel(lambda messages: "r2" if "r1" in messages[-1].text else "r1")
    run = Loop(Agent("a", model=model, **OWN_PART), until=is_even, max_rounds=2).run("I am Ann")
    run.fork(rerun="a").resume().follow_up("Who am I?")
    assert [message.text for message in model.requests[-1][:-1]] == ["I am Ann", "r2"]


def test_an_agent_that_got_a_request_back_remembers_its_answer():
    model = ScriptedModel([tool_call("transfer_to_b"), "Hello.", "Ann."])
    other = Agent("b", model=ScriptedModel([tool_call("transfer_to_a")]))
    Handoff([Agent("a", model=model, **OWN_PART), other]).run("I am Ann").follow_up("Who am I?")
    assert [it.text for it in model.requests[-1][:-1] if it.text and it.type != "tool"] == ["I am Ann", "Hello."]


def test_a_member_graph_that_may_not_see_the_task_remembers_its_own_part():
    flow = Sequential([str.upper, Sequential([create_agent(FunctionModel(heard))], **OWN_PART)])
    assert flow.run("I am Ann").follow_up("Who am I?").output == "I AM ANN/WHO AM I?"


def test_a_member_graph_gets_the_earlier_turns():
    flow = Sequential([create_agent(FunctionModel(heard))])
    assert flow.run("I am Ann").follow_up("Who am I?").output == "I am Ann/Who am I?"


@pytest.mark.parametrize("stored", [False, True])
def test_going_on_from_an_older_turn_warns(stored):
    first = Agent("a", model=FunctionModel(heard)).run("1", checkpointer=InMemorySaver() if stored else None)
    first.follow_up("2")
    with pytest.warns(UserWarning, match="not the last turn"):
        assert first.follow_up("3").output == "1/3"


def delete(run_id, checkpointer):
    assert CliRunner().invoke(app, ["delete", run_id, "--checkpointer", str(checkpointer)]).exit_code == 0


def test_a_deleted_turn_is_not_sent_by_a_process_that_has_read_it(checkpointer, caplog):
    flow, how = Agent("a", model=FunctionModel(heard)), {"thread": "t", "checkpointer": checkpointer}
    flow.run("secret", run_id="first", **how)
    second = flow.run("2", **how)
    delete("first", checkpointer)
    assert flow.run("3", run_id="first", **how).output == "2/3"
    assert second.fork(rerun="a").resume().output == "2" and "'first' was deleted" in caplog.text


def test_a_deleted_turn_before_a_cancelled_one_is_not_forgotten_in_silence(tmp_path, caplog):
    flow, how = Function(str.upper), {"thread": "t", "checkpointer": tmp_path / "runs.db"}
    flow.run("1", run_id="first", **how)
    flow.start("2", **how).cancel()
    delete("first", how["checkpointer"])
    flow.run("3", **how)
    assert "'first' was deleted" in caplog.text


def test_a_turn_that_was_cut_off_is_not_left_out_in_silence():
    class Failing(InMemorySaver):
        def put_writes(self, config, writes, *rest):
            if "LOST" in str(writes):
                raise OSError("gone")
            super().put_writes(config, writes, *rest)

    flow, how = Function(str.upper), {"thread": "t", "checkpointer": Failing()}
    with pytest.raises(StoreError):
        flow.run("lost", run_id="cut", **how)
    with pytest.warns(UserWarning, match="leaves out its last turn, run 'cut'"):
        flow.run("next", **how)


def test_the_typed_state_outlasts_the_turns_of_other_workflows():
    class Cart(WorkflowState):
        cart: Annotated[list[str], operator.add]

    class Last(WorkflowState):
        last: str

    shop, note = Function(str.split, writes="cart", state=Cart), Function(str.upper, writes="last", state=Last)
    how = {"thread": "t", "checkpointer": InMemorySaver()}
    for flow, task in [(shop, "apple"), (shop, "pear"), (note, "hours"), (Function(len), "thanks")]:
        flow.run(task, **how)
    assert shop.run("fig", **how).state == {"cart": ["apple", "pear", "fig"]}
    assert Function(len, state=Last).run("bye", **how).state == {"last": "HOURS"}
    assert shop.run("plum", **how).state == {"cart": ["apple", "pear", "fig", "plum"]}


@pytest.mark.filterwarnings("error::UserWarning")
def test_messages_that_repeat_the_last_turn_warn_and_examples_do_not():
    flow, how = Agent("a", model=says("ok")), {"thread": "t", "checkpointer": InMemorySaver()}
    for task in "112":
        flow.run([("user", "example"), ("ai", "ok"), ("user", task)], **how)
    with pytest.warns(UserWarning, match="Pass only the new message"):
        flow.run([("user", "2"), ("ai", "ok"), ("user", "3")], **how)


def test_batch_and_load_say_that_they_take_no_thread():
    with pytest.raises(UsageError, match=r"batch\(\) has no keyword 'thread'.*call run"):
        Function(len).batch(["a"], thread="t")
    with pytest.raises(UsageError, match=r"load\(\) has no keyword 'thread'"):
        Function(len).load("a", checkpointer=InMemorySaver(), thread="t")


def test_langgraphs_thread_id_is_not_taken_for_a_thread_in_silence():
    with pytest.warns(UserWarning, match="pass thread="):
        Function(len).run("a", checkpointer=InMemorySaver(), config={"configurable": {"thread_id": "t"}})


def test_a_message_with_a_malformed_call_gets_a_clear_error():
    called = {"role": "assistant", "content": "x", "tool_calls": [{"id": "1", "name": "f", "arguments": {}}]}
    with pytest.raises(UsageError, match="a message of the task cannot be read"):
        Agent("a", model=says("ok")).run([called, {"role": "user", "content": "x"}])
