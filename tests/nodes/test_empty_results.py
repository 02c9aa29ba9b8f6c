"""In ReWOO, a tool that ran and found nothing has not failed."""

import pytest
from langchain_core.tools import tool

from tests.support.steps import calls, prompt_of, steps_with
from troupeflow import PlanExec, ReWOO, RunFailed
from troupeflow.testing import ScriptedModel


def overdue() -> list:
    """The overdue invoices."""
    return []


def quote(what):
    """Quote it."""
    return repr(what)


@pytest.mark.parametrize("wrap", [lambda function: function, tool], ids=["function", "LangChain tool"])
@pytest.mark.parametrize("nothing", [[], {}, ""], ids=repr)
def test_an_empty_result_is_passed_on_as_it_is(nothing, wrap):
    def find():
        """Find them."""
        return nothing

    model = ScriptedModel([calls(("find", {}), ("quote", {"what": "#E1"})), "None."])
    run = ReWOO(tools=[wrap(find), quote], model=model).run("t")
    assert not steps_with(run, "step_failed") and "failed" not in run.details
    assert run.workspace["E2"].value == repr(nothing) and "No result:" not in prompt_of(model.requests[1])
    assert ("It came back empty." in prompt_of(model.requests[1])) == (nothing == "")


def test_a_part_of_an_empty_result_is_missing_and_the_answer_is_told():
    model = ScriptedModel([calls(("overdue", {}), ("quote", {"what": "#E1[0]"})), "None."])
    run = ReWOO(tools=[overdue, quote], model=model).run("t")
    assert (run.output, list(run.details["failed"])) == ("None.", ["E2"])
    assert "#E1[0] is not in that result, which is: []" in prompt_of(model.requests[1])


def in_a_plan(*steps):
    worker = ReWOO(tools=[overdue, quote], model=ScriptedModel([calls(*steps), "Done."]), name="worker")
    return PlanExec(agents=[worker], plan={"steps": [{"id": "a", "task": "Look.", "agent": "worker"}]}, max_replans=0)


def test_a_plans_step_that_found_nothing_at_all_fails_so_that_another_way_can_be_tried():
    with pytest.raises(RunFailed, match="came back empty"):
        in_a_plan(("overdue", {})).run("t")


def test_a_plans_step_goes_on_if_another_call_gave_something():
    assert not steps_with(in_a_plan(("overdue", {}), ("quote", {"what": "#E1"})).run("t"), "step_failed")
