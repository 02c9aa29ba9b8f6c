from xml.etree import ElementTree

import pytest

from tests.views.flows import cards, debate, repaired
from troupeflow.state.events import Event
from troupeflow.views.history import History
from troupeflow.views.timeline import timeline


def events(*rows):
    return [
        Event(type=type, run_id="r", seq=seq, time=time, step=step, kind="agent")
        for seq, (time, type, step) in enumerate(rows, 1)
    ]


def bars(svg, path):
    shapes = ElementTree.fromstring(svg).iterfind(f".//*[@data-step='{path}']/{{*}}rect")
    return [(float(bar.get("x")), float(bar.get("width"))) for bar in shapes if "tf-bar" in bar.get("class")]


@pytest.mark.parametrize("stop", [[(1, "run_paused", None)], []], ids=["paused", "crashed"])
def test_bars_are_to_scale_and_leave_out_the_time_between_two_starts(stop):
    first = [(0, "run_started", None), (0, "step_started", "a"), (1, "step_completed", "a")]
    second = [(900, "run_started", None), (900, "step_started", "b"), (903, "step_completed", "b")]
    svg = timeline(events(*first, *stop, *second))
    [(a_start, a_width)], [(b_start, b_width)] = bars(svg, "a"), bars(svg, "b")
    assert (b_start, b_width) == pytest.approx((a_start + a_width, 3 * a_width), abs=0.5)


@pytest.mark.parametrize(
    ("before", "after", "seconds"),
    [
        (["run_paused"], [], 4),
        ([], [], 3),
        (["tool_called", "question_asked", "run_paused"], ["tool_returned"], 3),
        (["question_asked", "run_paused"], [], 1),
    ],
    ids=["budget", "crash", "approved tool", "approved result"],
)
def test_a_step_that_goes_on_after_a_resume_counts_that_time(before, after, seconds):
    rows = [(0, "run_started"), (1, "step_started"), *((2, it) for it in before), (900, "run_started")]
    rows += [*((901, it) for it in after), (903, "step_completed")]
    history = History(events(*((time, it, None if it.startswith("run_") else "a") for time, it in rows)))
    assert history.seconds(history.steps["a"].last) == seconds


def test_a_step_that_ran_twice_has_two_bars():
    assert len(bars(repaired().run("go").timeline(), "b")) == 2


def test_steps_stand_under_their_workflow_and_the_text_shows_itself():
    picture = debate().run("go").timeline()
    paths = [path for path, _, _ in cards(picture)]
    assert paths[:2] + sorted(paths[2:4]) == ["facts", "analysis", "analysis/bear", "analysis/bull"]
    assert picture._repr_mimebundle_()["image/svg+xml"] == picture


def test_a_run_that_has_not_started_says_so():
    assert "No step has run yet" in debate().start("go").timeline()
