import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, Refuse, Say
from tests.support.serving import GATED_FLOW, eventually, notes
from troupeflow import Competitive, Function, Sequential

DOCS = Path(__file__).parents[2] / "examples/docs"
APP = """
from pathlib import Path
from troupeflow import Agent, Function, Sequential

def note(task):
    print("working")
    with open("calls.txt", "a") as calls:
        calls.write("x")
    return task

def read(task):
    return Path("needed.txt").read_text()

flow = Sequential([note, read])
asking = Sequential([note, Function(str.upper, approve="before")])
agents = Sequential([Agent("a"), Agent("b")])
"""


@pytest.fixture
def app(tmp_path):
    (tmp_path / "app.py").write_text(APP)


@pytest.fixture
def model(monkeypatch):
    with ModelServer(key="the-right-key") as server:
        for variable, value in server.environment.items():
            if variable != "TROUPEFLOW_MODEL":
                monkeypatch.setenv(variable, value)
        server.option = ["--model", server.environment["TROUPEFLOW_MODEL"]]
        yield server


def offered(result):
    """The command that the last line says to run."""
    return shlex.split(result.stderr.splitlines()[-1].partition("troupeflow ")[2])


def test_the_report_goes_to_stdout_or_a_file_and_the_progress_to_stderr(troupeflow):
    result = troupeflow("run", "对比云雀和潮信的价格", "--docs", DOCS, "--id", "first")
    assert all(part in result.stdout for part in ("45 元", "18 元", "## 来源", "--model"))
    assert "search1" in result.stderr and "search1" not in result.stdout
    assert troupeflow("run", "对比云雀和潮信的价格", "--docs", DOCS, "-o", "报告.md").stdout == ""
    assert Path("报告.md").read_text("utf-8") == result.stdout
    assert result.stdout in troupeflow("show", "first").stdout


def test_a_model_searches_and_an_invented_citation_is_flagged(troupeflow, model):
    def reply(request):
        if not request.tool_results:
            return Say(calls=[("search_folder", {"query": "Larkspur pricing"})])
        return f"It costs $8 {request.tool_results[0].split()[0]}. It is purple [S000000]."

    model.reply = reply
    report = troupeflow("run", "Find the price of Larkspur", "--docs", DOCS, *model.option, "--id", "r").stdout
    assert "$8 [1]" in report and "larkspur.md" in report and "unverified" in report
    assert json.loads(troupeflow("show", "r", "--json").stdout)["workspace"]["@route"]["value"]["route"] == "react"


def test_mode_overrides_the_router(troupeflow, model):
    assert troupeflow("run", "Compare and write a report", "--mode", "direct", *model.option).stdout == "Hello.\n"
    assert len(model.requests) == 1


def test_json_prints_the_events_and_nothing_else(troupeflow, app):
    Path("needed.txt").write_text("好")
    events = list(map(json.loads, troupeflow("run", "app.py:flow", "x", "--json").stdout.splitlines()))
    assert [event["seq"] for event in events] == [1, 2, 3, 4, 5, 6] and events[-1]["value"] == "好"


def test_json_has_null_for_a_number_that_json_lacks(troupeflow):
    Path("mean.py").write_text("from troupeflow import Function\nflow = Function(lambda _: [float('nan'), 1e999, 2.5])")
    events = troupeflow("run", "mean.py:flow", "x", "--id", "r", "--json").stdout
    assert json.loads(events.splitlines()[-1])["value"] == [None, None, 2.5]
    assert json.loads(troupeflow("show", "r", "--json").stdout)["output"] == [None, None, 2.5]


def test_a_failed_run_prints_the_command_that_resumes_it(troupeflow, app, checkpointer):
    where = ["--checkpointer", checkpointer]
    failed = troupeflow("run", "app.py:flow", "x", "--id", "my run", *where, code=1)
    assert "needed.txt" in failed.stderr and "failed" in troupeflow("runs", *where).stdout
    Path("needed.txt").write_text("there")
    assert troupeflow(*offered(failed)).stdout == "there\n" and Path("calls.txt").read_text() == "x"
    troupeflow("delete", "my run", *where)
    assert "my run" in troupeflow("show", "my run", *where, code=2).stderr


@pytest.mark.parametrize(("typed", "code", "output"), [("a\n", 0, "X\n"), ("r\nno thanks\n", 1, ""), ("", 3, "")])
def test_resume_asks_the_open_questions(troupeflow, app, typed, code, output):
    paused = troupeflow("run", "app.py:asking", "x", code=3)
    assert troupeflow(*offered(paused), typed=typed, code=code).stdout == output


