import _thread
import asyncio
import json
import os
import subprocess
import sys

import pytest

from tests.support.steps import noted, steps_with
from troupeflow import Sequential


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="the drivers are forked")
def test_twenty_kills_at_random_moments_change_nothing_and_repeat_nothing_recorded(checkpointer, request):
    command = [sys.executable, "-m", "tests.support.crashing", checkpointer, "20", "7"]
    ended = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    report = json.loads(ended.stdout)
    assert report["kills"] == 20
    assert {"0 planner @replan", "0 undo hotel", "0 undo card"} <= set(report["killed_in"])


@pytest.mark.parametrize("how", ["signal", "raised"])
def test_ctrl_c_leaves_a_run_that_resumes(how, checkpointer):
    calls, pressed = [], []

    async def slow(value):
        if not pressed:
            pressed.append(True)
            if how == "raised":
                raise KeyboardInterrupt
            _thread.interrupt_main()
            await asyncio.sleep(60)
        return value

    flow = Sequential([noted("a", calls), Sequential([slow]), noted("b", calls)])
    with pytest.raises(KeyboardInterrupt):
        flow.run("go", checkpointer=checkpointer, run_id="r")
    assert (flow.last_run.status, flow.last_run.events[-1].reason) == ("paused", "interrupted")
    run = flow.load("r", checkpointer=checkpointer).resume()
    assert (run.output, calls, steps_with(run, "step_compensated")) == ("b(a(go))", ["a", "b"], [])
