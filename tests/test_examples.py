"""Runs each program in examples/ as its user would, against a scripted model on loopback."""

import io
import json
import re
import runpy
import sys
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, Say

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(name, script, *arguments, typed=""):
        with ModelServer(script) as server:
            for variable, value in {
                "TROUPEFLOW_MODEL": "openai:m",
                "OPENAI_API_KEY": "k",
                "OPENAI_BASE_URL": server.url,
            }.items():
                monkeypatch.setenv(variable, value)
            monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
            monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out, server.requests

    return run


def instructions(request):
    return request["messages"][0]["content"]


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.py")), ids=lambda file: file.name)
def test_it_is_short(file):
    assert len(file.read_text("utf-8").splitlines()) < 60


def test_the_support_desk(example):
    def script(request):
        last = request["messages"][-1]
        if instructions(request).startswith("Greet"):
            return Say(calls=[("transfer_to_billing", {"reason": "a refund"})])
        if last["role"] == "tool":
            return last["content"]
        order = int(re.search(r"order (\d)", last["content"])[1])
        return Say(calls=[("refund", {"order": order, "dollars": {7: 240, 8: 30}[order]})])

    said, _ = example("support_desk.py", script, "ann", "Refund order 7", typed="y\n")
    assert "Allow the refund" in said and "Refunded $240" in said
    said, requests = example("support_desk.py", script, "ann", "And order 8")
    assert said == "Refunded $30 for order 8.\n" and len(requests) == 2 and "Refunded $240" in requests[0].text
    said, _ = example("support_desk.py", script, "bob", "Refund order 7", typed="n\n")
    assert "The manager said no" in said and "Refunded" not in said


def test_ranking_200_applications(example):
    def script(request):
        seen = json.loads(request["messages"][1]["content"])
        score = {"applicant": seen["applicant"], "points": seen["years"] * 2 // 3, "reason": "Experience."}
        return "I cannot say." if seen["applicant"] in (13, 77) else json.dumps(score)

    said, requests = example("rank_applications.py", script)
    assert (said.count("10 points"), re.findall(r"Not scored: applicant (\d+)", said)) == (5, ["13", "77"])
    assert (len(requests), example("rank_applications.py", script)) == (204, (said, []))


def test_deep_research(example):
    def script(request):
        role, text = instructions(request), request.text
        source = re.search(r"S[0-9a-f]{12}", text)
        if role.startswith("Research"):
            topic = re.search(r"<task>\n(.*)", text)[1]
            return (
                json.dumps([f"On {topic} [{source[0]}]"])
                if request.tool_results
                else Say(calls=[(request["tools"][0]["function"]["name"], {"query": topic})])
            )
        answers = {
            "Ask": "For which team?",
            "List up": '["Larkspur pricing", "Tidewire pricing"]',
            "List topics": "[]" if "On Larkspur security" in text else '["Larkspur security"]',
            "List the": '["Costs", "Risks"]',
        }
        return next(
            (it for start, it in answers.items() if role.startswith(start)), source and f"It is so [{source[0]}]."
        )

    said, requests = example("deep_research.py", script, EXAMPLES / "docs/en", "Move?", typed="Support\nWhy?\n\n")
    assert "For which team?" in said and said.count("It is so [1]") == 3 and said.count("## Sources") == 2
    researched = [it.text for it in requests if instructions(it).startswith("Research") and not it.tool_results]
    assert len(researched) == 3 and all("The user said: Support" in text for text in researched)


@pytest.mark.parametrize(
    ("passes", "outcome"), [("draft 2", "Published: draft 2"), ("never", "For an editor (More.): draft 3")]
)
def test_the_content_pipeline(example, passes, outcome):
    def script(request):
        earlier = re.search(r"draft (\d)", request.text)
        if instructions(request).startswith("Write"):
            return f"draft {int(earlier[1]) + 1 if earlier else 1}"
        return json.dumps({"ready": earlier[0] == passes, "advice": "More."})

    said, requests = example("content_pipeline.py", script, "ann@example.com, +1 555 123 4567: I love the tent")
    assert said == outcome + "\n"
    assert all("I love the tent" in it.text and "ann@" not in it.text and "555" not in it.text for it in requests)
