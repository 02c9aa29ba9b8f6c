import re
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer

DOCS = Path(__file__).parents[2] / "examples/docs"
TASK = "Compare Larkspur and Tidewire on price"


def never_calling(request):
    """It plans as little as it can, repeats one true price, and invents another."""
    if "Rate how much work" in request.text:
        return {"score": 0.5}
    if "You plan" in request.text:
        return {"steps": [{"id": "a", "task": "Answer"}]}
    if "Plan every tool call" in request.text:
        return {"steps": [{"id": "E1", "tool": "search_folder", "args": {"query": "Larkspur"}}]}
    if "You check claims" in request.text:
        return {"verdicts": [{"claim": number, "supported": True} for number in (1, 2)]}
    if "A check found faults" in request.text:
        return re.search(r"<report>\n(.*?\.)", request.text)[1]
    before = request.text.partition("costs $4")[0]
    return f"Tidewire costs $4 [{re.findall(r'S[0-9a-f]{12}', before)[-1]}]. Larkspur costs $777."


@pytest.fixture
def model(monkeypatch):
    with ModelServer(never_calling) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server.environment["TROUPEFLOW_MODEL"]


@pytest.mark.parametrize("mode", ["auto", "react", "rewoo", "plan"])
def test_each_mode_has_the_facts_and_counts_the_marked_claims(troupeflow, model, mode):
    result = troupeflow("run", TASK, "--docs", DOCS, "--model", model, "--mode", mode, "--quiet")
    assert result.stdout.startswith("Tidewire costs $4 [1]. Larkspur costs $777. [⚠ in no passage: $777]\n")
    assert "1 claim is marked" in result.stderr


def test_a_report_made_with_no_search_says_so(troupeflow):
    with ModelServer("Larkspur costs $777.") as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        result = troupeflow("run", TASK, "--docs", DOCS, "--mode", "direct")
    assert result.stdout.startswith("> ⚠ This report cites no source, since nothing was searched.")
    assert "the report cites no source" in result.stderr


def test_verifying_holds_through_a_resume_and_the_result_can_be_a_page(troupeflow, model):
    options = "--docs", DOCS, "--model", model, "--mode", "react", "--verify", "--id", "r"
    troupeflow("run", TASK, *options, "--max-calls", 1, code=3)
    assert "0 claims marked" in troupeflow("resume", "r", "--no-budget", "--out", "report.html").stderr
    page = Path("report.html").read_text("utf-8")
    assert 'Tidewire costs $4 <a class="citation" href="#passage-1"' in page
    assert "$777" not in page
    troupeflow("show", "r", "--out", "again.HTML")
    assert Path("again.HTML").read_text("utf-8") == page


def test_verifying_needs_a_model(troupeflow):
    assert "--verify needs a model" in troupeflow("run", TASK, "--docs", DOCS, "--verify", code=2).stderr
