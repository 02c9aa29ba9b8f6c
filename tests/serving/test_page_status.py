"""The page shows what is so. Every model here is scripted."""

import asyncio
import json
import re
import threading

import pytest

from tests.support.browser import keep_screenshot, open_page
from tests.support.model_server import ModelServer
from tests.support.run_view import button, card, cards, expect, expect_status, open_step, open_tab, press
from tests.support.serving import GATED_FLOW, ROOT, command, eventually, notes, serving
from tests.support.steps import fails, noted, says
from tests.views.flows import repaired
from troupeflow import Agent, Budget, Sequential, research
from troupeflow.serving import create_app
from troupeflow.testing import FunctionModel

pytestmark = pytest.mark.slow
DOCS = ROOT / "examples/docs"


def halting(finish):
    class Halting(FunctionModel):
        async def _astream(self, *arguments, **options):
            async for chunk in super()._astream(*arguments, **options):
                while chunk.text == " END" and not finish.is_set():
                    await asyncio.sleep(0.02)
                yield chunk

    return Halting(lambda messages: "The text so far END")


def test_a_run_follows_the_servers_present_limit_and_its_own_lower_one(browser, tmp_path):
    flow = Sequential([Agent(name, model=says(name)) for name in "abcd"])
    with open_page(browser) as page:
        with serving(create_app(flow, checkpointer=tmp_path / "runs.db", budget=Budget(calls=2))) as client:
            capped, own = client.begin(), client.begin(budget={"calls": 1})
            client.wait(own, "paused")
            page.goto(f"{client.url}/#run={capped}")
            expect(page.get_by_label("Model calls")).to_have_attribute("placeholder", "server's limit: 2")
            keep_screenshot(page, "page-budget")
        with serving(create_app(flow, checkpointer=tmp_path / "runs.db")) as client:
            page.goto(f"{client.url}/#run={capped}")
            press(page, "Run")
            expect_status(page, "done")
            client.post(f"/runs/{own}/resume").raise_for_status()
            assert client.wait(own, "paused")["usage"]["calls"] == 1
            page.goto(f"{client.url}/#run={own}")
            page.get_by_label("Model calls").fill("4")
            press(page, "Run with this budget")
            expect_status(page, "done")


def test_a_request_over_the_rate_limit_is_sent_again_and_then_explained(browser, tmp_path, clock):
    app = create_app(noted("a", calls := []), checkpointer=tmp_path / "runs.db", max_rate=20)

    def start_while_refused(task):
        while client.get("/runs").status_code != 429:
            pass
        page.get_by_label("Task").fill(task)
        with page.expect_response(lambda it: it.request.method == "POST" and it.status == 429):
            page.get_by_label("Task").press("Enter")

    with serving(app) as client, open_page(browser) as page:
        page.goto(client.url)
        start_while_refused("x")
        expect(page.get_by_text("over its limit of 20 requests a second")).to_be_visible(timeout=20_000)
        start_while_refused("y")
        clock.now += 1
        expect(page.get_by_role("region", name="Report")).to_contain_text("a(y)")
        assert len(calls) == 1


def test_a_number_opens_its_passage_and_a_marked_claim_stands_out(visit):
    def write(messages):
        if "JSON object" in messages[0].text:
            return {"steps": [{"id": "a", "task": "Larkspur pricing"}]}
        source = re.search(r"\[S\w{12}\]", messages[-1].text)[0]
        return f"Larkspur costs $777 a user. {source}"

    page = visit(research(DOCS / "en", model=FunctionModel(write)), "What does Larkspur cost?")
    expect_status(page, "done")
    passages = [source["text"] for source in page.client.get(f"/panels?run_id={page.run_id}").json()["sources"]]
    for report in page.get_by_role("region", name="Report"), open_tab(page, "Output"):
        expect(report.locator("mark").first).to_contain_text("$777")
        expect(report).not_to_contain_text(re.compile(r"S[0-9a-f]{12}"))
        report.get_by_role("link", name="[1]").first.click()
        assert report.get_by_role("dialog").locator("blockquote").text_content() in passages
        keep_screenshot(page, "page-passage")
        page.keyboard.press("Escape")
        expect(report.get_by_role("link", name="[1]").first).to_be_focused()
    assert page.url.endswith(page.run_id)


def test_the_first_reply_streams_also_after_a_reload_and_a_pause_shows_at_once(visit):
    finish = threading.Event()
    page = visit(Sequential([Agent("first", "Mind the shop.", model=halting(finish)), noted("next", [])]))
    expect(open_step(page, "first")).to_contain_text("Mind the shop.")
    expect(page.locator(".tf-stream")).to_have_text("The text so far")
    page.reload()
    expect(page.locator(".tf-stream")).to_have_text("The text so far")
    with page.client.socket(page.run_id) as late:
        assert next(it for it in map(json.loads, late) if it["type"] == "token")["text"] == "The text so far"
    expect(page.get_by_role("timer")).not_to_have_text(page.get_by_role("timer").text_content())
    press(page, "Pause")
    expect_status(page, "pausing")
    finish.set()
    expect_status(page, "paused")


