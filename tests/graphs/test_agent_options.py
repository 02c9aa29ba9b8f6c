import dataclasses
import datetime
import enum
import itertools
from typing import Literal

import pytest

from tests.support.steps import plan, prompt_of, says
from troupeflow import Agent, Budget, Context, Loop, PlanExec, Reflexion, RunFailed, Sequential, UsageError
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


@dataclasses.dataclass
class Point:
    x: int
    day: datetime.date


class Size(enum.Enum):
    BIG = "big"


@pytest.mark.parametrize(
    ("output", "reply", "value"),
    [
        (list[str], 'Here: ["a", "b"]', ["a", "b"]),
        (list[str], '{"items": ["a"]}', ["a"]),
        (list[int], "[]", []),
        (int, "42", 42),
        (float, "```json\n0.5\n```", 0.5),
        (bool, "<think>hm</think>false", False),
        (Literal["yes", "no"], "no", "no"),
        (Literal["yes", "no"], '"yes"', "yes"),
        (int | None, "null", None),
        (Size, "big", Size.BIG),
        (datetime.date, "2026-01-02", datetime.date(2026, 1, 2)),
        (dict[int, tuple[int, str]], '{"1": [2, "x"]}', {1: (2, "x")}),
        (list[Point], '[{"x": 1, "day": "2026-01-02"}]', [Point(1, datetime.date(2026, 1, 2))]),
        (str, "as it is", "as it is"),
    ],
)
def test_output_may_be_any_type(output, reply, value, tmp_path):
    flow = Sequential([Agent("a", model=says(reply), output=output), lambda got: got == value])
    run = flow.load(flow.run("t", checkpointer=tmp_path / "runs.db").id, checkpointer=tmp_path / "runs.db")
    assert (run.output, run.workspace["a"].value, type(run.workspace["a"].value)) == (True, value, type(value))


def test_a_reply_of_the_wrong_type_is_asked_for_again_and_a_plan_takes_any_type_too():
    assert Agent("a", model=ScriptedModel(["about 3 or 4", "3"]), output=int).run("t").output == 3
    assert PlanExec(model=says('["x"]'), plan=plan("a", "b"), output=list[str]).run("t").output == ["x"]
    with pytest.raises(UsageError, match="not a type"):
        Agent("a", output="json")


def test_instructions_may_be_a_function_which_a_resume_does_not_ask_again():
    clock = itertools.count()

    def instructions(context: Context[dict]):
        return f"Help {context.deps['user']} at {next(clock)}."

    def ping() -> str:
        """Ping."""
        return "pong"

    model = ScriptedModel([tool_call("ping"), "done"])
    run = Agent("a", instructions, model=model, tools=[ping]).run("t", deps={"user": "Ann"}, budget=Budget(calls=1))
    assert (run.resume(budget=Budget(calls=2)).output, model.requests[1][0].text) == ("done", "Help Ann at 0.")


def test_sees_keeps_the_raw_task_from_an_agent_and_from_all_inside_a_pattern():
    said = [("user", "earlier secret"), ("ai", "ok"), ("user", "my secret")]
    writer, judge = FunctionModel(lambda _: "draft"), FunctionModel(lambda _: {"passed": True})
    for step in (
        Agent("w", model=writer, sees="input"),
        Reflexion(Agent("w", model=writer), judge=judge, sees=["input"]),
    ):
        Sequential([lambda text: text.replace("secret", "***"), step]).run(said)
    prompts = list(map(prompt_of, [*writer.requests, *judge.requests]))
    assert len(prompts) == 3 and all("my ***" in prompt and "secret" not in prompt for prompt in prompts)
    with pytest.raises(UsageError, match="attachments, conversation, input, task"):
        Agent("a", sees=["inputs"])


def test_a_loop_can_keep_its_last_value():
    flow = Loop(lambda n: n + 1, until=lambda _: False, max_rounds=2, out_of_rounds="keep")
    run = flow.run(0)
    assert (run.output, flow.compile().invoke({"task": 0})["output"], run.details) == (
        2,
        2,
        {"stopped": "out of rounds after 2"},
    )


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        (lambda: Agent("a", tool=[]), r"Agent\(\) has no keyword 'tool'. Write tools="),
        (lambda: Agent("a", system_prompt="x"), "Write instructions="),
        (lambda: Sequential([str], zzz=1), r"Sequential\(\) has no keyword 'zzz'. It takes: .*retries"),
        (lambda: Agent("a").run("t", thred="x"), r"Agent.run\(\) has no keyword 'thred'. Write thread="),
    ],
)
def test_an_unknown_keyword_names_the_users_class(wrong, told):
    with pytest.raises(UsageError, match=told) as caught:
        wrong()
    assert isinstance(caught.value, TypeError)


def test_a_function_planners_fault_names_the_function():
    def too_many(_):
        return plan(*(f"s{n}" for n in range(500)))

    with pytest.raises(RunFailed, match=r"the function 'too_many'.*500 steps.*Change what it returns"):
        PlanExec(planner=too_many, model=says("ok")).run("t")