def test_a_plan_can_be_made_to_wait_for_approval(troupeflow):
    paused = troupeflow("run", "Compare Larkspur and Tidewire", "--docs", DOCS, "--approve-plan", code=3)
    assert "## Sources" in troupeflow(*offered(paused), typed="a\n").stdout


def test_a_spent_budget_offers_a_larger_one(troupeflow, app, model):
    paused = troupeflow("run", "app.py:agents", "x", "--max-calls", 1, *model.option, code=3)
    assert troupeflow(*offered(paused)).stdout == "Hello.\n" and len(model.requests) == 2


@pytest.mark.slow
def test_ctrl_c_leaves_a_run_to_resume(troupeflow, tmp_path):
    command = [sys.executable, "-m", "troupeflow", "run", GATED_FLOW, "x"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: len(notes(tmp_path)) == 2)
        assert "running" in troupeflow("runs").stdout
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=20)[1]
    assert process.returncode == 130 and "Traceback" not in said
    Path("go").touch()
    assert troupeflow(*shlex.split(said.rpartition("troupeflow ")[2])).stdout == "c(b(a(x)))\n"
    assert [step for _, step, _ in notes(tmp_path)] == ["a", "b", "b", "c"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "x", "--docs", "nowhere"], "no folder"),
        (["run", " ", "--docs", DOCS], "empty"),
        (["run", "x"], "--docs"),
        (["run", "two", "words", "--docs", DOCS], "quotes"),
        (["run", "x", "--model", "deepseek:any"], "DEEPSEEK_API_KEY"),
        (["run", "x", "--docs", DOCS, "--mode", "plan"], "needs a model"),
        (["run", "x", "--docs", DOCS, "--out", "nowhere/report.md"], "nowhere"),
        (["run", "x", "--docs", DOCS, "--out", "报告.docx"], ".md"),
        (["draw", "app.py:flow", "--out", "flow.pdf"], ".svg"),
        (["run", "app.py：flow", "--docs", DOCS], "no task"),
        (["run", "none.py:flow", "x"], "no such file"),
        (["run", "app.py:other", "x"], "flow, asking, agents"),
        (["run", "x", "--dcos", "."], "--docs"),
        (["resume", "none"], "no runs"),
        (["serve", "app.py:flow", "--host", "0.0.0.0"], "needs a token"),
        (["worker", "app.py:flow", "--temporal", "127.0.0.1:1"], "PostgreSQL"),
        (["eval", "none.jsonl"], "none.jsonl"),
    ],
)
def test_bad_input_gets_one_line_and_stores_nothing(troupeflow, app, arguments, cause):
    result = troupeflow(*arguments, code=2)
    [line] = result.stderr.splitlines()
    assert cause in line and not result.stdout and not Path(".troupeflow").exists()


def test_a_port_in_use_gets_one_line(troupeflow, app):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        [line] = troupeflow("serve", "app.py:flow", "--port", taken.getsockname()[1], code=2).stderr.splitlines()
    assert "in use" in line


def test_a_wrong_key_is_tried_once_and_never_printed(troupeflow, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-wrong-key")
    said = troupeflow("run", "x", "--docs", DOCS, "--mode", "plan", *model.option, "-q", code=1).stderr
    assert "refused the key" in said.splitlines()[0] and "wrong-key" not in said and len(model.requests) == 1


def test_an_endpoint_that_is_down_is_named(troupeflow, model):
    model.reply = Refuse(503)
    said = troupeflow("run", "hello", *model.option, "-q", code=1).stderr.splitlines()
    assert len(said) == 2 and "127.0.0.1" in said[0]


def test_draw_takes_a_workflow_or_a_run(troupeflow, app):
    assert "note" in troupeflow("draw", "app.py:flow", "--format", "mermaid").stdout
    troupeflow("run", "app.py:flow", "x", "--id", "r", code=1)
    troupeflow("draw", "r", "-o", "run.svg")
    assert "FileNotFoundError" in Path("run.svg").read_text("utf-8")


def test_draw_takes_a_run_whose_id_looks_like_a_workflow(troupeflow, app):
    assert "cannot load nightly" in troupeflow("draw", "nightly:1", code=2).stderr
    troupeflow("run", "app.py:flow", "x", "--id", "nightly:1", code=1)
    assert "✗ read" in troupeflow("draw", "nightly:1", "--format", "mermaid").stdout
    assert "<svg" in troupeflow("draw", "nightly:1", "--timeline").stdout
    assert "cannot load nightly" in troupeflow("draw", "nightly:2", code=2).stderr


def test_help_imports_nothing_heavy():
    look = (
        "import sys; from troupeflow.cli.app import app; print({'pydantic', 'langchain_core', 'rich'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", look], text=True).strip() == "set()"


