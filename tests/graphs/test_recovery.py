import asyncio
import threading

import pytest

from tests.support.steps import fails, fails_at_first, noted, steps_with
from troupeflow import (
    Agent,
    Competitive,
    Context,
    Function,
    Loop,
    ModelError,
    Pipeline,
    PlanExec,
    RunFailed,
    Sequential,
)
from troupeflow.engine import backoff
from troupeflow.testing import ScriptedModel, tool_call


def undoable(name, calls, fn=None, **options):
    return noted(name, calls, fn, compensate=lambda entry: calls.append(f"undo {name}"), **options)


def test_functions_retry_only_when_asked():
    with pytest.raises(RunFailed):
        Function(fails_at_first()).run("go")

    def third_time(context: Context):
        assert context.attempt == 3
        return "ok"

    assert Function(third_time, retries=2).run("go").output == "ok"


def test_waits_grow_with_jitter_and_honour_retry_after(monkeypatch):
    waits, sleep = [], asyncio.sleep

    async def noting(seconds):
        waits.extend([seconds] * bool(seconds))
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", noting)
    monkeypatch.setattr(backoff, "FIRST_WAIT_FOR_A_SERVICE", 1)
    busy = [ModelError("busy", passing=True) for _ in range(3)]
    Agent("a", model=ScriptedModel([*busy, ModelError("slow", passing=True, retry_after=40), "ok"]), retries=4).run(
        "go"
    )
    assert all(low < wait < high for wait, (low, high) in zip(waits, [(0.5, 1), (1, 2), (2, 4), (40, 41)], strict=True))
    with pytest.raises(RunFailed):
        Agent("a", model=ScriptedModel([ModelError("tomorrow", passing=True, retry_after=86400), "ok"])).run("go")


def test_an_async_step_that_times_out_is_retried_and_a_sync_one_is_abandoned():
    async def slow_once(context: Context):
        await asyncio.sleep(60 if context.attempt == 1 else 0)
        return context.attempt

    assert Function(slow_once, timeout=0.2, retries=1).run("go").output == 2
    release, calls = threading.Event(), []
    stuck = Function(lambda _: calls.append(1) or release.wait(), timeout=0.05, retries=3)
    with pytest.raises(RunFailed, match=r"took over 0\.05 s"):
        Sequential([stuck], retries=3).run("go")
    release.set()
    assert calls == [1]


def test_a_pattern_that_retries_keeps_finished_steps_unless_its_own_check_failed():
    calls = []
    Sequential([noted("a", calls), noted("b", calls, fails_at_first())], retries=1).run("go")
    assert calls == ["a", "b", "b"]
    calls = []
    Sequential([undoable("a", calls)], retries=1, check=lambda _: len(calls) > 1).run("go")
    assert calls == ["a", "undo a", "a"]


def test_a_failure_undoes_newest_first_drops_what_read_it_and_a_resume_does_it_again():
    calls = []
    inner = Sequential([undoable("b", calls), noted("reader", calls)], name="in")
    flow = Sequential([noted("kept", calls), undoable("a", calls), inner, noted("last", calls, fails_at_first())])
    with pytest.raises(RunFailed, match="not yet") as caught:
        flow.run("go")
    run = caught.value.run
    assert (calls[-2:], list(run.workspace)) == (["undo b", "undo a"], ["kept"])
    assert steps_with(run, "step_compensated") == ["in/b", "a"]
    calls.clear()
    assert (run.resume().output, calls) == ("ok", ["a", "b", "reader", "last"])


def test_an_undo_that_fails_is_reported_and_the_rest_still_run():
    calls = []
    flow = Sequential([undoable("a", calls), noted("b", calls, compensate=fails("no refund")), fails()])
    with pytest.raises(RunFailed, match="Undoing 'b' failed too: RuntimeError: no refund") as caught:
        flow.run("go")
    assert calls[-1] == "undo a"
    assert [bool(event.error) for event in caught.value.run.events if event.type == "step_compensated"] == [True, False]


def test_an_undone_pattern_is_done_again_whole():
    calls = []
    booking = Sequential([noted("a", calls)], compensate=lambda entry: calls.append("undo"))
    with pytest.raises(RunFailed) as caught:
        Sequential([booking, fails_at_first()]).run("go")
    caught.value.run.resume()
    assert calls == ["a", "undo", "a"]


