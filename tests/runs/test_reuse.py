import sqlite3

import pytest
from langgraph.config import get_config

from tests.support.random_workflows import Notes
from troupeflow import (
    Agent,
    Budget,
    Context,
    Function,
    Map,
    RunFailed,
    Sequential,
    UsageError,
    WorkflowState,
    search_folder,
)
from troupeflow.engine.definitions import definition_of
from troupeflow.testing import FunctionModel


def echo(messages):
    return " < ".join(message.text for message in messages)


def chain(*prompts, **options):
    return Sequential([Agent(f"a{n}", it, model=FunctionModel(echo)) for n, it in enumerate(prompts)], **options)


def test_reuse_pays_for_an_edited_prompt_and_what_follows(checkpointer):
    task = f"task {id(checkpointer)} {checkpointer}"
    first = chain("One.", "Two.", "Three.").run(task, checkpointer=checkpointer, reuse=True)
    edited = chain("One.", "Zwei.", "Three.")
    run = edited.run(task, checkpointer=checkpointer, reuse=True)
    assert (first.parent, first.reruns, run.parent, run.output) == (None, {}, first.id, edited.run(task).output)
    assert run.reruns == {"a1": "its instructions changed", "a2": "its input changed"}
    assert (run.usage.calls, run.saved.calls) == (2, 1)
    assert run.workspace["a0"].fingerprint == first.workspace["a0"].fingerprint != run.workspace["a1"].fingerprint
    again = edited.run(task, checkpointer=checkpointer, reuse=True)
    assert (again.parent, again.reruns, again.saved.calls) == (run.id, {}, 3)


def test_another_task_name_or_conversation_is_not_reused(tmp_path):
    how = {"checkpointer": tmp_path / "runs.db", "reuse": True}
    chain("One.").run("x" * 300, **how)
    assert chain("One.").run("x" * 301, **how).parent is None
    assert chain("One.", name="other").run("x" * 300, **how).parent is None
    assert chain("One.").run([("user", "hi"), ("ai", "hello"), ("user", "x" * 300)], **how).parent is None
    with pytest.raises(UsageError, match="checkpointer"):
        chain("One.").run("t", reuse=True)


def test_reuse_follows_the_initial_state_and_not_the_old_budget(tmp_path):
    def count(context: Context):
        return len(context.state["notes"])

    flow, how = Sequential([chain("One.", "Two."), count], state=Notes), {"checkpointer": tmp_path / "runs.db"}
    assert flow.run("t", budget=Budget(calls=1), **how).status == "paused"
    assert flow.run("t", reuse=True, **how).reruns == {
        "sequential/a1": "it had not finished",
        "count": "it had not run before",
    }
    run = flow.run("t", reuse=True, initial={"notes": ["a"]}, **how)
    assert (run.output, run.reruns) == (1, {"count": "the state's key 'notes' changed"})


def test_reuse_says_that_it_keeps_an_edit_by_hand(tmp_path):
    flow, how = chain("One.", "Two."), {"checkpointer": tmp_path / "runs.db"}
    flow.run("t", **how).fork({"a0": "mine"}).resume()
    with pytest.warns(UserWarning, match="'a0': edited by hand"):
        assert "mine" in flow.run("t", reuse=True, **how).output


def test_the_default_model_and_a_searched_folder_count(tmp_path, monkeypatch):
    (page := tmp_path / "a.md").write_text("Oaks are trees.")
    search = search_folder(tmp_path)
    run = Sequential([Function(lambda query: search.search(query)[0].text, name="find")]).run("oaks")
    assert run.fork().resume().reruns == {}
    page.write_text("Oaks are tall trees.")
    assert run.fork().resume().output == "Oaks are tall trees."
    monkeypatch.setenv("TROUPEFLOW_MODEL", "openai:a")
    before = definition_of(Agent("a"))
    monkeypatch.setenv("TROUPEFLOW_MODEL", "openai:b")
    assert before["model"] != definition_of(Agent("a"))["model"]


