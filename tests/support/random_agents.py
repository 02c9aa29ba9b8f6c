"""The steps of a random workflow that call a model: agents, with or without tools, and teams of them."""

import hashlib

from troupeflow import Agent, Function, Handoff, ReWOO, RolePlay, Tool
from troupeflow.testing import FunctionModel, tool_call

# Compiled for each agent, so that an edit of `salt` is an edit of code.
TOOL = '''
async def look(text: str):
    """Looks a text up."""
    world.do("call", {name!r}, "look", {salt}, text)
    return short([text, {salt}])
'''
TEAMS = ("handoff", "role play", "rewoo")


def short(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:6]


def look_tool(spec, world):
    exec(
        TOOL.format(name=spec.name, salt=spec.salt), scope := {"world": world, "short": short, "__name__": "generated"}
    )
    if "workflow tool" in spec.traits:
        return Function(scope["look"], name="look")
    return Tool(scope["look"], approve="approved tool" in spec.traits)


def model_of(spec, world, reply, salted=False):
    """Gives `reply(a hash of the prompt, the prompt)`. If `salted`, an edit makes each call a new one."""
    name, salt = spec.name, spec.salt * salted

    async def answer(messages):
        world.do("call", name, salt, said := short([message.text for message in messages]))
        return reply(said, messages)

    return FunctionModel(answer)


def agent(spec, world, options):
    name, traits = spec.name, spec.traits
    options |= {"reads": ["notes"] * ("state" in traits)}
    if "tool" not in traits:
        return Agent(
            name, f"Prompt {spec.salt}", model=model_of(spec, world, lambda said, _: f"{name}:{said}"), **options
        )
    argument = "task" if "workflow tool" in traits else "text"

    def reply(said, messages):
        if sum(message.type == "tool" for message in messages) >= 3:
            return f"{name}:{said}"
        return [tool_call("look", **{argument: f"{said} {number}"}) for number in range(1 + int(said, 16) % 2)]

    model = model_of(spec, world, reply, salted=True)
    return Agent(name, "Look it up.", model=model, tools=[look_tool(spec, world)], **options)


def team(spec, world, options):
    name, options = spec.name, options | {"name": spec.name}
    if spec.kind == "handoff":
        first = model_of(spec, world, lambda said, _: tool_call("transfer_to_second") if int(said, 16) % 3 else said)
        second = model_of(spec, world, lambda said, _: f"{name}:{said}")
        agents = [
            Agent("first", "Pass it on.", model=first),
            Agent("second", f"Prompt {spec.salt}", model=second, description="Answers."),
        ]
        return Handoff(agents, **options)
    if spec.kind == "role play":
        user = model_of(spec, world, lambda said, _: f"Instruction: {said}\nInput: None")
        helper = model_of(spec, world, lambda said, _: f"Solution: {said}\nNext request.")
        settings = {"user_model": user, "assistant_model": helper, "constraints": f"Rule {spec.salt}"}
        return RolePlay("helper", "asker", specify=False, max_turns=2, **settings, **options)

    async def plan(given):
        calls = [{"text": short(given)}, {"text": "#E1"}]
        return {"steps": [{"id": f"E{n}", "tool": "look", "args": args} for n, args in enumerate(calls, 1)]}

    model = model_of(spec, world, lambda said, _: f"{name}:{said}")
    return ReWOO(tools=[look_tool(spec, world)], planner=plan, model=model, **options)
