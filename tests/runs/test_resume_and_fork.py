"""A resumed run gives what an unbroken one gives. A fork gives what a fresh run gives."""

import asyncio
import datetime
import itertools
import re
import threading
import time
import warnings

import numpy
import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.random_workflows import Notes
from tests.support.steps import fails, noted, plan, says, step_task
from troupeflow import (
    Agent,
    Approve,
    Competitive,
    Context,
    Function,
    Loop,
    Map,
    ModelError,
    Pipeline,
    PlanExec,
    Reflexion,
    RunFailed,
    Sequential,
    Setback,
)
from troupeflow.testing import FunctionModel, ScriptedModel


def F(name, fn, **options):
    return Function(fn, name=name, **options)


@pytest.mark.filterwarnings("ignore:.*`until` changed")  # It reads the flag, which has changed.
def test_a_loops_condition_is_asked_once_for_each_round(checkpointer):
    flag, asked = [], []

    def poll(number):
        flag.extend([True] * (number == 3))
        return number + 1

    flow = Sequential(
        [Loop(poll, until=lambda n: asked.append(n) or bool(flag), max_rounds=9), F("end", int, approve="before")]
    )
    run = flow.start(0, checkpointer=checkpointer)
    while not run.pending:
        run = flow.load(run.id, checkpointer=checkpointer).step()
    assert (run.resume({"q1": Approve()}).output, asked) == (4, [1, 2, 3, 4])


def test_an_input_that_reads_a_clock_is_chosen_once(checkpointer):
    paid, clock = [], itertools.count()
    flow = Sequential([F("pay", paid.append, input=lambda _: next(clock)), F("end", str, approve="before")])
    run = flow.run("t", checkpointer=checkpointer)
    assert (flow.load(run.id, checkpointer=checkpointer).resume({"q1": Approve()}).status, paid) == ("done", [0])


def test_a_failed_steps_input_is_chosen_anew():
    source = ["x"]
    with pytest.raises(RunFailed) as caught:
        F("read", int, input=lambda _: source[0]).run("t")
    source[0] = "7"
    assert caught.value.run.resume().output == 7


@pytest.mark.parametrize(
    "look",
    [
        lambda workspace: "scan/warning" in workspace,
        lambda workspace: workspace.get("scan/warning") is not None,
        lambda workspace: len(list(workspace)) > 1,
        lambda workspace: len(workspace) > 1,
    ],
)
def test_a_read_that_found_nothing_is_a_read(look):
    def flow(warns):
        def scan(context: Context):
            if warns:
                context.workspace.write("warning", "!")
            return "same"

        def report(context: Context):
            return look(context.workspace)

        return Sequential([scan, Sequential([report])])

    fork = flow(False).run("t").fork(flow=flow(True)).resume()
    assert (fork.output, list(fork.reruns)) == (True, ["scan", "sequential/report"])
    assert fork.fork(flow=flow(False)).resume().output is False


def test_an_entrys_details_count_only_for_a_step_that_reads_them():
    def flow(second):
        def ballots(context: Context):
            return context.workspace["vote/@merge"].details["ballots"]["c"]

        def value(context: Context):
            return context.workspace["vote/@merge"].value

        rivals = [F("a", lambda _: "x"), F("b", lambda _: "x"), F("c", lambda _: second)]
        return Sequential([Competitive(rivals, merge="vote", name="vote"), value, ballots])

    fork = flow("y").run("t").fork(flow=flow("z")).resume()
    assert (fork.output, "value" in fork.reruns) == ("z", False)


def test_a_judge_is_asked_again_when_the_question_changes_and_the_answer_does_not():
    judge = FunctionModel(lambda messages: {"passed": "easy" in messages[-1].text, "lesson": "no"})
    run = Sequential([F("ask", lambda _: "easy"), Reflexion(lambda _: "42", judge=judge, max_rounds=1)]).run("t")
    assert (run.output.passed, run.fork({"ask": "hard"}).resume().output.passed) == (True, False)


def test_a_date_in_place_of_its_text_is_a_change():
    def kind(value: datetime.date | int):
        return type(value).__name__

    run = Sequential([F("day", lambda _: "2026-01-02"), kind]).run("t")
    assert (run.output, run.fork({"day": datetime.date(2026, 1, 2)}).resume().output) == ("str", "date")


async def slow(value):
    await asyncio.sleep(0.05)
    return "mended"


MENDS = {
    "code": (F("try", fails()), F("try", lambda _: "mended"), {}),
    "timeout": (F("try", slow, timeout=0.001), F("try", slow, timeout=30), {}),
    "input": (F("try", lambda text: "mended" if text == "good" else 1 / 0), None, {"edits": {"source": "good"}}),
}


def planned(member):
    def planner(given):
        agent = "fallback" if isinstance(given, Setback) else "try"
        return {"steps": [{"id": "try", "task": "do", "agent": agent}]}

    return PlanExec(agents=[member, F("fallback", lambda _: "fallback")], planner=planner, name="outer")


def competing(member):
    return Competitive([member, F("b", lambda _: "fallback")], merge=lambda got: next(iter(got.values())), name="outer")


