"""Seeded, nested workflows with failures, retries, approvals, undo, typed state and conditions that read the world."""

import random
from dataclasses import dataclass, field
from typing import Annotated

from langgraph.types import interrupt

from tests.support.random_agents import TEAMS, agent, short, team
from troupeflow import (
    Competitive,
    Context,
    Function,
    Loop,
    Map,
    Pipeline,
    PlanExec,
    Reflexion,
    Router,
    Sequential,
    Setback,
    WorkflowState,
)

EDITED = "edited by hand"
# From this seed on, workflows also have tools, questions, teams of agents, a judge and skipped items.
VARIED = 1_000_000
# The patterns with a function of their own, which a fork may edit too.
SALTED = ("competition", "router", "map")
# Compiled for each function, so that an edit of `salt` is an edit of code.
FUNCTION = """
async def work(value, context: Context):
    {ask}
    seen = [value, bool(context.feedback), {seen}]
    world.do("call", {name!r}, context.step, context.attempt, {salt}, short([seen, context.feedback]))
    result = {result}
    if {fails}:
        raise RuntimeError("it broke")
    {update}
    if {books}:
        world.do("book", {name!r}, context.step, result)
    return result
"""


def add_notes(notes, more):
    return [*notes, *(more if isinstance(more, list) else [more])]


class Notes(WorkflowState):
    notes: Annotated[list[str], add_notes]


class World:
    """All that a workflow has done outside itself."""

    def __init__(self, on_effect=None, effects=()):
        self.effects, self._on_effect = list(effects), on_effect

    def do(self, *effect):
        self.effects.append(effect)
        if self._on_effect:
            self._on_effect(effect)

    def has(self, *start):
        return any(effect[: len(start)] == start for effect in self.effects)

    @property
    def calls(self):
        return sorted((effect[1:] for effect in self.effects if effect[0] == "call"), key=repr)

    @property
    def bookings(self):
        booked = set()
        for kind, *booking in self.effects:
            if kind in ("book", "undo"):
                (booked.add if kind == "book" else booked.discard)(tuple(booking))
        return sorted(booked)

    def fingerprint_parts(self):
        return ()


@dataclass
class Spec:
    name: str
    kind: str
    traits: set = field(default_factory=set)
    members: list = field(default_factory=list)
    needs: list = field(default_factory=list)
    salt: int = 0
    repeats: bool = False
    """It may run at several paths, or several times at one."""
    reads: str = ""

    def walk(self):
        yield self
        for member in self.members:
            yield from member.walk()


def random_spec(seed):
    rng, names = random.Random(seed), []

    def some(**chances):
        return {trait for trait, chance in chances.items() if rng.random() < chance}

    def leaf(may_fail, repeats, kind=None):
        names.append(name := f"n{len(names)}")
        traits = some(before=0.07, after=0.07, writes=0.45, state=0.45, clock=0 if repeats else 0.1)
        if (kind := kind or rng.choice(["function", "function", "agent"])) == "function":
            traits |= some(flaky=0.12, books=0.2, updates=0.2, checked=0.08, reads=0.3, fails=0.4 * may_fail)
            traits |= some(steady=0.5)
        return Spec(name, kind, traits, repeats=repeats, reads=rng.choice(names))

    def any_spec(depth, may_fail, repeats):
        if depth == 3 or len(names) > 6 or (depth and rng.random() < 0.5):
            return leaf(may_fail, repeats)
        kind = rng.choice(["chain", "chain", "competition", "dag", "loop", "plan", "router", "checked chain", "map"])
        names.append(name := f"n{len(names)}")
        # Which steps of a failing DAG get to run depends on timing, so failures there are always caught further in.
        may_fail = {"competition": 1, "plan": 1, "dag": 0, "map": 0}.get(kind, may_fail)
        itself, repeats = repeats, repeats or kind in ("loop", "plan", "checked chain", "map")
        members = [
            any_spec(depth + 1, may_fail, repeats) for _ in range(1 if kind in ("loop", "map") else rng.randint(1, 3))
        ]
        if kind in ("competition", "plan"):
            members.append(leaf(0, repeats))
        if kind == "checked chain":
            members.append(Spec(f"{name}end", "function", repeats=True))
        needs = [[each.name for each in members[:n] if rng.random() < 0.5] for n in range(len(members))]
        return Spec(name, kind, some(before=0.05, after=0.05), members, needs, repeats=itself)

    def vary(spec):
        if spec.kind == "agent":
            spec.kind = rng.choice(["agent", "agent", *TEAMS])
            spec.traits |= {"tool", rng.choice(["", "approved tool", "workflow tool" * (spec.kind == "agent")])}
        elif spec.kind == "function":
            spec.traits |= some(asks=0.15)
        elif spec.kind == "loop":
            spec.kind = rng.choice(["loop", "reflexion", "reflexion"])
        elif spec.kind == "map" and spec.members[0].kind == "function":
            spec.traits.add("skips")
            spec.members[0].traits.add("fails")

    root = any_spec(0, 0.2, False)
    for each in root.walk() if seed >= VARIED else ():
        vary(each)
    return root