def test_an_undone_tool_workflow_is_done_again_without_asking_the_model_again():
    calls, model = [], ScriptedModel([tool_call("book", task="x"), "booked"])
    with pytest.raises(RunFailed) as caught:
        Sequential([Agent("a", model=model, tools=[undoable("book", calls)]), fails_at_first()]).run("go")
    assert (caught.value.run.resume().output, calls) == ("ok", ["book", "undo book", "book"])


def test_steps_that_a_replan_discards_are_undone_with_what_was_made_from_them():
    calls = []
    agents = [undoable("hotel", calls), undoable("taxi", calls), undoable("visa", calls), noted("bad", [], fails())]

    def assign(name, agent, *needs, task="t"):
        return {"id": name, "task": task, "agent": agent, "needs": needs}

    first = [assign("h", "hotel"), assign("t", "taxi", "h"), assign("v", "visa"), assign("x", "bad", "t", "v")]
    planner = ScriptedModel([first, "why", {"steps": [assign("h", "hotel", task="another")], "drop": ["x"]}])
    PlanExec(planner=planner, agents=agents).run("go")
    assert calls[3:] == ["undo taxi", "undo hotel", "hotel", "taxi"]


def test_a_fork_never_undoes_what_it_inherited():
    calls = []
    first = undoable("a", calls)
    run = Sequential([first]).run("go")
    with pytest.raises(RunFailed):
        run.fork(flow=Sequential([first, undoable("b", calls), fails()])).resume()
    assert calls == ["a", "b", "undo b"]


@pytest.mark.parametrize("how", ["cancel", "task"])
async def test_cancelling_freezes_a_nested_loop_with_one_final_event(how, checkpointer):
    count, going = [0], asyncio.Event()

    async def tick(n):
        count[0] += 1
        if n == 3 and not going.is_set():
            going.set()
            await asyncio.sleep(60)
        return n + 1

    undos = []
    loop = Loop(Function(tick, compensate=undos.append), until=lambda n: n == 6, max_rounds=9)
    flow = Sequential([Pipeline().add("p", Competitive([loop]))])
    run = await flow.astart(0, checkpointer=checkpointer)
    driving = asyncio.create_task(run.aresume())
    await going.wait()
    if how == "cancel":
        await (await flow.aload(run.id, checkpointer=checkpointer)).acancel()
    else:
        driving.cancel()
    await asyncio.wait([driving])
    await asyncio.sleep(0.02)
    last = "run_cancelled" if how == "cancel" else "run_paused"
    assert [event.type for event in run.events if event.type.startswith("run_")] == ["run_started", last]
    assert (run.events[-1].type, count, undos, len(run.workspace)) == (last, [4], [], 3)
    assert steps_with(run, "step_cancelled") == ["pipeline/p/loop/tick#4", "pipeline/p/loop", "pipeline/p", "pipeline"]
    assert ((await run.aresume()).output, count) == (6, [7])


async def test_after_a_cancel_in_mid_tool_each_call_has_exactly_one_result():
    calls, waiting = [], asyncio.Event()

    async def work(n: int):
        calls.append(n)
        if n == 2 and not waiting.is_set():
            await asyncio.sleep(0.01)
            waiting.set()
            await asyncio.sleep(60)
        return n

    model = ScriptedModel([[tool_call("work", n=1), tool_call("work", n=2)], "ok"])
    run = await Agent("a", model=model, tools=[work]).astart("go")
    driving = asyncio.create_task(run.aresume())
    await waiting.wait()
    await run.acancel()
    assert (await driving).status == "cancelled"
    await run.aresume()
    assert (calls, [message.text for message in model.requests[1][2:]]) == ([1, 2, 2], ["1", "2"])


def test_a_paused_run_can_be_cancelled_and_a_finished_one_stays_done():
    assert noted("a", [], approve="before").run("go").cancel().status == "cancelled"
    assert noted("a", []).run("go").cancel().status == "done"


@pytest.mark.parametrize("trouble", [[ModelError("it declined the request")], ["", "", ""]], ids=["refusal", "empty"])
def test_a_resume_after_the_models_failure_runs_no_tool_again(trouble):
    paid = []

    def pay():
        """Pay."""
        paid.append(1)

    with pytest.raises(RunFailed) as failure:
        Agent("a", model=ScriptedModel([tool_call("pay"), *trouble, "Paid."]), tools=[pay]).run("Pay.")
    assert (failure.value.run.resume().output, paid) == ("Paid.", [1])
