"""The web page, in Chromium. Every model here is scripted."""

import asyncio
import threading

import pytest

from tests.support.browser import keep_screenshot, open_page
from tests.support.run_view import card, expect, press
from tests.support.serving import GATED_FLOW, ROOT, command, eventually, notes, serving
from tests.support.steps import noted, says
from troupeflow import Agent, Sequential
from troupeflow.serving import create_app
from troupeflow.testing import FunctionModel, tool_call

pytestmark = pytest.mark.slow


def test_from_a_task_through_an_edited_plan_to_a_report_and_a_fork(browser, tmp_path):
    docs = ROOT / "examples/docs"
    with command(tmp_path, "serve", "--docs", docs, "--approve-plan") as server, open_page(browser) as page:
        page.goto(server.client.url)
        page.get_by_label("Task").fill("分析云雀和潮信的竞品对比并生成报告")
        page.keyboard.press("Enter")
        first_task = page.locator(".tf-run textarea").first
        expect(first_task).to_be_visible()
        keep_screenshot(page, "page-plan")
        first_task.fill("搜索：云雀 价格")
        press(page, "Approve with edits")
        report = page.get_by_role("region", name="Report")
        expect(report.get_by_role("heading", name="来源")).to_be_visible()
        run_id = page.url.partition("=")[2]
        steps = server.client.run(run_id)["plan"]["steps"]
        assert steps[0]["task"] == "搜索：云雀 价格"
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        assert download.value.path().read_text() == server.client.get(f"/runs/{run_id}/report").text
        card(page, steps[0]["id"]).click()
        expect(page.locator(".tf-inspector")).to_contain_text("云雀.md")
        keep_screenshot(page, "page-report")

        card(page, steps[-1]["id"]).click()
        press(page, "Edit and fork")
        page.locator(".tf-inspector textarea").fill("My *own* report")
        press(page, "Fork")
        expect(page.locator("nav a")).to_have_count(2)
        press(page, "Run")
        expect(report.locator("em")).to_have_text("own")
        page.locator("nav a").first.click()
        expect(report.get_by_role("heading", name="来源")).to_be_visible()


def test_a_step_shows_its_prompt_tool_calls_and_reply_while_it_streams(browser, tmp_path):
    called, finish = threading.Event(), threading.Event()

    class Slow(FunctionModel):
        async def _astream(self, *arguments, **options):
            async for chunk in super()._astream(*arguments, **options):
                while chunk.text == " euros" and not finish.is_set():
                    await asyncio.sleep(0.01)
                yield chunk

    def look(query: str) -> str:
        """Look."""
        called.wait(30)
        return "kelp: 9"

    model = Slow(
        lambda messages: "Nine whole euros" if messages[-1].type == "tool" else tool_call("look", query="kelp")
    )
    flow = Sequential([Agent("clerk", "Mind the shop.", model=model, tools=[look]), noted("file", [])])
    with (
        serving(create_app(flow, checkpointer=tmp_path / "runs.db")) as client,
        open_page(browser, color_scheme="dark") as page,
    ):
        page.goto(f"{client.url}/#run={client.begin('What does kelp cost?')}")
        card(page, "clerk").click()
        expect(page.locator(".tf-inspector")).to_contain_text("Mind the shop.")
        called.set()
        expect(page.locator(".tf-stream")).to_have_text("Nine whole")
        expect(page.locator(".tf-inspector")).to_contain_text("kelp: 9")
        keep_screenshot(page, "page-streaming")
        finish.set()
        expect(card(page, "file")).to_have_attribute("data-status", "done")


def test_by_keyboard_in_a_narrow_window_behind_a_token_and_mounted(browser, tmp_path):
    from fastapi import FastAPI

    markup = '<img src="https://other.example/a" onerror="throw 1">'
    flow = Sequential([noted("a", []), Agent("b", model=says(f"# Hi\n{markup}\n![x](https://other.example/p.png)"))])
    own = FastAPI()
    own.mount("/agents", create_app(flow, checkpointer=tmp_path / "runs.db", token="the-tests-token"))
    with serving(own, "/agents") as client, open_page(browser, viewport={"width": 380, "height": 900}) as page:

        def tab_to(target):
            expect(target).to_be_visible()
            for _ in range(25):
                page.keyboard.press("Tab")
                if target.evaluate("it => it === document.activeElement"):
                    return page.keyboard.press("Enter")
            raise AssertionError("Tab does not reach it")

        page.goto(f"{client.url}/")
        for token in "wrong", "the-tests-token":
            expect(page.locator("#token")).to_be_focused()
            page.keyboard.type(token)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            expect(page.get_by_text("That is not the token.")).to_have_count(int(token == "wrong"))
        expect(page.get_by_label("Task")).to_be_focused()
        page.keyboard.type(markup)
        tab_to(page.get_by_role("button", name="Start paused"))
        expect(page.locator("#task")).to_have_text(markup)
        tab_to(page.get_by_role("button", name="Step"))
        expect(card(page, "a")).to_have_attribute("data-status", "done")
        tab_to(page.get_by_role("button", name="Run", exact=True))
        expect(page.get_by_role("region", name="Report")).to_contain_text(markup)
        tab_to(card(page, "a"))
        expect(page.locator(".tf-inspector")).to_contain_text(f"a({markup})")
        assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") <= 380
        keep_screenshot(page, "page-narrow")


def test_the_page_goes_on_after_the_server_restarts(browser, tmp_path):
    with open_page(browser) as page:
        with command(tmp_path, "serve", GATED_FLOW) as server:
            page.goto(f"{server.client.url}/#run={server.client.begin()}")
            expect(card(page, "b")).to_have_attribute("data-status", "running")
            eventually(lambda: len(notes(tmp_path)) == 2)
        expect(page.get_by_text("The server cannot be reached.")).to_be_visible()
        (tmp_path / "go").touch()
        with command(tmp_path, "serve", GATED_FLOW, "--port", server.client.url.rpartition(":")[2]):
            expect(page.get_by_role("region", name="Report")).to_contain_text("c(b(a(x)))")
            expect(page.get_by_text("The server cannot be reached.")).to_have_count(0)


def test_a_list_of_runs_that_is_cut_off_is_asked_for_again(browser, tmp_path):
    flow = Agent("a", model=says("first"))
    with serving(create_app(flow, checkpointer=tmp_path / "runs.db")) as client, open_page(browser) as page:
        client.wait(client.begin("Count the kelp."))
        page.route("**/runs?*", lambda route: route.fulfill(body='{"runs": ['), times=1)
        page.goto(client.url)
        expect(page.get_by_text("Count the kelp.")).to_be_visible()


def test_the_last_step_cannot_be_edited_while_the_next_is_on_its_way(browser, tmp_path):
    flow = Sequential([Agent("a", model=says("first")), Agent("b", model=says("second"))])
    with serving(create_app(flow, checkpointer=tmp_path / "runs.db")) as client, open_page(browser) as page:
        run_id, held = client.begin("Go."), []
        client.wait(run_id)
        page.goto(f"{client.url}/#run={run_id}")
        card(page, "a").click()
        box = page.get_by_role("button", name="Edit and fork").bounding_box()
        page.route("**/panels?*", lambda route: held.append(route))
        with page.expect_request("**/panels?*step=b"):
            card(page, "b").click()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(page.locator(".tf-inspector textarea")).to_have_count(0)
        held[0].continue_()
        press(page, "Edit and fork")
        expect(page.locator(".tf-inspector textarea")).to_have_value("second")