def build(spec, world, forced=None, **options):
    """`forced` names a function that gives `EDITED`, as if a fork had edited its entry."""
    name, traits = spec.name, spec.traits
    options |= {"approve": sorted(traits & {"before", "after"})}
    if "clock" in traits:
        options["input"] = lambda workspace: "late" if world.has("call", name) else "early"
    if spec.kind in ("function", "agent"):
        options["writes"] = "notes" if "writes" in traits else None
        return agent(spec, world, options) if spec.kind == "agent" else function(spec, world, forced == name, options)
    if spec.kind in TEAMS:
        return team(spec, world, options)
    members = [build(member, world, forced) for member in spec.members]
    return pattern(spec, world, members, options | {"name": name})


def function(spec, world, forced, options):
    name, traits = spec.name, spec.traits
    seen = ["context.state['notes']"] * ("state" in traits)
    looks = f"[context.workspace[it].value if it.endswith({spec.reads!r}) else it for it in sorted(context.workspace)]"
    seen += [looks] * ("reads" in traits)
    fails = [f"int(short([value, {spec.salt}]), 16) % 3"] * ("fails" in traits)
    fails += ["context.attempt == 1"] * ("flaky" in traits)
    # After a steady step the input is as it was, so only what a step reads can carry an edit to it.
    varying = "0" if "steady" in traits else "seen"
    source = FUNCTION.format(
        name=name,
        salt=spec.salt,
        seen=", ".join(seen),
        result=repr(EDITED)
        if forced
        else f"f'{name}:{{short([{varying}, {spec.salt}])}}' + '!' * bool(context.feedback)",
        fails=not forced and " or ".join(fails or ["False"]),
        update=f"context.update(notes=[{name!r}])" if "updates" in traits else "pass",
        books="books" in traits,
        ask="value = [value, interrupt('Which?')]" if "asks" in traits else "pass",
    )
    scope = {"world": world, "short": short, "Context": Context, "interrupt": interrupt, "__name__": "generated"}
    exec(source, scope)

    async def undo(entry):
        world.do("undo", name, entry.path, entry.value)

    options["compensate"] = undo if "books" in traits else None
    options["check"] = (lambda value: value.endswith("!") or value == EDITED) if "checked" in traits else None
    return Function(scope["work"], name=name, retries=len(traits & {"flaky", "checked"}), **options)


def pattern(spec, world, members, options):
    name, names = spec.name, [member.name for member in members]
    if spec.kind == "competition":
        return Competitive(members, merge=salted(spec.salt), **options)
    if spec.kind == "map":
        on_failure = "skip" if "skips" in spec.traits else "fail"
        item = salted(spec.salt)
        return Map(members[0], over=lambda value: ["same", item(value)], on_failure=on_failure, **options)
    if spec.kind == "reflexion":
        return Reflexion(members[0], judge=judge, max_rounds=2, **options)
    if spec.kind == "router":
        return Router(dict(zip(names, members, strict=True)), choose=chooser(names, spec.salt), **options)
    if spec.kind == "checked chain":
        return Sequential(members, check=lambda value: value.endswith("!"), retries=1, **options)
    if spec.kind == "dag":
        flow = Pipeline(**options)
        for member, needs in zip(members, spec.needs, strict=True):
            flow.add(member.name, member, needs=needs)
        return flow
    if spec.kind == "plan":
        return PlanExec(agents=members, planner=planner(names, spec.needs), max_replans=4, **options)
    if spec.kind == "loop":
        return loop(name, world, members[0], not spec.repeats, options)
    return Sequential(members, **options)


def salted(salt):
    return (lambda value: short([value, salt])) if salt else short


async def judge(answer):
    return {"passed": int(short(answer), 16) % 3 == 0, "lesson": short(answer)}


def chooser(names, salt):
    async def choose(value):
        return names[(int(short(value), 16) + salt) % len(names)]

    return choose


def planner(names, needs):
    steps = [{"id": it, "task": "do", "agent": it, "needs": needed} for it, needed in zip(names, needs, strict=True)]

    async def plan(given):
        if not isinstance(given, Setback):
            return {"steps": steps[:-1]}
        return {"steps": [step | {"agent": names[-1]} for step in steps if step["id"] in given.failed]}

    return plan


def loop(name, world, body, watches, options):
    """Two rounds. With `watches`, it polls until a flag exists, which the second round sets."""

    async def count(value, context: Context):
        number = 2 if context.step.split("/")[-2].endswith("#2") else 1
        world.do("flag", name, number)
        return {"round": number, "value": short(value)}

    def is_over(value):
        return value["round"] == 2 or (watches and world.has("flag", name, 2))

    rounds = Sequential([body, Function(count, name=f"{name}count")], name=f"{name}round")
    return Loop(rounds, until=is_over, max_rounds=3, **options)