def test_a_step_with_no_fingerprint_runs_again_and_says_why():
    rows = sqlite3.connect(":memory:", check_same_thread=False)
    run = Sequential([Function(lambda _: rows.execute("select 1").fetchone()[0], name="ask"), str]).run("t")
    [(path, why)] = run.fork().resume().reruns.items()
    assert (path, run.stale) == ("ask", []) and "no fingerprint" in why and "open connection" in why


def test_a_batch_says_that_its_workflow_has_changed_or_reuses_what_has_not(tmp_path):
    how = {"ids": ["x", "y"], "checkpointer": tmp_path / "runs.db", "progress": False}
    chain("One.", "Two.").batch(["s", "t"], **how)
    with pytest.warns(UserWarning, match="2 of the batch's runs.*'a1': its instructions changed") as caught:
        chain("One.", "Zwei.").batch(["s", "t"], **how)
    with pytest.warns(UserWarning, match="its members changed"):
        chain("One.", "Two.", "Three.").batch(["s", "t"], **how)
    runs = chain("One.", "Zwei.").batch(["s", "t"], reuse=True, **how)
    assert (len(caught), [(run.parent, run.usage.calls) for run in runs]) == (1, [("x", 1), ("y", 1)])
    assert [run.id for run in chain("One.", "Two.").batch(["s", "t"], reuse=True, **how)] == ["x", "y"]


class Rated(WorkflowState):
    rate: int


def rated(context: Context):
    return context.state["rate"]


def configured(task):
    return get_config()["configurable"].get("rate", 2)


def conversation(rate):
    return {"tasks": [[("system", f"{rate}"), ("user", "Go.")]]}


def picture(rate):
    blocks = [{"type": "text", "text": "Go."}, {"type": "image", "url": f"data:image/png;base64,AAA{rate}"}]
    return {"tasks": [[{"role": "user", "content": blocks}]]}


parrot = Agent("a", model=FunctionModel(lambda messages: str([it.content for it in messages])))
OTHER_BATCHES = {
    "`initial`": (Function(rated, state=Rated), {"initial": {"rate": 1}}, {"initial": {"rate": 2}}),
    "`config`": (Function(configured), {"config": {"configurable": {"rate": 1}}}, {}),
    "conversation": (parrot, conversation(1), conversation(2)),
    "attachments": (parrot, picture(1), picture(2)),
}


@pytest.mark.parametrize("what", OTHER_BATCHES)
def test_a_batch_with_the_same_ids_notices_all_else_that_it_is_given(what, tmp_path):
    flow, old, new = OTHER_BATCHES[what]
    how = {"tasks": ["Go."], "ids": ["x"], "checkpointer": tmp_path / "runs.db"}
    (first,), (fresh,) = flow.batch(**how | old), flow.batch(**how | new | {"checkpointer": None})
    assert flow.batch(**how | old, reuse=True)[0].id == "x"
    assert flow.batch(**how | new, reuse=True)[0].output == fresh.output != first.output
    with pytest.warns(UserWarning, match=f"{what} changed"):
        flow.batch(**how | new)


def test_a_batch_with_the_same_ids_says_that_reuse_does_not_compare_deps(tmp_path):
    def scaled(context: Context):
        return context.deps

    how = {"ids": ["x"], "checkpointer": tmp_path / "runs.db", "reuse": True}
    Function(scaled).batch(["s"], deps=1, **how)
    with pytest.warns(UserWarning, match="without comparing `deps`"):
        Function(scaled).batch(["s"], deps=2, **how)


def test_a_run_that_was_resumed_after_an_edit_lends_no_old_choice(tmp_path):
    def service(item, context: Context):
        if context.deps and item == "b":
            raise ConnectionError("down")
        return item.upper()

    store = tmp_path / "runs.db"
    old, new = Map(service, over=lambda _: ["a", "b"]), Map(service, over=lambda _: ["a", "b", "c"])
    with pytest.raises(RunFailed):
        old.run("x", checkpointer=store, run_id="r", deps=True)
    assert new.load("r", checkpointer=store).resume().output == ["A", "B"]
    assert new.run("x", checkpointer=store, reuse=True).output == ["A", "B", "C"]
