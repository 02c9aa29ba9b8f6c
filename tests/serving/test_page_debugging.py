"""Instructions, state, maps, hand-offs, questions and conversations on the page. Every model here is scripted."""

import operator
import re
from typing import Annotated, Literal

import pytest
from langgraph.types import interrupt

from tests.support.browser import keep_screenshot
from tests.support.run_view import button, card, expect, expect_status, open_step, open_tab, press
from tests.support.steps import noted, prompt_of, says
from tests.views.flows import function
from troupeflow import Agent, Handoff, Map, Sequential, Tool, WorkflowState
from troupeflow.testing import FunctionModel, tool_call

pytestmark = pytest.mark.slow


class Notes(WorkflowState):
    notes: Annotated[list[str], operator.add]


def test_instructions_are_edited_and_the_fork_says_why_and_what_it_saved(visit):
    echo = FunctionModel(lambda messages: messages[0].text)
    agents = [Agent(name, f"Be {name}.", model=echo) for name in ("first", "second")]
    page = visit(Sequential([*agents, noted("last", [])]))
    expect_status(page, "done")
    open_step(page, "second")
    press(page, "Edit instructions and fork")
    expect(page.get_by_label("New instructions of second")).to_have_value("Be second.")
    page.get_by_label("New instructions of second").fill("Be brief.")
    press(page, "Fork")
    press(page, "Run")
    expect(page.get_by_role("region", name="Report")).to_contain_text("last(Be brief.)")
    compare = open_tab(page, "Compare")
    expect(compare.locator("li")).to_have_text(["secondits instructions changed", "lastits input changed"])
    expect(compare).to_contain_text("Saved by this fork: 1 model call")
    keep_screenshot(page, "page-compare")


def test_each_step_shows_the_state_after_it(visit):
    steps = [function(name, lambda _, name=name: [name], writes="notes") for name in ("one", "two")]
    page = visit(Sequential(steps, state=Notes))
    expect_status(page, "done")
    expect(open_step(page, "one").locator(".tf-key")).to_have_text(re.compile(r'written here\[\s+"one"\s+\]'))
    expect(open_tab(page, "State")).to_contain_text(re.compile(r'"one",\s+"two"'))
    keep_screenshot(page, "page-state")


@pytest.mark.parametrize("path", ["each", ""])
def test_a_map_opens_to_its_items(visit, path):
    each = Map(function("invert", lambda n: 1 / (n - 100)), on_failure="skip", name="each")
    page = visit(Sequential([each]) if path else each, list(range(120)))
    expect_status(page, "done")
    inspector = open_step(page, path)
    press(inspector, "Next")
    expect(inspector).to_contain_text("51–100 of 120")
    keep_screenshot(page, "page-map")
    press(inspector, "1 failed")
    expect(inspector.locator(".tf-item")).to_have_count(1)
    inspector.locator(".tf-item").click()
    expect(inspector).to_contain_text("Traceback")
    inspector.get_by_role("button", name="Back to").click()
    expect(inspector.locator(".tf-item")).to_have_count(1)


def test_a_hand_off_is_drawn_and_a_follow_up_continues_the_thread(visit):
    front = Agent("front", model=FunctionModel(lambda messages: tool_call("transfer_to_billing")))
    billing = Agent("billing", model=FunctionModel(lambda messages: f"Knows Ann: {'Ann' in prompt_of(messages)}"))
    page = visit(Handoff([front, billing]), "I am Ann.")
    expect(card(page, "billing")).to_have_attribute("data-status", "done")
    expect(open_step(page, "front")).to_contain_text("transfer_to_billing")
    keep_screenshot(page, "page-handoff")
    page.get_by_label("Follow-up").fill("Who am I?")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Conversation").locator("li")).to_have_text(["I am Ann.", "Who am I?"])
    expect(page.get_by_role("region", name="Report")).to_contain_text("Knows Ann: True")
    keep_screenshot(page, "page-follow-up")


def test_a_tools_arguments_are_a_form_and_an_interrupt_gets_an_answer(visit):
    def pay(to: str, amount: float, speed: Literal["slow", "fast"] = "slow", note: str | None = None) -> str:
        """Pays."""
        return f"{to} {amount!r} {speed} {note}"

    def reply(messages):
        return messages[-1].text if messages[-1].type == "tool" else tool_call("pay", to="Ann", amount=9.0)

    clerk = Agent("clerk", model=FunctionModel(reply), tools=[Tool(pay, approve=True)])
    page = visit(Sequential([clerk, function("sign", lambda paid: f"{paid}, {interrupt('Who signs?')}")]))
    page.get_by_label("amount").fill("a lot")
    press(page, "Approve with edits")
    expect(page.get_by_role("alert")).to_contain_text("amount: This value is edited as JSON")
    page.get_by_label("amount").fill('"a lot"')
    page.get_by_label("speed").select_option("fast")
    press(page, "Approve with edits")
    expect(page.get_by_role("alert")).to_contain_text("amount")
    keep_screenshot(page, "page-tool")
    page.get_by_label("amount").fill("5")
    press(page, "Approve with edits")
    expect(page.locator(".tf-question")).to_contain_text("Who signs?")
    page.get_by_label("Your answer").fill("Bo")
    keep_screenshot(page, "page-interrupt")
    press(page, "Answer")
    expect(page.get_by_role("region", name="Report")).to_contain_text("Ann 5.0 fast None, Bo")


def test_the_pages_own_words_follow_the_browsers_language(visit):
    page = visit(
        Sequential([Agent("甲", "写一句话。", model=says("好。")), noted("乙", [], approve="after")]), locale="zh-CN"
    )
    expect(card(page, "乙")).to_contain_text("等待回答")
    open_step(page, "甲")
    keep_screenshot(page, "page-chinese")
    assert set(re.findall("[A-Za-z]{3,}", page.locator("body").inner_text())) <= {"troupeflow", "sequential", "token"}
    button(page, "批准").click()
    expect_status(page, "完成")


def test_the_buttons_wait_while_an_answer_is_on_its_way(visit):
    page, held = visit(Sequential([function("ask", lambda _: interrupt("How many?", response_schema=int))])), []
    page.route("**/resume", lambda route: held.append(route), times=1)
    page.get_by_label("Your answer").fill('"many"')
    with page.expect_request("**/resume"):
        press(page, "Answer")
    expect(page.get_by_text("Sending…")).to_be_visible()
    expect(button(page, "Answer")).to_be_disabled()
    held[0].continue_()
    expect(page.get_by_role("alert")).to_contain_text("refused")
    expect(page.get_by_text("Sending…")).to_have_count(0)
    page.get_by_label("Your answer").fill("3")
    press(page, "Answer")
    expect_status(page, "done")
