"""Each view counts a token once, however often a step was tried."""

import re

import pytest
from langchain_core.messages import AIMessage
from typer.testing import CliRunner

from tests.views.flows import cards, step
from tests.views.test_progress import shown
from troupeflow import Agent, PlanExec, RunFailed, Sequential
from troupeflow.cli.app import app
from troupeflow.testing import ScriptedModel
from troupeflow.views.history import History
from troupeflow.views.timeline import timeline


def reply(text, tokens):
    return AIMessage(text, usage_metadata={"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens})


def tokens(text):
    return [int(number) for number in re.findall(r"(\d+) tokens", text)]


def second_time_lucky():
    model = ScriptedModel([reply("no", 300), reply("yes", 20)])
    return Agent("works", model=model, check=lambda text: text == "yes", retries=0)


def replanned(worker, **options):
    return PlanExec(planner=lambda _: {"steps": [step("b")]}, agents=[worker]).run("go", **options)


def test_a_replanned_step_shows_its_own_tokens_beside_those_of_the_one_it_replaced():
    run = replanned(second_time_lucky())
    assert [tokens(text)[0] for path, _, text in cards(run.draw()) if path == "b"] == [300, 20]
    for view in run.draw("mermaid"), run.draw("dot"), shown(run.events[:-1]):
        assert sorted(tokens(view)) == [20, 300]
    assert History(run.events[:-1]).usage.tokens == run.usage.tokens == 320
    # These have one place for both tries.
    assert set(tokens(run.timeline())) == {320} and run.to_networkx().nodes["b"]["tokens"] == 320


def test_the_timeline_gives_the_time_of_all_the_tries_in_a_row():
    events = replanned(second_time_lucky()).events
    second_by_second = [event.model_copy(update={"time": float(event.seq)}) for event in events]
    start, end, again, done = (event.seq for event in events if event.step == "b")
    assert f"{end - start + done - again:.1f} s · 320 tokens" in timeline(second_by_second)


@pytest.mark.slow
def test_the_rows_of_show_add_up_to_the_run(tmp_path):
    run = replanned(second_time_lucky(), checkpointer=(store := str(tmp_path / "runs.db")))
    assert tokens(CliRunner().invoke(app, ["show", run.id, "--checkpointer", store]).stdout) == [320, 300, 20]


def test_a_step_inside_a_replanned_pattern_shows_its_own_tokens():
    run = replanned(Sequential([second_time_lucky()], name="works"))
    assert sorted(tokens(run.draw("mermaid"))) == [20, 20, 300]


def test_a_step_that_failed_and_was_resumed_has_one_box_with_all_its_tokens():
    with pytest.raises(RunFailed) as failure:
        Sequential([second_time_lucky()]).run("go")
    run = failure.value.run.resume()
    assert tokens(run.draw("mermaid")) == [320] and History(run.events[:-1]).usage.tokens == 320


def test_a_box_has_room_for_all_its_figures():
    model = ScriptedModel([reply("no", 123_456_789)] * 2)
    with pytest.raises(RunFailed) as failure:
        Agent("a", model=model, check=lambda text: False, retries=1).run("go")
    assert "try 2</text>" in failure.value.run.draw()
