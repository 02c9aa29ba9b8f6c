"""A run as a notebook shows it with no kernel."""

import subprocess
import sys

import pytest

from tests.support.serving import ROOT
from tests.views.flows import function, statuses
from troupeflow import Map, Sequential, research


def html(run):
    return run._repr_mimebundle_()["text/html"]


def test_a_map_opens_to_its_items_and_never_leaves_out_one_that_failed():
    each = Map(function("invert", lambda n: 1 / (n - 310)), on_failure="skip", name="each")
    run = Sequential([each]).run(list(range(320)))
    assert all(words in html(run) for words in ("each: 320 items", "ZeroDivisionError", "and 20 more"))
    assert run.timeline().count('class="tf-row"') == 51 and "270 items" in run.timeline()


def test_a_report_shows_numbers_and_no_source_ids():
    run = research(ROOT / "examples/docs/en").run("What does Larkspur cost?")
    assert "[1]" in html(run) and not any(source.id in html(run) for source in run.sources)


@pytest.mark.slow
def test_a_crashed_run_is_shown_as_paused(tmp_path):
    script = "import os, troupeflow as t; t.Sequential([t.Function(lambda _: 1, name='a'), "
    script += "t.Function(lambda _: (__import__('time').sleep(1), os._exit(1)), name='b')])"
    subprocess.run([sys.executable, "-c", script + ".run('x', checkpointer='runs.db', run_id='r')"], cwd=tmp_path)
    run = Sequential([function("a"), function("b")]).load("r", checkpointer=tmp_path / "runs.db")
    assert "‖ paused" in html(run) and "running" not in html(run) + run.timeline()
    assert statuses(run) == {"a": "done", "b": "paused"}
