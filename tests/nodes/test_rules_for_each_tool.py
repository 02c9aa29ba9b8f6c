"""A tool's rules hold for every kind of tool, in an agent and in ReWOO."""

from typing import Annotated

import pytest
from langchain_core.tools import StructuredTool, ToolException
from pydantic import Field

from tests.support.steps import calls, prompt_of
from troupeflow import Agent, Edit, ReWOO, Tool
from troupeflow.testing import ScriptedModel, tool_call

PICTURE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5E"
)


def run_of(tool, name, **arguments):
    return Agent("a", model=ScriptedModel([tool_call(name, **arguments), "end"]), tools=[tool]).run("q")


@pytest.mark.parametrize(
    "approve",
    [
        lambda type: type == "wire",
        lambda args: args.get("type") == "wire",
        lambda *calls: any(call["type"] == "wire" for call in calls),
    ],
)
def test_a_condition_gets_an_argument_under_the_name_that_the_model_uses(approve):
    def send(kind: Annotated[str, Field(alias="type")]):
        """Send money."""

    assert [run_of(Tool(send, approve=approve), "send", type=it).status for it in ("wire", "card")] == [
        "paused",
        "done",
    ]


def test_nobody_is_asked_to_approve_an_argument_that_a_server_would_ignore():
    calls, schema = [], {"type": "object", "properties": {"dry_run": {"type": "boolean"}}}
    wipe = StructuredTool(
        name="wipe", description="Wipe.", args_schema=schema, func=lambda **given: calls.append(given)
    )
    run = run_of(Tool(wipe, approve=True), "wipe", dryrun=True)
    assert (run.status, calls) == ("done", [])
    assert "dryrun" in run.workspace["a"].messages[-2].text


@pytest.mark.parametrize(
    "more", [{"properties": {}}, {"properties": {"to": {}}, "allOf": [{"properties": {"cc": {}}}]}]
)
def test_a_call_that_its_schema_allows_is_put_to_a_person(more):
    send = StructuredTool(name="send", description="Send.", args_schema={"type": "object"} | more, func=dict)
    assert run_of(Tool(send, approve=True), "send", cc="Ann").status == "paused"


@pytest.mark.parametrize(("retries", "told"), [(0, "busy"), (1, "found")])
def test_an_error_that_a_tool_returns_is_retried_like_one_that_it_raises(retries, told):
    results = iter([ToolException("busy"), "found"])

    def look():
        """Look."""
        if isinstance(result := next(results), Exception):
            raise result
        return result

    tool = Tool(StructuredTool.from_function(look, handle_tool_error=True), retries=retries)
    assert run_of(tool, "look").workspace["a"].messages[-2].text == told


def test_in_rewoo_the_answer_is_told_of_a_persons_edit():
    def refund(amount: int):
        """Refund."""

    model = ScriptedModel([calls(("refund", {"amount": 500})), "end"])
    run = ReWOO(tools=[Tool(refund, approve=True)], model=model).run("q")
    run.resume({run.pending[0].id: Edit({"amount": 100})})
    assert ["100" in prompt_of(model.requests[-1]), "500" in prompt_of(model.requests[-1])] == [True, False]


@pytest.mark.parametrize("reference", ["#E1", "#e1"])
def test_in_rewoo_an_image_reaches_the_answer_and_no_placeholder_reaches_a_tool(reference):
    def chart():
        """Draw."""
        return PICTURE

    def save(image: str):
        """Save."""
        saved.append(image)

    saved, model = [], ScriptedModel([calls(("chart", {}), ("save", {"image": reference})), "end"])
    ReWOO(tools=[chart, save], model=model).run("q")
    text, image = model.requests[-1][-1].content
    assert (saved, "cannot be an argument" in text["text"], PICTURE[-20:] in str(image)) == ([], True, True)
