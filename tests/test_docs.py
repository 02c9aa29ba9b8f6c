"""Runs each page's examples in order, in one folder and one namespace, against a scripted model on loopback."""

import contextlib
import os
import re
import shlex
import shutil
import socket
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import pytest
from typer.testing import CliRunner

from tests.support.model_server import ModelServer, Say
from tests.support.serving import command
from troupeflow.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW = {"workers.md", "tools.md", "evaluation.md"}
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
# .ci/run runs the first two, and tests/views the third. Benchmarks are no tests, and Ollama is not ours.
RUN_ELSEWHERE = ("python3 -m venv", "pytest", "jupyter lab", "python -m benchmarks", "OLLAMA_")
BY_PROMPT = {
    '"args"': {"steps": [{"id": "E1", "tool": "search_folder", "args": {"query": "pricing"}}]},
    '"steps"': {"steps": [{"id": "a", "task": "Look it up"}]},
    '"verdicts"': {"verdicts": [{"claim": 1, "supported": True}]},
    '"passed"': {"passed": True},
    '"route"': {"route": "billing", "reason": "It is about a charge."},
    '"score"': {"score": 0.5},
    '"buy"': {"buy": True, "reason": "It is within the budget."},
}


def reply(request):
    system = str(request["messages"][0]["content"])
    if "search_folder" in request.tool_names and not request.tool_results:
        return Say(calls=[("search_folder", {"query": "pricing 价格"})])
    if "You direct a partner" in system:
        return "<TASK_DONE>" if len(request["messages"]) > 2 else "Instruction: do it."
    return next((answer for mark, answer in BY_PROMPT.items() if mark in system), "A scripted reply.")


def run_line(line, folder, processes, monkeypatch):
    words = shlex.split(line, comments=True)
    match words:
        case ["export", *settings]:
            for name, _, value in (each.partition("=") for each in settings):
                monkeypatch.setenv(name, value)
        case ["pip", "install", extras, *_]:
            assert set(extras.removeprefix(".[").removesuffix("]").split(",")) <= EXTRAS.keys()
        case ["troupeflow", "serve" | "worker", *_]:
            processes.enter_context(command(folder, *words[1:]))
        case ["troupeflow", *arguments]:
            with monkeypatch.context() as only_here:
                only_here.setenv("TROUPEFLOW_MODEL", os.environ["TROUPEFLOW_MODEL"])  # The command may change it.
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
        case _:
            assert not words or line.startswith(RUN_ELSEWHERE), f"nothing runs this example: {line}"


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW)) for page in PAGES]
)
def test_every_example_runs(page, tmp_path, monkeypatch, request):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "examples/docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        stand_ins = {"8000": str(free.getsockname()[1]), "--model local": "--model openai:small"}
    if page.name == "workers.md":
        stand_ins["postgresql://localhost/runs"] = request.getfixturevalue("postgres_url")
        stand_ins["localhost:7233"] = request.getfixturevalue("temporal_address")
    with ModelServer(reply) as server, contextlib.ExitStack() as processes:
        processes.callback(sys.modules.pop, "app", None)
        for variable, value in server.environment.items():
            monkeypatch.setenv(variable, value)
        url = server.environment["OPENAI_BASE_URL"]
        for provider in "DEEPSEEK", "DASHSCOPE", "OLLAMA":
            monkeypatch.setenv(f"{provider}_BASE_URL", url)
            monkeypatch.setenv(f"{provider}_API_KEY", "any")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        stand_ins["https://dashscope.aliyuncs.com/compatible-mode/v1"] = url
        for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
            for shown, real in stand_ins.items():
                code = code.replace(shown, real) if shown != "8000" else re.sub(r"(?<=[: ])8000\b", real, code)
            if language == "sh":
                for line in code.splitlines():
                    run_line(line, tmp_path, processes, monkeypatch)
                continue
            if code.startswith("# app.py"):
                Path("app.py").write_text(code, "utf-8")
            exec(compile(code, page.name, "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        headings = re.findall(r"^#+ (.+)", file.read_text("utf-8"), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