def test_after_a_kill_the_page_and_the_routes_say_running_or_queued(browser, tmp_path):
    with open_page(browser) as page:
        with command(tmp_path, "serve", GATED_FLOW) as server:
            first, second = server.client.begin("first"), server.client.begin("second")
            page.goto(f"{server.client.url}/#run={first}")
            eventually(lambda: len(notes(tmp_path)) == 4)
        port = server.client.url.rpartition(":")[2]
        with command(tmp_path, "serve", GATED_FLOW, "--port", port, "--max-running", 1) as server:
            eventually(lambda: server.client.run(first) and len(notes(tmp_path)) == 5)
            assert server.client.run(first)["status"] == "running" and server.client.run(second)["queued"]
            expect(page.locator("nav .tf-chip")).to_have_text(["queued", "running"])
            expect(page.get_by_role("alert")).to_have_count(0)
            expect_status(page, "running")


def test_an_edited_plan_is_the_plans_result_and_a_replaced_step_opens_as_it_was(visit):
    page = visit(repaired(approve="plan"))
    page.locator(".tf-plan").get_by_label("Task").first.fill("my own task")
    press(page, "Approve with edits")
    expect(page.get_by_text("Run this repaired plan?")).to_be_visible()
    press(page, "Approve")
    expect_status(page, "done")
    expect(open_step(page, "@plan")).to_contain_text("my own task")
    cards(page, "b").first.click()
    inspector = page.locator(".tf-inspector")
    expect(inspector.locator("header")).to_contain_text("failed")
    expect(inspector).to_contain_text('raise ValueError("no data")')
    expect(button(inspector, "Edit and fork")).to_have_count(0)
    keep_screenshot(page, "page-replaced")
    cards(page, "b").last.click()
    expect(inspector.locator("header")).to_contain_text("done")


def test_runs_stay_listed_and_readable_when_the_server_gets_a_model(browser, tmp_path):
    with command(tmp_path, "serve", "--docs", DOCS) as server:
        server.client.wait(run_id := server.client.begin("Compare Larkspur and Tidewire"))
    with (
        ModelServer() as provider,
        command(tmp_path, "serve", "--docs", DOCS, **provider.environment) as server,
        open_page(browser) as page,
    ):
        page.goto(server.client.url)
        page.locator("nav a").click()
        expect(page.get_by_role("region", name="Report")).to_contain_text("Quoted from the sources")
        expect(open_step(page, "search1")).to_contain_text("Larkspur")
        expect(button(page, "Edit and fork")).to_have_count(0)
        keep_screenshot(page, "page-other-options")
        assert server.client.post(f"/runs/{run_id}/fork").status_code == 409


def test_after_a_restart_without_approve_plan_no_edit_of_a_waiting_plan_is_lost(browser, tmp_path):
    with command(tmp_path, "serve", "--docs", DOCS, "--approve-plan") as server:
        server.client.wait(run_id := server.client.begin("Compare Larkspur and Tidewire"), "paused")
    with command(tmp_path, "serve", "--docs", DOCS) as server, open_page(browser) as page:
        page.goto(server.client.url)
        page.locator("nav a").click()
        task = page.locator(".tf-plan").get_by_label("Task").first
        task.fill("Larkspur security")
        press(page, "Approve with edits")
        expect_status(page, "done")
        assert server.client.run(run_id)["plan"]["steps"][0]["task"] == "Larkspur security"


def test_with_no_model_an_added_step_is_a_search_and_a_rejection_gets_a_word(visit):
    page = visit(research(DOCS / "en", approve="plan"), "What does Larkspur cost?")
    press(page, "Reject")
    expect(page.get_by_text("The planner gave the rejected plan again.")).to_be_visible()
    press(page, "+ Add step")
    plan = page.locator(".tf-plan")
    expect(plan.get_by_label("Task").last).to_be_focused()
    plan.get_by_label("Task").last.fill("Tidewire pricing")
    plan.get_by_label("Needs").last.fill("report")
    press(page, "Approve with edits")
    expect(page.get_by_role("alert")).to_contain_text("can only be a search")
    plan.get_by_label("Needs").last.fill("")
    press(page, "Approve with edits")
    expect(page.get_by_role("region", name="Report").get_by_role("heading", name="Tidewire pricing")).to_be_visible()


def test_a_second_tab_and_the_list_keep_up_and_a_cancelled_run_asks_nothing(visit):
    page = visit(Sequential([noted("a", [], approve="before")]))
    other = page.context.new_page()
    other.goto(page.url)
    expect(button(other, "Approve")).to_be_visible()
    press(page, "Cancel")
    expect_status(other, "cancelled")
    expect(button(other, "Approve")).to_have_count(0)
    expect(card(other, "a")).to_have_attribute("data-status", "cancelled")
    press(page, "Run")
    press(other, "Approve")
    expect_status(page, "done")
    page.client.begin("elsewhere")
    expect(other.locator("nav .tf-chip")).to_have_text(["paused", "done"])


def test_an_unknown_run_shows_no_buttons_and_no_path(visit):
    page = visit(noted("a", []))
    page.goto(f"{page.client.url}/#run=nowhere")
    expect(page.locator("#run")).to_have_text("There is no run “nowhere” on this server.")
    assert "runs.db" not in page.client.get("/runs/nowhere").text


def test_a_failed_function_shows_its_input_and_traceback(visit):
    page = visit(Sequential([noted("a", []), noted("b", [], fails("no luck"))]))
    expect_status(page, "failed")
    for words in "a(x)", "raise RuntimeError(message)", "RuntimeError: no luck":
        expect(open_step(page, "b")).to_contain_text(words)
    keep_screenshot(page, "page-failed")