@pytest.mark.parametrize("pattern", [planned, competing])
@pytest.mark.parametrize("what", MENDS)
def test_a_failure_is_kept_only_while_its_causes_are(pattern, what):
    broken, mended, how = MENDS[what]
    source = F("source", lambda _: "bad")
    run = Sequential([source, pattern(broken)]).run("t")
    assert (run.output, run.fork().resume().reruns) == ("fallback", {})
    fork = run.fork(flow=Sequential([source, pattern(mended or broken)]), **how).resume()
    assert (fork.output, sorted(fork.workspace)[1].startswith("outer/@")) == ("mended", True)
    assert "outer/@replan" not in fork.workspace


def insist(text):
    return "mended" if text == "good" else 1 / 0


def undone_step(text):
    return Sequential([F("book", lambda _: text, compensate=lambda entry: None), insist], name="try")


def mapping(text):
    return Sequential([Map(F("a", str), over=lambda _: [text]), F("join", "".join), insist], name="try")


def cut_short(text):
    async def wait(_):
        await asyncio.sleep(0 if text == "good" else 30)
        return "mended"

    return Sequential([wait], name="try", timeout=1)


@pytest.mark.parametrize("member", [undone_step, mapping, cut_short])
def test_an_edit_is_seen_in_a_step_that_a_replan_left_no_result_of(member):
    run = planned(member("bad")).run("t")
    assert (run.output, run.fork().resume().reruns) == ("fallback", {})
    assert run.fork(flow=planned(member("good"))).resume().output == "mended"
    assert run.fork().resume().fork(flow=planned(member("good"))).resume().output == "mended"


def test_a_step_with_notes_is_not_paid_for_again_in_a_pattern_that_was_retried():
    def flow(mark):
        def note(text, context: Context):
            context.workspace.write("hint", "kept")

        def end(_, context: Context):
            return context.workspace["note/hint"].value + mark * bool(context.feedback)

        return Sequential([note, end], check=lambda text: text.endswith(("!", "?")), retries=1)

    run = flow("!").run("t")
    fork = run.fork(flow=flow("?")).resume()
    assert (fork.output, list(fork.reruns)) == ("kept?", ["end"])
    assert run.fork({"note/hint": "edited"}, flow=flow("?")).resume().output == "edited?"


@pytest.mark.parametrize("pattern", [planned, competing])
def test_a_failed_step_that_rerun_names_runs(pattern, tmp_path):
    run = pattern(F("try", lambda _: (tmp_path / "file").read_text())).run("t")
    (tmp_path / "file").write_text("mended")
    assert (run.output, run.fork(rerun="try").resume().output) == ("fallback", "mended")


def test_an_outage_is_not_kept():
    model = ScriptedModel([ModelError("down", passing=True), "back"])
    run = competing(Agent("try", model=model, retries=0)).run("t")
    assert (run.output, run.fork().resume().output) == ("fallback", "back")


def test_an_edit_before_a_setback_replays_it_and_one_after_it_does_not():
    model = FunctionModel(lambda m: ModelError("no") if step_task(m) == "do b" else m[-1].text[-30:])
    replies = {"<reflection>": plan("c<a", "d<c", drop=["b"]), "<failed": "why", "": plan("a", "b<a")}
    planner = FunctionModel(lambda m: next(reply for sign, reply in replies.items() if sign in m[-1].text))
    run = PlanExec(model=model, planner=planner).run("t")
    assert list(run.fork({"c": "MINE"}).resume().reruns) == ["d"]
    fork = run.fork({"a": "MINE"}).resume()
    assert (list(fork.reruns), fork.plan) == (["b", "@reflect", "@replan", "c", "d"], run.plan)


def test_a_step_given_to_another_agent_runs_again():
    flow = planned(F("try", lambda _: "first"))
    other = {"steps": [{"id": "try", "task": "do", "agent": "fallback"}]}
    assert flow.run("t").fork({"@plan": other}).resume().output == "fallback"


def test_a_function_put_in_anothers_place_is_stale_and_resume_warns_once(checkpointer):
    end = F("end", str, approve="before")
    run = Sequential([lambda text: text + "!", end]).run("t", checkpointer=checkpointer)
    loaded = Sequential([lambda text: text.upper(), lambda text: text + "!", end]).load(
        run.id, checkpointer=checkpointer
    )
    assert (run.stale, loaded.stale) == ([], ["lambda"])
    with pytest.warns(UserWarning, match="'lambda': its code changed") as caught:
        loaded.resume().resume({loaded.pending[0].id: Approve()})
    assert len(caught) == 1


def test_numpys_false_fails_a_check():
    with pytest.raises(RunFailed, match="check"):
        F("a", len, check=lambda n: numpy.int64(n) > 5).run("t")


