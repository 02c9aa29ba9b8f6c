import io
from pathlib import Path
from types import SimpleNamespace

import pytest

from troupeflow.cli import questions

FLOWS = """
from langgraph.types import interrupt
from troupeflow import Agent, Function, Tool
from troupeflow.testing import FunctionModel, tool_call

def refund(amount: float) -> str:
    return f"paid {amount:g}"

model = FunctionModel(lambda sent: sent[-1].text if sent[-1].type == "tool" else tool_call("refund", amount=500))
clerk = Agent("clerk", model=model, tools=[Tool(refund, approve=True)])
form = Function(lambda _: repr(interrupt("Which city?")), name="form")
count = Function(lambda _: repr(interrupt("How many?", response_schema=int)), name="count")
"""


@pytest.mark.parametrize(
    ("flow", "typed", "shown", "output"),
    [
        ("clerk", "a\n", "is about to call the tool 'refund' with", "paid 500"),
        ("clerk", 'e\n{"amount": "x"}\ne\n{"amount": 5}\n', "is refused: wrong arguments", "paid 5"),
        ("clerk", "r\nToo much.\n", '"amount": 500', "Too much."),
        ("form", "0042\n", "Step 'form' asks:\nWhich city?", "'0042'"),
        ("form", '{"city": \n{"city": "北京"}\n', "that is not JSON", "{'city': '北京'}"),
        ("count", "many\n42\n", "is not of type 'integer'", "42"),
    ],
)
def test_a_tool_call_and_an_interrupt_are_answered_at_the_terminal(troupeflow, flow, typed, shown, output):
    Path("asking.py").write_text(FLOWS, encoding="utf-8")
    run_id = troupeflow("run", f"asking.py:{flow}", "go", code=3).stderr.split()[-1]
    result = troupeflow("resume", run_id, typed=typed)
    assert shown in result.stderr and result.stdout.strip().endswith(output)


@pytest.mark.parametrize("wrong", ["拒绝\n", "e\n@missing.json\n", 'e\n{"amount": "x"}\n'])
def test_after_a_wrong_answer_only_a_person_can_approve(troupeflow, monkeypatch, wrong):
    Path("asking.py").write_text(FLOWS, encoding="utf-8")
    troupeflow("run", "asking.py:clerk", "go", "--id", "r", code=3)
    assert "Nothing is approved" in troupeflow("resume", "r", typed=f"{wrong}a\n", code=3).stderr
    person = SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True), stderr=io.StringIO())
    monkeypatch.setattr(questions, "sys", person)
    assert troupeflow("resume", "r", typed=f"{wrong}a\n").stdout == "paid 500\n"


@pytest.mark.parametrize("asks", [("after", ()), ((), "before")])
@pytest.mark.parametrize(
    ("value", "typed", "output"),
    [
        ("{2024: 10}", '{"2024": 11}', "{2024: 11}"),
        ("[Price(dollars=1)]", '[{"dollars": "many"}]\ne\n[{"dollars": 2}]', "[Price(dollars=2)]"),
        ("Price(dollars=1)", '{"dollars": 2}', "Price(dollars=2)"),
    ],
)
def test_an_edit_keeps_the_types_of_the_value_that_it_replaces(troupeflow, asks, value, typed, output):
    Path("typed.py").write_text(
        "from pydantic import BaseModel\nfrom troupeflow import Function, Sequential\n"
        "class Price(BaseModel):\n    dollars: int\n"
        f"flow = Sequential([Function(lambda _: {value}, approve={asks[0]!r}), Function(repr, approve={asks[1]!r})])"
    )
    troupeflow("run", "typed.py:flow", "go", "--id", "r", code=3)
    assert troupeflow("resume", "r", typed=f"e\n{typed}\n").stdout == f"{output}\n"
