"""From a customer's message to a post: python examples/content_pipeline.py "ann@example.com: I love the new tent"

No model sees an address or a phone number. A draft that the judge never passes goes to an editor, and is not published.
"""

import re
import sys

from pydantic import BaseModel

from troupeflow import Agent, Context, Function, Loop, Router, Sequential, WorkflowState


class Verdict(BaseModel):
    ready: bool
    advice: str


class Content(WorkflowState):
    material: str
    draft: str
    verdict: Verdict


def redact(text: str) -> str:
    return re.sub(r"[\w.+-]+@[\w.-]+\w|\+?\d[\d -]{7,}\d", "[removed]", text)


def publish(context: Context) -> str:
    return f"Published: {context.state['draft']}"


def hold(context: Context) -> str:
    return f"For an editor ({context.state['verdict'].advice}): {context.state['draft']}"


def is_ready(context: Context) -> str:
    return "publish" if context.state["verdict"].ready else "hold"


writer = Agent(
    "writer", "Write a short post. Heed any verdict.", reads=["material", "draft", "verdict"], writes="draft"
)
judge = Agent(
    "judge", "Is the draft true to the material?", reads=["material", "draft"], output=Verdict, writes="verdict"
)
polish = Loop(Sequential([writer, judge]), until=lambda it: it.ready, max_rounds=3, out_of_rounds="keep", sees=[])
finish = Router({"publish": publish, "hold": hold}, choose=is_ready)
flow = Sequential([Function(redact, writes="material"), polish, finish], state=Content)

if __name__ == "__main__":
    print(flow.run(sys.argv[1]).output)
