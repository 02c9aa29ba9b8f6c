"""Kills real processes at random moments of a nested workflow, and compares what comes of it with a clean run.

    python -m tests.support.crashing CHECKPOINTER KILLS SEED [compiled]

Each driver is a fork of this process, which has imported everything and started no thread.
"""

import asyncio
import contextlib
import json
import os
import random
import signal
import sys
import time
import traceback
from collections import Counter

import networkx  # noqa: F401  (imported once, not by every fork)
from pydantic import BaseModel

from tests.support.steps import step_task
from troupeflow import Agent, Competitive, Function, Loop, PlanExec, RunFailed, RunNotFound, Sequential
from troupeflow.testing import FunctionModel, tool_call

EFFECT_SECONDS = 0.004


class Quote(BaseModel):
    price: int


def workflow(effect):
    """`effect(name)` is called by each model call, tool, function and undo, under a name of its own."""

    def model(name, reply):
        async def answer(messages):
            number, message = reply(messages)
            await effect(f"{name} {number}")
            return message

        return FunctionModel(answer, model_name=name)

    def step(name, fn=None, undo=False):
        async def work(value):
            await effect(name)
            return fn(value) if fn else f"{name}({value})"

        async def compensate(entry):
            await effect(f"undo {name}")

        return Function(work, name=name, compensate=compensate if undo else None)

    async def lookup(n: int):
        await effect(f"lookup {n}")
        return n

    def scout(messages):
        if messages[-1].type == "tool":
            return "answers", {"price": sum(int(each.text) for each in messages if each.type == "tool")}
        return "calls", [tool_call("lookup", n=1), tool_call("lookup", n=2)]

    def planner(messages):
        def assign(name, agent, *needs):
            return {"id": name, "task": name, "agent": agent, "needs": list(needs)}

        if "<reflection>" in messages[-1].text:
            return "@replan", {"steps": [assign("go", "train"), assign("stay", "inn", "go")], "drop": ["room"]}
        if "<failed" in messages[-1].text:
            return "@reflect", "No flights."
        steps = [assign("go", "plane"), assign("room", "hotel"), assign("stay", "inn", "go", "room")]
        return "@plan", {"steps": [*steps, {"id": "note", "task": "note"}]}

    def closed(value):
        raise RuntimeError("closed")

    def pay(value):
        return value if effect.life else closed(value)

    experts = [step("plane", closed), step("hotel", undo=True), step("train", undo=True), step("inn")]
    worker = model("worker", lambda messages: (step_task(messages) or "@synthesize", f"{len(messages[-1].text)} chars"))

    async def grow(text):
        await effect(f"grow {text.count('!')}")
        return text + "!"

    rivals = [step("a"), Loop(grow, until=lambda text: text.endswith("!!"), max_rounds=3), step("c")]
    return Sequential(
        [
            Agent("scout", model=model("scout", scout), tools=[lookup], output=Quote),
            step("typed", lambda quote: quote.price),
            Sequential([PlanExec(planner=model("planner", planner), model=worker, agents=experts)], name="trip"),
            Competitive(rivals, lead=model("lead", lambda _: ("@merge", {"choice": 2}))),
            step("card", undo=True),
            step("pay", pay),
        ]
    )


def recorded(run):
    """The effects whose outcome the journal holds, each as `life name`."""
    life, names = 0, []
    for record in run._journal.ledger.records:
        kind, last = record["type"], record["step"].rpartition("/")[2]
        author = {"go": "train", "room": "hotel"}.get(last, last)
        if kind == "run_failed":
            life += 1
        elif kind == "reply":
            turn = ("calls" if "tool_calls" in record["message"] else "answers") if last == "scout" else last
            names.append(f"{life} {record['model']} {turn}")
        elif kind == "tool_returned":
            names.append(f"{life} lookup {record['value']}")
        elif kind == "step_completed" and record["kind"] == "function":
            grown = f"grow {record['value'].count('!') - 1}" if last.startswith("grow") else None
            names.append(f"{life} {grown or record['author']}")
        elif kind == "step_failed" and record["origin"][-1:] in (["plane"], ["pay"]):
            names.append(f"{life} {record['origin'][-1]}")
        elif kind == "step_compensated":
            names.append(f"{life} undo {author}")
    return names


