"""The page with real processes: workers on PostgreSQL, and a provider over HTTP."""

import threading

import pytest

from tests.support.browser import keep_screenshot, open_page
from tests.support.model_server import ModelServer, Say
from tests.support.provider_rules import Refuse
from tests.support.run_view import card, expect, expect_status, open_step, open_tab, press
from tests.support.serving import GATED_FLOW, command
from troupeflow import Agent, Sequential

pytestmark = pytest.mark.slow


def test_a_run_on_workers_is_approved_cancelled_resumed_and_forked(browser, tmp_path, postgres_url, temporal_address):
    shared = [GATED_FLOW, "--checkpointer", postgres_url, "--temporal", temporal_address]
    with command(tmp_path, "serve", *shared, ASK_BEFORE="b") as server, open_page(browser) as page:
        page.goto(f"{server.client.url}/#run={server.client.begin()}")
        expect_status(page, "queued")
        with command(tmp_path, "worker", *shared, ASK_BEFORE="b"):
            press(page, "Approve")
            expect(card(page, "b")).to_have_attribute("data-status", "running")
            press(page, "Pause")
            expect_status(page, "pausing")
            press(page, "Cancel")
            expect_status(page, "cancelled")
            (tmp_path / "go").touch()
            press(page, "Run")
            expect(page.get_by_role("region", name="Report")).to_contain_text("c(b(a(x)))")
            open_step(page, "b")
            press(page, "Edit and fork")
            page.get_by_label("New result of b").fill("mine")
            press(page, "Fork")
            press(page, "Run")
            expect(page.get_by_role("region", name="Report")).to_contain_text("c(mine)")
            expect(open_tab(page, "Compare")).to_contain_text("its input changed")


def test_a_provider_that_fails_hangs_in_mid_stream_and_recovers(visit):
    go_on = threading.Event()

    class Hanging(ModelServer):
        def deltas(self, message):
            for number, delta in enumerate(super().deltas(message)):
                if number == 3:
                    go_on.wait(120)
                yield delta

    with Hanging(Say("A reply that is long enough to hang in the middle.")) as provider:
        provider.fail(Refuse(401, "Incorrect API key provided."), Refuse(503, "Overloaded."))
        page = visit(Sequential([Agent("writer", "Write.", model=provider.model(max_retries=0))]))
        try:
            expect_status(page, "failed")
            expect(page.get_by_role("alert")).to_contain_text("refused the key")
            inspector = open_step(page, "writer")
            press(page, "Run")
            expect(page.locator(".tf-stream")).to_contain_text("A re")
            expect(inspector).to_contain_text("Overloaded")
            keep_screenshot(page, "page-hanging")
            press(page, "Cancel")
            expect_status(page, "cancelled")
            expect(page.locator(".tf-stream")).to_be_hidden()
        finally:
            go_on.set()
        press(page, "Run")
        expect(page.get_by_role("region", name="Report")).to_contain_text("hang in the middle.")
