"""Runs each page's examples in order, in one folder and one namespace, against a scripted model on loopback."""

import ast
import contextlib
import inspect
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import pytest
import uvicorn
from typer.testing import CliRunner

import troupeflow
from tests.support.model_server import ModelServer, Say
from tests.support.serving import command, eventually
from troupeflow import extend, serving, testing
from troupeflow.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
# These promise to need no key. A README first needs a model where it builds an agent.
KEYLESS = {"README.md", "README.zh.md", "tutorial.md", "tutorial.zh.md"}
PUBLIC = [troupeflow, extend, serving, testing]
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


def blocks(page):
    return re.findall(r"^```(python|sh|text)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def assert_printed(shown, printed):
    for line in shown.splitlines():
        assert re.search(".*".join(re.escape(part.strip()) for part in line.split("…")), printed), line


def free_port():
    """Below those that the system hands out, which another socket could be given before the example starts."""
    for port in range(20_000 + os.getpid() % 10_000, 32_000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


@contextlib.contextmanager
def served_in_a_thread(arguments, monkeypatch):
    """A process would spend seconds on its imports."""
    servers, make = [], uvicorn.Server
    monkeypatch.setattr(uvicorn, "Server", lambda config: servers.append(make(config)) or servers[-1])
    monkeypatch.setattr("troupeflow.serving.listening.calm_the_collector", lambda: None)
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(app, arguments, standalone_mode=False)
        assert eventually(lambda: servers or ended.done()) is servers, ended.result()
        try:
            yield
        finally:
            servers[0].should_exit = True
    assert not ended.result()


def run_line(line, folder, processes, monkeypatch):
    words = shlex.split(line, comments=True)
    match words:
        case ["export", *settings]:
            for name, _, value in (each.partition("=") for each in settings):
                monkeypatch.setenv(name, value)
        case ["pip", "install", extras, *_]:
            assert set(extras.removeprefix(".[").removesuffix("]").split(",")) <= EXTRAS.keys()
        case ["sed", *_]:
            subprocess.run(words, check=True)
            sys.modules.pop(Path(words[-1]).stem)  # The next command would be a new process.
        case ["python3", "-m", "venv", *_, "--docs", _]:  # .ci/run also does the install.
            run_line(line.rpartition(".venv/bin/")[2], folder, processes, monkeypatch)
        case ["troupeflow", "serve", *options] if "--temporal" not in options:
            processes.enter_context(served_in_a_thread(words[1:], monkeypatch))
        case ["troupeflow", "serve" | "worker", *_]:
            processes.enter_context(command(folder, *words[1:]))
        case ["troupeflow", *arguments]:
            with monkeypatch.context() as only_here:
                only_here.setenv("TROUPEFLOW_MODEL", os.environ["TROUPEFLOW_MODEL"])  # The command may change it.
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            print(result.output)
        case _:
            assert not words or line.startswith(RUN_ELSEWHERE), f"nothing runs this example: {line}"


@pytest.mark.parametrize(
    ("page", "keyless"),
    [
        *(
            pytest.param(it, it.name in KEYLESS, id=it.name, marks=[pytest.mark.slow] * (it.name in SLOW))
            for it in PAGES
        ),
        pytest.param(ROOT / "docs/tutorial.md", False, id="tutorial.md with a model"),
    ],
)
def test_every_example_runs(page, keyless, tmp_path, monkeypatch, request, capfd):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "examples/docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    stand_ins = {"8000": str(free_port()), "--model local": "--model openai:small"}
    if page.name == "workers.md":
        stand_ins["postgresql://localhost/runs"] = request.getfixturevalue("postgres_url")
        stand_ins["localhost:7233"] = request.getfixturevalue("temporal_address")
    with ModelServer(reply) as server, contextlib.ExitStack() as processes:
        for imported in "app", "brief":
            processes.callback(sys.modules.pop, imported, None)
        for variable, value in server.environment.items():
            monkeypatch.setenv(variable, value)
        url = server.environment["OPENAI_BASE_URL"]
        for provider in "DEEPSEEK", "DASHSCOPE", "OLLAMA":
            monkeypatch.setenv(f"{provider}_BASE_URL", url)
            monkeypatch.setenv(f"{provider}_API_KEY", "any")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        stand_ins["https://dashscope.aliyuncs.com/compatible-mode/v1"] = url
        if keyless:
            monkeypatch.setenv("TROUPEFLOW_MODEL", "")
        for language, code in blocks(page):
            if language == "text":
                if keyless:
                    assert_printed(code, "".join(capfd.readouterr()))
                continue
            if page.parent == ROOT and "Agent(" in code:
                monkeypatch.setenv("TROUPEFLOW_MODEL", server.environment["TROUPEFLOW_MODEL"])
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


def tokens(language, code):
    if language == "sh":
        return shlex.split(code)
    parts = re.split(r"""Constant\(value=('.*?'|".*?")\)""", ast.dump(ast.parse(code)))
    return [ast.literal_eval(part) if at % 2 else part for at, part in enumerate(parts)]


@pytest.mark.parametrize("page", [page for page in PAGES if ".zh" in page.suffixes], ids=lambda page: page.name)
def test_a_chinese_page_has_the_english_code_with_only_its_texts_translated(page):
    chinese, english = (
        [token for language, code in blocks(each) if language != "text" for token in tokens(language, code)]
        for each in (page, page.with_name(page.name.replace(".zh", "")))
    )
    differing = [ours for ours, theirs in zip(chinese, english, strict=True) if ours != theirs]
    assert chinese and all(re.search("[一-鿿]", each) and "Load()" not in each for each in differing), differing


def test_every_public_name_and_method_has_a_docstring():
    missing = []
    for name, value in {name: getattr(module, name) for module in PUBLIC for name in module.__all__}.items():
        own = value if inspect.isclass(value) or inspect.isroutine(value) else type(value)
        if not own.__module__.startswith("troupeflow"):  # A constant of LangGraph's, or an alias of a type.
            continue
        if not own.__doc__ or own.__doc__.startswith(f"{name}("):  # A dataclass with none is given its signature.
            missing.append(name)
        ours = [kind for kind in getattr(value, "__mro__", ()) if kind.__module__.startswith("troupeflow")]
        for member in {member for kind in ours for member in vars(kind) if not member.startswith("_")}:
            found = getattr(value, member, None)
            if (inspect.isroutine(found) or isinstance(found, property)) and not inspect.getdoc(found):
                missing.append(f"{name}.{member}")
    assert missing == []


@pytest.mark.slow
def test_the_site_describes_every_public_name_and_loads_nothing_from_other_hosts(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-d", tmp_path], cwd=ROOT, check=True)
    reference = (tmp_path / "api.html").read_text("utf-8")
    names = {f"{module.__name__}.{name}" for module in PUBLIC for name in module.__all__}
    names |= {"troupeflow.Workflow.run", "troupeflow.Run.fork", "troupeflow.Run.output"}
    absent = {name for name in names if f'id="{name}"' not in reference}
    assert {name.rpartition(".")[2] for name in absent} <= {
        "END",
        "START",
        *set(extend.__all__) & {*troupeflow.__all__},
    }
    assert all(name.startswith("troupeflow.extend.") for name in absent)
    for file in tmp_path.rglob("*.html"):
        assert not re.findall(r"""<(?!a )\w+ [^>]*(?:src|href)=["'](?:https?:)?//[^>]*""", file.read_text("utf-8"))
