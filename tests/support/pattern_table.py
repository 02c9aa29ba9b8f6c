"""Every pattern, built small on a given model, for the tests that must hold for all of them."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

import troupeflow as tf
from tests.support.model_server import Say

TASK = "Compare 飞书 and 钉钉 in one sentence."
FINDING = "飞书 has shared documents; 钉钉 has attendance."


class Summary(BaseModel):
    sentence: str


def 搜索(query: str) -> str:
    """Look up facts about a product."""
    return "" if query == "nothing" else FINDING


def agent(model, name="资深 研究员", **options):
    return tf.Agent(name, "Be brief.", model=model, **options)


def researcher(model):
    return agent(model, tools=[搜索], max_tool_rounds=2)


def rivals(model):
    return [researcher(model), agent(model, "writer")]


@dataclass
class Pattern:
    """`most_calls` is what the pattern's own caps allow, whatever the model says; None where a plan decides."""

    build: Callable
    most_calls: int | None


# An unusable reply is asked for three times in all, also in each of a researcher's two tool rounds.
ANSWER, RESEARCH = 3, 9
PATTERNS = {
    "Agent": Pattern(researcher, RESEARCH),
    "Agent, typed": Pattern(lambda model: agent(model, output=Summary), ANSWER),
    "Sequential": Pattern(lambda model: tf.Sequential(rivals(model)), RESEARCH + ANSWER),
    "Map": Pattern(lambda model: tf.Sequential([lambda task: [task], tf.Map(researcher(model)), "".join]), RESEARCH),
    "Handoff": Pattern(lambda model: tf.Handoff(rivals(model), max_handoffs=1), 2 * (RESEARCH + 6 * ANSWER)),
    "Pipeline": Pattern(
        lambda model: tf.Pipeline().add("a", researcher(model)).add("b", agent(model), needs=["a"]), RESEARCH + ANSWER
    ),
    "Loop": Pattern(
        lambda model: tf.Loop(researcher(model), until=lambda text: FINDING in text, max_rounds=2), 2 * RESEARCH
    ),
    **{
        f"Competitive, {merge}": Pattern(
            lambda model, merge=merge: tf.Competitive(rivals(model), merge=merge, lead=model), RESEARCH + 2 * ANSWER
        )
        for merge in ("best", "vote", "fusion")
    },
    "PlanExec": Pattern(lambda model: tf.PlanExec(tools=[搜索], model=model, max_replans=1), None),
    "PlanExec, team": Pattern(
        lambda model: tf.PlanExec(agents=[researcher(model)], tools=[搜索], model=model, max_replans=1), None
    ),
    "RolePlay": Pattern(
        lambda model: tf.RolePlay("分析师", "manager", model=model, critic=True, tools=[搜索], max_turns=2), None
    ),
    "Reflexion": Pattern(
        lambda model: tf.Reflexion(researcher(model), judge=model, max_rounds=2), 2 * (RESEARCH + ANSWER)
    ),
    "ReWOO": Pattern(lambda model: tf.ReWOO(tools=[搜索], model=model), 2 * ANSWER),
    "Router": Pattern(
        lambda model: tf.Router({"look": researcher(model), "guess": agent(model)}, choose=model), ANSWER + RESEARCH
    ),
    "Router, by cost": Pattern(lambda model: tf.Router.by_cost(tools=[搜索], model=model), None),
}

PLAN = """```JSON
{"steps": [{"id": "a", "task": "Look up 飞书"}, {"id": "b", "task": "Look up nothing"},]}
```"""


def cooperate(request):
    """Plays each role by the script: it searches before it answers, and one step of its plan finds nothing."""
    text, system = request.text, request["messages"][0]["content"]
    searches = [tool["function"] for tool in request.get("tools", ()) if "搜索" in tool["function"]["description"]]
    if searches and not request.tool_results:
        query = "nothing" if "<your_step>\nLook up nothing" in text else "飞书"
        return Say(calls=[(searches[0]["name"], {"query": query})], reasoning="I should look it up.")
    if '"drop"' in system:
        answer = '{"steps": [{"id": "b", "task": "Look up 钉钉"}]}'
    elif '"args"' in system:
        answer = '{"steps": [{"id": "E1", "tool": "搜索", "args": {"query": "飞书"}}]}'
    elif '"passed"' in system:
        answer = '{"lesson": "", "passed": true}'
    elif '"score"' in system:
        answer = '{"reason": "One search will do.", "score": 0.5}'
    elif '"route"' in system:
        answer = '{"reason": "It needs facts.", "route": "look"}'
    elif "You direct a partner" in system:
        answer = "<TASK_DONE>" if FINDING in text else "Instruction: compare them."
    elif '"steps"' in system:
        answer = PLAN.replace('飞书"', '飞书", "agent": "资深 研究员"') if "资深 研究员" in system else PLAN
    elif '"choice"' in system:
        answer = '{"reason": "It looked things up.", "choice": 1}'
    elif '"sentence"' in system:
        answer = f'Here it is: {{"sentence": "{FINDING}"}}'
    else:
        answer = FINDING if FINDING in text else "I know of no difference."
    return Say(f'<think>{{"draft": 1}}</think>\n{answer}', reasoning="That will do.")
