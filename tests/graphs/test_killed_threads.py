import json
import os
import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="the drivers are forked")
def test_twenty_kills_of_a_compiled_graph_change_nothing_and_repeat_nothing_recorded(checkpointer, request):
    command = [sys.executable, "-m", "tests.support.crashing", checkpointer, "20", "7", "compiled"]
    ended = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert json.loads(ended.stdout)["kills"] == 20
