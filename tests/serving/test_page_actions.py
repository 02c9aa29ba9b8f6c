"""The page neither loses nor repeats what a person does, and can be used on a phone. Every model here is scripted."""

import pytest

from tests.support.browser import keep_screenshot
from tests.support.run_view import button, card, expect, expect_status, open_step, open_tab, press
from tests.support.steps import noted
from tests.views.flows import repaired
from troupeflow import Pipeline, Sequential

pytestmark = pytest.mark.slow

CONTRAST = """async () => {
    const { chip } = await import("./static/dom.js");
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    function luminance(...colours) {
        for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
        const linear = value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(value => linear(value / 255));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    }
    const ratios = [];
    for (const holder of document.querySelectorAll("nav a[aria-current], .tf-facts")) {
        for (const tone of ["muted", "green", "blue", "red", "amber", "violet", "teal"]) {
            const element = holder.appendChild(chip("x", tone)), layers = [];
            for (let it = element; it; it = it.parentElement) layers.unshift(getComputedStyle(it).backgroundColor);
            const pair = [luminance(...layers), luminance(getComputedStyle(element).color)];
            ratios.push(Math.max(...pair) / Math.min(...pair));
            element.remove();
        }
    }
    return ratios;
}"""


def chain(*names, **options):
    return Sequential([noted(name, [], **options) for name in names])


def test_a_double_click_makes_one_fork_which_is_marked_and_compared(visit):
    page = visit(chain("a", "b"))
    expect_status(page, "done")
    open_step(page, "a")
    press(page, "Edit and fork")
    page.get_by_label("New result of a").fill("mine")
    button(page, "Fork").dblclick()
    expect(button(page, f"fork of {page.run_id}")).to_be_visible()
    button(page, "Run").dblclick()
    expect_status(page, "done")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(open_tab(page, "Compare").locator("ins").last).to_have_text("mine")
    expect(page.locator("nav li li a")).to_contain_text("fork")
    fork, parent = page.client.get("/runs").json()["runs"]
    assert (page.client.run(fork["id"])["parent"], parent["parent"]) == (page.run_id, None)


def test_drafts_outlast_another_step_and_a_reload(visit):
    page = visit(Sequential([noted("a", []), noted("b", [], approve="after")]))
    page.get_by_label("Accept this result of b?").fill("an answer")
    page.get_by_label("Task", exact=True).fill("a task")
    open_step(page, "a")
    press(page, "Edit and fork")
    page.get_by_label("New result of a").fill("an edit")
    open_step(page, "b")
    open_step(page, "a")
    expect(page.get_by_label("New result of a")).to_have_value("an edit")
    page.reload()
    expect(page.get_by_label("New result of a")).to_have_value("an edit")
    expect(page.get_by_label("Task", exact=True)).to_have_value("a task")
    press(page, "Approve with edits")
    expect(page.get_by_role("region", name="Report")).to_contain_text("an answer")


def test_a_change_after_the_first_of_two_approvals_counts(visit):
    page = visit(Pipeline().add("a", noted("a", [], approve="after")).add("b", noted("b", [], approve="after")))
    expect(button(page, "Approve")).to_have_count(2)
    first, second = (page.locator(".tf-question", has_text=f"result of {name}?") for name in "ab")
    press(first, "Approve")
    first.locator("textarea").fill("second thoughts")
    press(second, "Approve")
    assert page.client.wait(page.run_id)["output"] == {"a": "second thoughts", "b": "b(x)"}


def test_approving_while_stepping_takes_one_step_and_keeps_the_focus(visit):
    page = visit(Sequential([noted("a", []), noted("b", [], approve="before"), noted("c", [])]), start=False)
    press(page, "Step")
    button(page, "Approve").press("Enter")
    expect(card(page, "b")).to_have_attribute("data-status", "done")
    expect_status(page, "paused")
    expect(card(page, "c")).to_have_attribute("data-status", "pending")
    expect(page.locator(".tf-facts")).to_be_focused()


def test_a_run_has_no_buttons_until_it_is_shown(visit):
    page, held = visit(Sequential([noted("a", [])]), start=False), []
    page.route("**/panels?*", lambda route: held.append(route))
    page.reload()
    expect(page.locator(".tf-run")).to_be_attached()
    assert not button(page, "Step").is_visible()
    page.unroute_all()
    expect(button(page, "Step")).to_be_visible()


def test_an_answer_given_before_the_step_has_replied_is_sent_after_it(visit):
    page, held = visit(Sequential([noted("a", []), noted("b", [], approve="before")]), start=False), []
    page.route("**/step", lambda route: held.append((route, route.fetch())), times=1)
    press(page, "Step")
    press(page, "Approve")
    [(route, response)] = held
    route.fulfill(response=response)
    expect(card(page, "b")).to_have_attribute("data-status", "done")


def test_long_chinese_names_can_be_told_apart(visit):
    names = [f"分析飞书和钉钉在中小企业市场的{what}并写出结论" for what in ("价格策略", "安全合规")]
    page = visit(chain(*names))
    expect_status(page, "done")
    for name in names:
        assert name in "".join(card(page, name).locator("text").all_text_contents())
    keep_screenshot(page, "page-long-names")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_on_a_phone_the_plan_is_legible_and_so_is_every_chip(visit, theme):
    page = visit(repaired(approve="plan"), viewport={"width": 375, "height": 1100}, color_scheme=theme)
    expect(page.locator(".tf-plan")).to_be_visible()
    assert min(field.bounding_box()["width"] for field in page.locator(".tf-plan :is(input, textarea)").all()) > 200
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    keep_screenshot(page, f"page-phone-{theme}")
    expect(page.locator("nav a[aria-current]")).to_be_attached()
    assert min(page.evaluate(CONTRAST)) >= 4.5
