import asyncio

import pytest
from pydantic import BaseModel

from tests.support.steps import noted, says
from troupeflow import Agent, ModelError, PlanExec, Reflexion, RolePlay, Sequential
from troupeflow.runs.diagnosis import diagnose
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


class Price(BaseModel):
    euros: int


def look(query: str) -> str:
    """Look."""
    return "the same"


CASES = {
    "a refused call": ("model", lambda: Agent("a", model=says(ModelError("wrong key", fatal=True)))),
    "a call that times out": ("model", lambda: Agent("a", model=FunctionModel(never), timeout=0.05, retries=0)),
    "a broken format": ("agent", lambda: Agent("a", model=says("cheap"), output=Price, retries=0)),
    "no try passes": ("agent", lambda: Reflexion(noted("a", []), judge=lambda answer: False)),
    "empty thanks": ("orchestration", lambda: RolePlay("a", "b", model=says("谢谢"), specify=False)),
    "flipped roles": ("orchestration", lambda: RolePlay("a", "b", model=says("Instruction: you"), specify=False)),
    "one call, again and again": (
        "orchestration",
        lambda: Agent("a", tools=[look], model=ScriptedModel([*(tool_call("look", query="x") for _ in range(3)), "?"])),
    ),
    "done before it began": ("processing", lambda: RolePlay("a", "b", model=says("<TASK_DONE>"), specify=False)),
    "no usable plan": ("processing", lambda: PlanExec(model=says("I would rather not."))),
    "nothing wrong": (None, lambda: Agent("a", model=says("fine"))),
}


async def never(messages):
    await asyncio.Event().wait()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_trouble_points_to_its_layer(case, nested):
    layer, build = CASES[case]
    run = (Sequential([noted("first", []), build()]) if nested else build()).start("x")
    list(run.stream())
    found = run.diagnose()
    assert found.layer == layer and bool(found.evidence) == bool(layer) and found.advice


def test_a_slow_reply_points_to_the_model_and_a_slow_tool_does_not():
    events = Agent("a", tools=[look], model=ScriptedModel([tool_call("look", query="x"), "ok"])).run("x").events

    def delayed_from(kind):
        first = next(event.seq for event in events if event.type == kind)
        return [event.model_copy(update={"time": event.time + 100 * (event.seq >= first)}) for event in events]

    assert diagnose(delayed_from("tool_called")).layer == "model"
    assert diagnose(delayed_from("tool_returned")).layer is None
