import pytest

from tests.views.flows import broken, cards, function, links, repaired, statuses, step
from troupeflow import Approve, Competitive, Loop, Map, Router, RunFailed, Sequential
from troupeflow.views.scene_builder import stage
from troupeflow.views.step_panel import Selection, step_panel
from troupeflow.views.viewed_run import history_of


def contest():
    inner = Sequential([function("x"), function("y", broken), function("z")], name="inner")
    return Competitive([function("a"), inner], merge="vote", name="vote")


def failures(run):
    return sorted(path for path, status, _ in cards(run.draw()) if status == "failed")


def approved(run):
    while run.pending:
        run.resume({run.pending[0].id: Approve()})
    return run


@pytest.mark.parametrize("rerun", ["first", "vote/a", "vote/inner/x", "last"])
def test_a_fork_shows_a_failure_at_any_depth(rerun):
    fork = Sequential([function("first"), contest(), function("last")]).run("go").fork(rerun=rerun).resume()
    assert failures(fork) == failures(fork.fork().resume()) == ["vote/inner", "vote/inner/y"]
    assert "no data" in step_panel(fork, Selection(step="vote/inner/y"))["traceback"]


def test_a_fork_shows_the_failures_of_the_outermost_pattern():
    assert failures(contest().run("go").fork({"a": "mine"}).resume()) == ["inner", "inner/y"]
    assert "1 inherited · 1 failed" in Map(int, on_failure="skip").run(["1", "two"]).fork().resume().draw("mermaid")


def test_a_fork_does_not_show_the_failure_of_an_item_that_is_gone():
    run = Sequential([function("items"), Map(int, on_failure="skip")]).run(["1", "two"])
    assert "failed" not in run.fork({"items": ["1"]}).resume().draw("mermaid")


def test_a_fork_shows_why_a_step_was_replaced():
    fork = repaired().run("go").fork(rerun="c").resume()
    (card,) = (it for it in stage(fork.outline(), history_of(fork)).cards.values() if it.replaced)
    panel = step_panel(fork, Selection(step="b", until=card.until))
    assert (card.status, panel["status"], panel["task"]) == ("failed", "failed", "do b")
    assert "no data" in card.error and "no data" in panel["error"]


def test_an_inherited_failure_leaves_the_turns_in_order():
    plan = repaired(name="plan")
    run = Sequential([Loop(plan, until=lambda _: False, max_rounds=2, out_of_rounds="keep"), function("z")]).run("go")
    assert links(run.fork(rerun="z").resume().draw()) == links(run.draw())


@pytest.mark.parametrize("go_on", [approved, lambda run: run])
def test_an_edited_plan_is_the_forks_plan_while_it_waits_for_approval(go_on):
    fork = go_on(repaired(approve="plan").run("go")).fork({"@plan": {"steps": [step("new")]}}).resume()
    assert fork.plan == fork.pending[0].value
    assert not {"a", "b", "c"} & statuses(fork).keys()


def test_an_edited_repair_takes_the_place_of_the_old_one():
    fork = approved(repaired(approve="plan").run("go")).fork({"@replan": {"steps": [step("a"), step("d")]}}).resume()
    assert fork.plan == fork.pending[0].value
    assert {"a": "inherited", "b": "failed", "c": "pending"}.items() <= statuses(fork).items()
    assert "replan 2" not in approved(fork).draw() and failures(fork) == ["b"]


def test_a_fork_has_no_plan_until_its_planner_has_run_again():
    run = repaired().run("go")
    fork = run.fork(rerun="@plan")
    assert (fork.plan, fork.resume().plan) == (None, run.plan)


def test_a_fork_does_not_show_what_it_had_no_use_for():
    def counting(rounds):
        add = function("add", lambda number: number + 1)
        return Loop(add, until=lambda _: False, max_rounds=rounds, out_of_rounds="keep")

    def routed(to):
        return Router({"l": function("l"), "r": function("r")}, choose=lambda _: to)

    assert list(counting(4).run(0).fork(flow=counting(2)).resume().to_networkx()) == ["add", "add#2", "@keep"]
    assert statuses(routed("l").run("go").fork(flow=routed("r")).resume())["l"] == "skipped"


def test_a_fork_that_fails_by_an_inherited_failure_shows_it():
    fork = contest().run("go").fork(flow=Competitive([function("a", broken), contest()["inner"]], merge="vote"))
    with pytest.raises(RunFailed):
        fork.resume()
    assert failures(fork) == ["a", "inner", "inner/y"]