def drive_run(flow, checkpointer, run_id):
    """Yields the run before each attempt to finish it, and at its end."""
    try:
        run = flow.load(run_id, checkpointer=checkpointer)
    except RunNotFound:
        run = flow.start("go", checkpointer=checkpointer, run_id=run_id)
    yield run
    while run.status != "done":
        with contextlib.suppress(RunFailed):
            run.resume()
        yield run


def drive_compiled(flow, checkpointer, run_id):
    graph, thread = flow.compile(checkpointer), {"configurable": {"thread_id": run_id}}
    if not graph.get_state(thread).values:
        graph.invoke({"task": "go"}, thread, interrupt_after=["@enter"])
    while True:
        state = graph.get_state(thread)
        yield flow.load(state.values["run_id"], checkpointer=checkpointer)
        if not state.tasks:
            return
        with contextlib.suppress(RunFailed):
            graph.invoke(None, thread)


def drive(driver, checkpointer, run_id, pipe):
    def tell(**news):
        os.write(pipe, json.dumps(news).encode() + b"\n")

    async def effect(name):
        tell(effect=f"{effect.life} {name}")
        await asyncio.sleep(EFFECT_SECONDS)

    for run in driver(workflow(effect), checkpointer, run_id):
        tell(recorded=recorded(run))
        effect.life = sum(event.type == "run_failed" for event in run.events)
        assert effect.life <= 1
    assert isinstance(run.workspace["scout"].value, Quote)
    assert [event.seq for event in run.events] == list(range(1, len(run.events) + 1))
    entries = sorted((path, repr(entry.value)) for path, entry in run.workspace.items())
    tell(recorded=recorded(run), result=[run.output, entries, run.usage.calls])


def one_process(driver, checkpointer, run_id, kill_at=None, delay=0):
    """All that a driver told, until it ended or was killed `delay` seconds after it began the effect `kill_at`."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            drive(driver, checkpointer, run_id, writing)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writing)
    told = []
    with os.fdopen(reading) as lines:
        for line in lines:
            told.append(json.loads(line))
            if kill_at and told[-1].get("effect") == kill_at:
                time.sleep(delay)
                os.kill(pid, signal.SIGKILL)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert exit_code in (0, -signal.SIGKILL), f"the driver of {run_id} exited with {exit_code}"
    return told, exit_code != 0


def effects_in(told):
    return [news["effect"] for news in told if "effect" in news]


def survive(driver, checkpointer, kills, seed):
    rng = random.Random(seed)
    clean, _ = one_process(driver, checkpointer, f"{seed}-clean")
    effects, result = effects_in(clean), clean[-1]["result"]
    assert sorted(effects) == sorted(clean[-1]["recorded"]) == sorted(set(effects)), "effects and records must pair up"
    killed_in, runs, repeated = [], 0, 0
    must_hit = ["0 planner @replan", "0 undo hotel", "0 undo card"]
    while len(killed_in) < kills:
        runs += 1
        targets = sorted(must_hit if runs == 1 else rng.sample(effects, 4), key=effects.index)
        done = Counter()
        for target in [*targets[: kills - len(killed_in)], None]:
            delay = rng.uniform(0, EFFECT_SECONDS * (0.5 if runs == 1 else 2))
            told, killed = one_process(driver, checkpointer, f"{seed}-{runs}", target, delay)
            again = set(effects_in(told)) & set(told[0]["recorded"])
            assert not again, f"recorded, and yet done again: {again}"
            done.update(effects_in(told))
            killed_in += [target] * killed
        assert told[-1]["result"] == result, f"run {runs} differs from a clean one"
        assert sorted(done) == sorted(told[-1]["recorded"]) == sorted(effects)
        repeated += done.total() - len(effects)
    return {"kills": len(killed_in), "runs": runs, "in_flight_repeated": repeated, "killed_in": sorted(set(killed_in))}


if __name__ == "__main__":
    driver = drive_compiled if sys.argv[4:] == ["compiled"] else drive_run
    print(json.dumps(survive(driver, sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))))
