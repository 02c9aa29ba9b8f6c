"""The two laws, on random workflows: a resumed run gives what an unbroken one gives, and a fork what a fresh one gives.

    python -m tests.support.laws FOLDER FIRST_SEED CASES KILLS

That also kills real processes. Each is a fork of this one, which has imported everything and started no thread.
"""

import asyncio
import contextlib
import copy
import json
import os
import random
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.support.random_workflows import EDITED, SALTED, VARIED, Notes, World, build, random_spec
from troupeflow import Answer, Approve, Budget, RunFailed, RunNotFound, StoreError, Workspace
from troupeflow.engine import backoff
from troupeflow.state.values import as_data

TASK = "the task"


class FailingSaver(InMemorySaver):
    """Stops storing after so many writes, which leaves in the store what a kill would."""

    writes_left = float("inf")

    def put_writes(self, *arguments, **keywords):
        self.writes_left -= 1
        if self.writes_left < 0:
            raise OSError("gone")
        super().put_writes(*arguments, **keywords)


@contextlib.contextmanager
def quick_retries():
    usual, backoff.FIRST_WAIT = backoff.FIRST_WAIT, 0
    try:
        yield
    finally:
        backoff.FIRST_WAIT = usual


def made(spec, world=None, forced=None):
    world = world or World()
    return build(spec, world, forced, state=Notes), world


def answer_to(kind):
    return Answer("this one") if kind == "input" else Approve()


async def finished(run, stepped=False, budget=None):
    with contextlib.suppress(RunFailed):
        while run.status not in ("done", "failed"):
            limit = budget and Budget(calls=run.usage.calls + budget)
            answers = {question.id: answer_to(question.kind) for question in run.pending[:1]}
            await (run.astep if stepped else run.aresume)(answers, budget=limit)
    return run


def result_of(run):
    if run.status != "done":
        return {"failed": run.error.step}
    entries = {path: as_data(entry.value) for path, entry in run.workspace.items()}
    return {"output": as_data(run.output), "notes": run.state["notes"], "workspace": entries}


async def compiled_result(flow):
    graph, thread, given = flow.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}, {"task": TASK}
    try:
        while asked := (state := await graph.ainvoke(given, thread)).get("__interrupt__"):
            given = Command(
                resume={asked[0].id: answer_to(asked[0].value["kind"] if isinstance(asked[0].value, dict) else "input")}
            )
    except RunFailed as failure:
        return {"failed": failure.step}
    entries = {path: as_data(entry.value) for path, entry in Workspace(state["workspace"]).items()}
    return {"output": state["output"], "notes": state["notes"], "workspace": entries}


async def interrupted(spec, rng):
    saver, world = FailingSaver(), World()
    run = await made(spec, world)[0].astart(TASK, checkpointer=saver)
    for writes in rng.randint(0, 12), rng.randint(0, 12), float("inf"):
        saver.writes_left = writes
        with contextlib.suppress(StoreError):
            run = await finished(await made(spec, world)[0].aload(run.id, checkpointer=saver))
    return run, world


async def check_every_way_agrees(seed):
    spec, rng = random_spec(seed), random.Random(seed)
    flow, world = made(spec)
    expected = result_of(await finished(await flow.astart(TASK)))
    assert "failed" not in expected or not world.bookings, "a failed run left bookings"
    for way in "stepped", "budget", "compiled":
        flow, other = made(spec)
        how = {"stepped": True} if way == "stepped" else {"budget": 1}
        got = (
            await compiled_result(flow)
            if way == "compiled"
            else result_of(await finished(await flow.astart(TASK), **how))
        )
        assert got == expected, way
        assert (other.calls, other.bookings) == (world.calls, world.bookings), way
    run, other = await interrupted(spec, rng)
    assert result_of(run) == expected, "resumed"
    assert set(other.calls) == set(world.calls), "resumed"


