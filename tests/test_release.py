"""What a release promises: its names, and that it works once installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import troupeflow
from troupeflow import serving, testing

ROOT = Path(__file__).parents[1]
# A name may be added here, and never taken away.
EXPORTS = {
    troupeflow: """
        Agent Competitive Function Handoff Loop Map Pipeline PlanExec ReWOO Reflexion RolePlay Router Sequential
        Workflow
        Answer Approve Budget Context Edit Entry Event Plan PlanStep Question Reject Run Setback Source Tool Usage Vote
        WorkflowState Workspace
        ModelError OutputError PlanError RunBusy RunFailed RunNotFound StepError StoreError TroupeflowError UsageError
        evaluate read_page research rule_planner search_folder search_web search_with set_price
    """,
    testing: "FunctionModel ScriptedModel tool_call",
    serving: "create_app",
}
PYTHONS = [sys.executable, *filter(None, os.environ.get("TROUPEFLOW_TEST_PYTHONS", "").split(os.pathsep))]


@pytest.mark.parametrize("module", EXPORTS, ids=lambda module: module.__name__)
def test_the_exported_names(module):
    assert sorted(module.__all__) == sorted(EXPORTS[module].split())
    assert all(callable(getattr(module, name)) or name == "read_page" for name in module.__all__)


def output_of(*command, folder, code=0):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert ended.returncode == code, ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("python", PYTHONS, ids=lambda python: Path(python).name)
def test_the_main_job_runs_from_a_wheel_and_from_a_git_url(python, tmp_path):
    shutil.copytree(ROOT / "examples/docs", tmp_path / "docs")
    pip, command = tmp_path / "env/bin/pip", tmp_path / "env/bin/troupeflow"
    output_of(python, "-m", "venv", "env", folder=tmp_path)
    output_of(pip, "wheel", "--no-deps", ROOT, folder=tmp_path)
    for source in next(tmp_path.glob("*.whl")), f"git+{ROOT.as_uri()}":
        output_of(pip, "install", source, folder=tmp_path)
        report = output_of(command, "run", "分析云雀和潮信的竞品对比并生成报告", "--docs", "docs", folder=tmp_path)
        assert "45 元" in report and "## 来源" in report
        [installed] = tmp_path.glob("env/lib/*/site-packages/troupeflow")
        assert all(
            (installed / file).is_file() for file in ("py.typed", "views/static/widget.js", "serving/static/index.html")
        )
        for needs_an_extra in ["serve"], ["worker", "--temporal", "127.0.0.1:1"]:
            [line] = output_of(command, *needs_an_extra, "--docs", "docs", folder=tmp_path, code=2).splitlines()
            assert "extra" in line
        output_of(pip, "uninstall", "--yes", "troupeflow", folder=tmp_path)