@pytest.mark.slow
def test_what_a_steps_program_prints_is_no_part_of_the_output(tmp_path):
    (tmp_path / "app.py").write_text(
        "import os\nfrom troupeflow import Function\nflow = Function(lambda _: os.system('echo building'))"
    )
    command = [sys.executable, "-m", "troupeflow", "run", "app.py:flow", "x", "--json"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [json.loads(line)["type"] for line in ended.stdout.splitlines()][-1] == "run_completed"
    assert "building" in ended.stderr


def test_a_result_that_later_runs_would_search_is_warned_of(troupeflow):
    Path("docs").mkdir()
    Path("docs/kelp.md").write_text("Kelp costs $9.")
    assert "may cite it" in troupeflow("run", "kelp", "--docs", "docs", "--out", "docs/report.md").stderr
    assert "may cite it" not in troupeflow("run", "kelp", "--docs", "docs", "--out", "report.md").stderr


def test_a_result_never_overwrites_the_store_that_its_run_has_made(troupeflow):
    Path("app.py").write_text("from troupeflow import Function\nflow = Function(str.upper)")
    said = troupeflow("run", "app.py:flow", "go", "--id", "r", "--checkpointer", "x", "--out", "x", code=2).stderr
    assert "would overwrite the database" in said
    assert "GO" in troupeflow("show", "r", "--checkpointer", "x").stdout


@pytest.mark.slow
def test_a_run_needs_no_standard_input(tmp_path, app):
    command = [sys.executable, "-m", "troupeflow", "run", "app.py:asking", "go"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=lambda: os.close(0))
    assert done.returncode == 3 and "needs an answer" in done.stderr and "`pending`" not in done.stderr


def test_show_lists_a_failure_that_a_fork_has_taken_over(troupeflow):
    flow = Competitive([Function(str, name="good"), Function(lambda _: 1 / 0, name="bad")], merge="vote")
    Sequential([flow]).run("go", checkpointer="runs.db").fork(run_id="fork").resume()
    assert "division by zero" in troupeflow("show", "fork", "--checkpointer", "runs.db").stdout


def test_a_full_width_colon_names_a_workflow_too(troupeflow, app):
    Path("needed.txt").write_text("found")
    assert troupeflow("run", "app.py：flow", "x").stdout == "found\n"
    troupeflow("run", "app.py：这是什么", "--docs", DOCS, "--id", "asked")


def test_show_keeps_the_failure_of_a_step_that_was_started_again(troupeflow, app):
    troupeflow("run", "app.py:flow", "x", "--id", "r", code=1)
    Path("needed.txt").write_text("found")
    troupeflow("resume", "r")
    failed, done = (line for line in troupeflow("show", "r").stdout.splitlines() if " read " in line)
    assert failed.startswith("✗") and "FileNotFoundError" in failed and done.startswith("✓") and "found" in done


def test_drawing_a_run_warns_if_its_steps_have_been_edited_since(troupeflow, app, model):
    troupeflow("run", "app.py:agents", "x", "--id", "r", *model.option)
    assert "warning" not in troupeflow("draw", "r", "-f", "mermaid").stderr
    Path("app.py").write_text(APP.replace('Agent("b")', 'Agent("b", "Be brief.")'))
    del sys.modules["app"]
    assert "'b': its instructions changed" in troupeflow("draw", "r", "-f", "mermaid").stderr


@pytest.mark.parametrize(
    ("words", "remedy"),
    [(["a task", "app.py:flow"], "Write the workflow first"), (["app.py:flow", "“两个", "词”"], "not “…”")],
)
def test_a_task_in_the_wrong_place_or_in_chinese_quotes_is_told_so(troupeflow, app, words, remedy):
    assert remedy in troupeflow("run", *words, code=2).stderr


def test_a_mistyped_status_is_answered_with_the_choices(troupeflow):
    assert "'--status': 'faild' is not one of 'ready'" in troupeflow("runs", "--status", "faild", code=2).stderr


@pytest.mark.slow
def test_a_result_of_the_users_own_class_is_shown_with_no_warning_that_it_was_not_imported(troupeflow, tmp_path):
    source = "import pydantic, troupeflow\nclass Kind(pydantic.BaseModel):\n    name: str\n"
    (tmp_path / "kinds.py").write_text(source + "flow = troupeflow.Function(lambda task: Kind(name=task), name='a')")
    troupeflow("run", "kinds.py:flow", "bill", "--id", "r")
    for command in "show", "resume":
        result = subprocess.run([sys.executable, "-m", "troupeflow", command, "r"], capture_output=True, text=True)
        assert '"name": "bill"' in result.stdout and "warning" not in result.stderr