@pytest.mark.parametrize(
    ("check", "warns"),
    [
        (lambda text: re.search("x", text), 1),
        (re.compile("x").search, 1),
        (lambda text: len(text) > 5 or "Too short.", 1),
        (lambda text: None, 0),
        (lambda text: re.search("t", text), 0),
    ],
)
def test_a_check_that_may_have_meant_no_passes_with_one_warning(check, warns):
    flow = F("a", str, check=check)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [flow.run("t").status, flow.run("t").status] == ["done", "done"]
    assert sum("counts as a pass" in str(each.message) for each in caught) == warns


class Hotel:
    def __init__(self):
        self.rooms, self.numbers = [], itertools.count(1)

    def book(self, _):
        self.rooms.append(room := next(self.numbers))
        return room

    def step(self, fn=None, **options):
        return F("book", fn or self.book, compensate=self.undo, **options)

    def undo(self, entry):
        self.rooms.remove(self.rooms[-1] if entry.details.get("unfinished") else entry.value)


def test_a_booking_that_fails_its_check_is_undone():
    hotel = Hotel()
    assert (hotel.step(retries=2, check=lambda room: room == 3).run("t").output, hotel.rooms) == (3, [3])
    with pytest.raises(RunFailed):
        hotel.step(retries=2, check=lambda _: False).run("t")
    assert hotel.rooms == [3]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_booking_that_times_out_is_undone(is_async):
    hotel = Hotel()

    async def hang(value):
        hotel.book(value)
        await asyncio.sleep(30)

    with pytest.raises(RunFailed, match="took over"):
        hotel.step(hang if is_async else lambda it: time.sleep(0.2) or hotel.book(it), timeout=0.05).run("t")
    assert (hotel.rooms, next(hotel.numbers)) == ([], 2)


def test_a_competitor_that_is_called_off_is_undone():
    hotel, booked = Hotel(), threading.Event()

    async def hang(_):
        booked.set()
        await asyncio.sleep(30)

    rivals = [Sequential([hotel.step(), hang]), F("quick", lambda _: booked.wait(30) and "quick")]
    run = Competitive(rivals, first=1, merge=list).run("t")
    assert (run.output, hotel.rooms, next(hotel.numbers)) == (["quick"], [], 2)


async def test_a_resume_after_a_cancel_waits_for_the_blocked_call_and_takes_its_result(checkpointer):
    began, release, calls = threading.Event(), threading.Event(), []

    def blocked(value, context: Context):
        calls.append(value)
        began.set()
        release.wait(30)
        context.workspace.write("late", 1)
        return "first"

    flow = Sequential([blocked])
    run = await flow.astart("t", checkpointer=checkpointer)
    going = asyncio.create_task(run.aresume())
    await asyncio.to_thread(began.wait, 30)
    await run.acancel()
    await going
    asyncio.get_running_loop().call_later(0.1, release.set)
    again = await (await flow.aload(run.id, checkpointer=checkpointer)).aresume()
    assert (again.output, calls, again.workspace["blocked/late"].value) == ("first", ["t"], 1)


@pytest.mark.slow
def test_a_patterns_time_adds_up_over_its_steps_and_not_between_them():
    async def nap(value):
        await asyncio.sleep(0.15)

    run = Sequential([nap] * 20, timeout=0.5).start("t")
    with pytest.raises(RunFailed, match="took over"):
        for _ in range(19):
            run.step()
    run = Sequential([noted("a", []), noted("b", [])], timeout=1).start("t").step()
    time.sleep(1.05)
    assert run.step().status == "done"


def test_a_key_that_a_pattern_now_reads_reaches_its_agents():
    def flow(**options):
        agent = Agent("a", model=FunctionModel(lambda messages: messages[-1].text))
        return Pipeline(state=Notes, **options).add("a", agent).add("b", Agent("b", model=says("b")))

    run = flow().run("t", initial={"notes": ["noted"]})
    assert "noted" in run.fork(flow=flow(reads="notes")).resume().output["a"]


CHARGE, SHIP = F("charge", str.upper), F("ship", str.lower, approve="before")


@pytest.mark.parametrize(
    ("members", "named"),
    [
        ([F("pay", str.upper), SHIP], "'charge': it is not in this workflow"),
        ([Sequential([CHARGE], name="pay"), SHIP], "'charge': it is not in this workflow"),
        ([CHARGE], "'ship': it is not in this workflow"),
        ([str.title, CHARGE, SHIP], "'charge': 'title' is new before it"),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_resume_on_a_workflow_of_another_shape_warns_before_anything_runs(members, named):
    first, flow = Sequential([CHARGE, SHIP]).run("go", checkpointer=(saver := InMemorySaver())), Sequential(members)
    run = flow.load(first.id, checkpointer=saver)
    with pytest.raises(UserWarning, match=f"{named}.*fork it"):
        run.resume({"q1": Approve()})
    assert run.events == first.events
    first.fork(flow=flow).resume()


@pytest.mark.filterwarnings("error::UserWarning")
def test_steps_that_are_added_after_the_finished_ones_need_no_warning():
    first = Sequential([CHARGE, SHIP]).run("go", checkpointer=(saver := InMemorySaver()))
    run = Sequential([CHARGE, str.strip, SHIP, str.title]).load(first.id, checkpointer=saver)
    assert run.resume({"q1": Approve()}).output == "Go"