async def check_a_fork_equals_a_fresh_run(seed):
    spec, rng = random_spec(seed), random.Random(seed)
    flow, before = made(spec)
    parent = await finished(await flow.astart(TASK))
    edited, edits, forced = copy.deepcopy(spec), {}, None
    leaf = rng.choice([each for each in edited.walk() if not each.members or (seed >= VARIED and each.kind in SALTED)])
    path = next((path for path in parent.workspace if path.rpartition("/")[2] == leaf.name), None)
    if path and leaf.kind == "function" and not leaf.repeats and "books" not in leaf.traits and rng.random() < 0.6:
        edits, forced = {path: EDITED}, leaf.name
    elif rng.random() < 0.9:
        leaf.salt += 1
    flow, anew = made(edited, forced=forced)
    fresh = await finished(await flow.astart(TASK))
    flow, world = made(edited)
    fork = await finished(await parent.afork(edits, flow=flow))
    assert result_of(fork) == result_of(fresh), "fork"
    needed = {call for call in set(anew.calls) - set(before.calls) if call[0] != forced}
    assert needed <= set(world.calls), "a fork skipped a call"
    # What was undone must be done again, and so must all of a step if a later attempt of it differs.
    undone = {effect[1] for effect in before.effects if effect[0] == "undo"}
    more_often = Counter(anew.calls) - Counter(before.calls)
    free = (
        undone | {call[0] for call in more_often if call[0] != forced} | {each.name for each in spec.walk() if undone}
    )
    if any(each.kind in ("checked chain", "plan") for each in spec.walk()):  # Their earlier rounds keep no replies.
        free |= {each.name for each in spec.walk() if "workflow tool" in each.traits}
    # A later round's lessons are a part of each step's input, and the steps here do not log them.
    free |= {inner.name for each in spec.walk() if each.kind == "reflexion" for inner in each.walk()}
    if parent.status == "failed":  # Its failures are tried again, as on a resume.
        free |= {each.name for each in spec.walk() if "fails" in each.traits}
    assert not [call for call in set(world.calls) - needed if call[0] not in free], "a fork paid twice"


def in_a_process(work):
    """What `work(tell)` told, until it ended or killed itself."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            asyncio.run(work(lambda news: os.write(writing, json.dumps(news).encode() + b"\n")))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as lines:
        told = [json.loads(line) for line in lines]
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL), "a case failed"
    return told, code != 0


def kill_and_resume(seed, store, most):
    """Gives how many kills there were."""
    spec, rng = random_spec(seed), random.Random(seed)

    def life(run_id, effects, kill_at):
        async def work(tell):
            def on_effect(effect):
                tell(effect)
                if len(world.effects) - len(effects) == kill_at:
                    asyncio.get_running_loop().call_later(delay, os.kill, os.getpid(), signal.SIGKILL)

            flow, world = made(spec, World(on_effect, effects))
            try:
                run = await flow.aload(run_id, checkpointer=store)
            except RunNotFound:
                run = await flow.astart(TASK, checkpointer=store, run_id=run_id)
            tell(result_of(await finished(run)))

        delay = rng.choice([0, rng.uniform(0, 0.004)])
        told, killed = in_a_process(work)
        return [tuple(news) for news in told if isinstance(news, list)], told[-1], killed

    clean, expected, _ = life(f"{seed}-clean", [], None)
    effects, kills = [], 0
    for kill_at in [*(rng.randint(1, 4) for _ in range(most)), None]:
        more, result, killed = life(str(seed), effects, kill_at)
        effects, kills = effects + more, kills + killed
    assert result == expected, f"case {seed} differs after {kills} kills"
    assert set(World(effects=effects).calls) == set(World(effects=clean).calls), f"case {seed} made other calls"
    return kills


def main(folder, first, cases, kills):
    async def check(seeds):
        for seed in seeds:
            try:
                await check_every_way_agrees(seed)
                await check_a_fork_equals_a_fresh_run(seed)
            except Exception as error:
                error.add_note(f"The seed is {seed}.")
                raise

    killed, seed = 0, first
    with quick_retries():
        in_a_process(lambda tell: check(range(first, first + cases)))
        while killed < kills:
            killed += kill_and_resume(seed, Path(folder, f"{seed}.db"), min(3, kills - killed))
            seed += 1
    return {"cases": cases, "kills": killed, "killed_cases": seed - first}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], *map(int, sys.argv[2:]))))
