"""A user's program, for mypy and pyright. It is never run."""

import operator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, assert_type

from pydantic import BaseModel

from troupeflow import (
    Agent,
    Competitive,
    Context,
    Function,
    Handoff,
    Loop,
    Map,
    Pipeline,
    Run,
    Sequential,
    Tool,
    WorkflowState,
    evaluate,
)


class Verdict(BaseModel):
    buy: bool


@dataclass
class Deps:
    user: str


class Notes(WorkflowState):
    notes: Annotated[list[str], operator.add]


def greet(context: Context[Deps]) -> str:
    assert_type(context.deps, Deps)
    return context.deps.user


def refund(dollars: int) -> str:
    return str(dollars)


judge = Agent("judge", greet, output=Verdict, tools=[Tool(refund, approve=True)], retries=1)
writer = Agent("writer", "Write.", model=["openai:a", "openai:b"], sees=["input"])
assert_type(judge.run("t", deps=Deps("ann")).output, Verdict)
assert_type(judge.run("t").fork().resume().follow_up("t").output, Verdict)
assert_type(judge.batch(["t"])[0].output, Verdict)
assert_type(Agent("lister", output=list[str]).run("t").output, list[str])
assert_type(writer.run("t").output, str)
assert_type(Map(judge, on_failure="skip").run(["t"]).output, list[Any])
picker = Agent("picker", output=Literal["a", "b"])

flow = Sequential([writer, judge, str.strip, Function(greet), Competitive([writer, judge]), Handoff([writer, judge])])
dag = Pipeline(state=Notes).add("a", flow).add("b", Loop(writer, until=bool, max_rounds=2, out_of_rounds="keep"))
run: Run = dag.run("t", initial={"notes": []}, thread="ann", checkpointer="runs.db")
assert_type(evaluate([flow, judge], ["t"], score=len)["judge"].mean, float)


async def later() -> Verdict:
    return (await judge.arun("t")).output


# Each of these must be an error, or its comment is one.
judge.run("t").output.sell  # type: ignore  # noqa: B018
Agent("a", tool=[])  # type: ignore
flow.run("t", thred="ann")  # type: ignore
