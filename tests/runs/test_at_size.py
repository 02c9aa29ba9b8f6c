"""Large batches, values past the limits, and what an agent's requests cost in tokens."""

import contextlib

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.steps import noted
from troupeflow import Agent, Budget, Function, RunFailed, RunNotFound, Sequential, UsageError
from troupeflow.state.values import tags
from troupeflow.testing import ScriptedModel, tool_call


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize("options", [{}, {"budget": Budget(calls=1)}, {"reuse": True}])
def test_a_batch_begins_before_its_later_runs_are_stored(options):
    saver = InMemorySaver()
    flow = Sequential([lambda task: [task, len(saver.storage)]])
    runs = flow.batch(["a", "b", "c"], checkpointer=saver, max_parallel=1, **options)
    assert [run.output for run in runs] == [["a", 1], ["b", 2], ["c", 3]]


async def test_a_batch_with_ids_stores_its_later_runs_while_the_first_goes():
    async def work(task):
        misses = 0
        while True:
            with contextlib.suppress(RunNotFound):
                await (await flow.aload(ids[-1], checkpointer=saver)).acancel()
                return misses
            misses += 1

    flow, saver, ids = Function(work), InMemorySaver(), [str(n) for n in range(40)]
    runs = await flow.abatch(ids, ids=ids, checkpointer=saver, max_parallel=1)
    assert runs[0].output > 0
    assert [run.status for run in runs] == ["done"] * 39 + ["cancelled"]


def test_a_batch_whose_last_id_is_another_tasks_runs_and_stores_nothing(checkpointer):
    flow, ids = noted("a", calls := []), [str(n) for n in range(1200)]
    flow.start("another", run_id=ids[-1], checkpointer=checkpointer)
    with pytest.raises(UsageError, match="'1199' is used by another task"):
        flow.batch(ids, ids=ids, checkpointer=checkpointer)
    with pytest.raises(RunNotFound):
        flow.load(ids[0], checkpointer=checkpointer)
    assert not calls


def test_the_deepest_value_is_stored_and_a_deeper_one_is_refused(tmp_path):
    flow, store = Sequential([lambda task: nested(int(task))]), tmp_path / "runs.db"
    assert flow.load(flow.run("200", checkpointer=store).id, checkpointer=store).output == nested(200)
    assert flow.compile(store).invoke({"task": "200"}, {"configurable": {"thread_id": "1"}})["output"] == nested(200)
    with pytest.raises(UsageError, match="nested over 200 levels"):
        flow.run(nested(201))
    with pytest.raises(RunFailed, match="nested over 200 levels"):
        flow.run("201")


def test_a_value_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(tags, "LARGEST", 1000)
    flow = Sequential([lambda task: {"pages": [task, task]}])
    assert flow.run("x" * 400).status == "done"
    with pytest.raises(RunFailed, match="over 1,000 characters, so keep it in a file"):
        flow.run("x" * 600)
    with pytest.raises(UsageError, match="over 1,000 characters"):
        flow.run("x" * 1001)


def test_a_tools_result_that_is_too_large_is_refused(monkeypatch):
    def read():
        """Read."""
        return "x" * 1001

    monkeypatch.setattr(tags, "LARGEST", 1000)
    with pytest.raises(RunFailed, match="a tool's result cannot be stored: it has over 1,000 characters"):
        Agent("a", model=ScriptedModel([tool_call("read")]), tools=[read]).run("Read.")


def test_an_agents_requests_keep_their_prefix_and_say_nothing_twice():
    def look_up(topic: str) -> str:
        """Look a topic up."""
        return f"Notes on {topic}."

    model = ScriptedModel([tool_call("look_up", topic="price"), tool_call("look_up", topic="size"), "Done."])
    agent = Agent("writer", "Write with care.", model=model, tools=[look_up])
    Sequential([lambda task: "An early draft.", agent]).run("Compare two products.")

    requests = [[(it.type, it.content, getattr(it, "tool_calls", None)) for it in sent] for sent in model.requests]
    assert [len(request) for request in requests] == [2, 4, 6]
    assert all(requests[-1][: len(request)] == request for request in requests)
    whole = "\n".join(message.text for message in model.requests[-1])
    for said in ("Write with care.", "Compare two products.", "An early draft.", "Notes on price.", "Notes on size."):
        assert whole.count(said) == 1


def test_a_task_that_is_also_the_input_is_sent_once_behind_the_same_instructions():
    model = ScriptedModel(["One.", "Two."])
    flow = Sequential([Agent("writer", "Write with care.", model=model)])
    flow.run("First task."), flow.run("Second task.")
    sent = [[message.text for message in request] for request in model.requests]
    assert sent == [["Write with care.", "First task."], ["Write with care.", "Second task."]]


def test_a_long_value_is_read_back_whole(checkpointer):
    flow, text = Sequential([lambda task: task * 200_000]), '飞书 "a"\n'
    run = flow.run(text, checkpointer=checkpointer)
    assert flow.load(run.id, checkpointer=checkpointer).output == text * 200_000
