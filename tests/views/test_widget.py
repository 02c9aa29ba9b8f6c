"""The widget's Python side: actions come in as the page sends them, and panels go out."""

import json
import threading
import time

import pytest
from pydantic import BaseModel

from tests.views.flows import broken, debate, function
from troupeflow import Agent, Sequential
from troupeflow.testing import FunctionModel
from troupeflow.views.panels import run_panel
from troupeflow.views.step_panel import Selection, step_panel


class Price(BaseModel):
    dollars: int


def act(widget, type, **fields):
    widget._handle_custom_msg(json.dumps({"type": type, **fields}), [])


def until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def until_status(widget, status):
    until(lambda: (widget._panel["id"], widget._panel["status"]) == (widget.run.id, status))


def test_step_runs_one_step_and_run_the_rest():
    widget = debate().start("go").widget()
    assert widget._panel["next"] == ["facts"]
    act(widget, "step")
    until_status(widget, "paused")
    assert list(widget.run.workspace) == ["facts"]
    act(widget, "resume")
    until_status(widget, "done")
    assert widget._panel["output"] == widget.run.output


@pytest.mark.parametrize(("action", "status", "entries"), [("pause", "paused", ["slow"]), ("cancel", "cancelled", [])])
def test_a_running_step_shows_its_prompt_and_can_be_stopped(action, status, entries):
    release = threading.Event()
    slow = Agent("slow", "Take your time.", model=FunctionModel(lambda messages: release.wait(30)))
    widget = Sequential([slow, function("after")]).start("go").widget()
    act(widget, "select", step="slow")
    act(widget, "resume")
    until(lambda: widget._step and widget._step["turns"])
    assert (widget._step["status"], widget._step["turns"][0]["text"]) == ("running", "Take your time.")
    act(widget, action)
    if action == "pause":
        release.set()
    until_status(widget, status)
    release.set()
    assert list(widget.run.workspace) == entries


def test_an_edited_model_keeps_its_class_and_a_bad_edit_says_why():
    flow = Sequential([function("quote", lambda task: Price(dollars=8)), function("double", lambda it: it.dollars * 2)])
    run = flow.run("go")
    widget = run.widget()
    act(widget, "fork", edits={"quote": {"dollars": "many"}})
    assert "not a Price (dollars:" in widget._problem
    act(widget, "fork", edits={"quote": {"dollars": 5}})
    until(lambda: widget.run is not run)
    act(widget, "resume")
    until_status(widget, "done")
    assert (run.output, widget.run.output, widget._problem) == (16, 10, "")
    assert ">10</ins>" in widget._panel["fork"]["diff"]
    act(widget, "open", run=run.id)
    until(lambda: widget._panel["output"] == "16")


def test_a_refused_answer_is_shown_and_the_question_stays_open():
    widget = Sequential([function("ask", approve="after")]).run("go").widget()
    (question,) = widget._panel["questions"]
    act(widget, "resume", answers={"unknown": {"action": "approve"}})
    until(lambda: question["id"] in widget._problem)
    act(widget, "resume", answers={question["id"]: {"action": "edit", "value": "mine"}})
    until_status(widget, "done")
    assert widget.run.output == "mine"


def test_a_failure_and_its_retries_are_in_the_panels():
    widget = Sequential([function("f", broken, retries=1)]).start("go").widget()
    act(widget, "resume")
    until_status(widget, "failed")
    step = step_panel(widget.run, Selection(step="f"))
    assert "no data" in widget._panel["error"] and "no data" in step["error"]
    assert len(step["setbacks"]) == 1
    assert widget._problem == ""


def test_panels_are_json_for_any_path():
    run = debate().run("go")
    panels = [run_panel(run), *(step_panel(run, Selection(step=path)) for path in [*run.workspace, "nowhere"])]
    assert json.loads(json.dumps(panels)) == panels
    assert panels[-1]["status"] == "pending"


def test_a_saved_notebook_gets_a_still_picture():
    data, _ = debate().run("go").widget()._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in data
    assert "<img" in data["text/html"]
