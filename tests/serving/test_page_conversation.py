"""The page lists the turns that a conversation remembers, and warns before it forgets any."""

import pytest

from tests.support.browser import keep_screenshot
from tests.support.run_view import expect, expect_status, press
from tests.support.serving import serving
from tests.views.flows import function
from troupeflow import Sequential
from troupeflow.serving import create_app

pytestmark = pytest.mark.filterwarnings("ignore:run .* is not the last turn")
FLOW = Sequential([function("reply", lambda task: 1 / 0 if task == "fail" else f"re: {task}")])


def follow_up(client, run_id, task, status="done"):
    turn = client.post(f"/runs/{run_id}/follow_up", json={"task": task}).json()["id"]
    client.wait(turn, status)
    return turn


def test_forgotten_and_failed_turns_are_left_out_and_a_fork_knows_only_those_before_it(tmp_path):
    def around(run_id):
        found = client.get("/conversation", params={"run_id": run_id}).json()
        return [turn["task"] for turn in found["turns"]], found["last"]

    with serving(create_app(FLOW, checkpointer=tmp_path / "runs.db")) as client:
        client.wait(one := client.begin("one"))
        assert around(one) == (["one"], None)
        two = follow_up(client, one, "two")
        three = follow_up(client, one, "three")
        failed = follow_up(client, three, "fail", "failed")
        fork = client.post(f"/runs/{three}/fork").json()["id"]
        assert around(one) == (["one", "three"], three)
        assert around(two) == (["one", "two"], three)
        assert around(three) == (["one", "three"], None)
        assert around(failed) == (["one", "three", "fail"], None)
        assert around(fork) == (["one", "three"], three)


@pytest.mark.slow
def test_no_turn_is_forgotten_without_a_warning(visit):
    page = visit(FLOW, "one")
    expect_status(page, "done")
    page.wait_for_function(
        "() => performance.getEntriesByType('resource').some((it) => it.name.includes('conversation?'))"
    )
    page.get_by_label("Follow-up").fill("three")
    two = follow_up(page.client, page.run_id, "two")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("It was not sent")
    expect(page.get_by_role("note")).to_contain_text("forget the later turns")
    expect(page.get_by_role("link", name="Go to the last turn")).to_have_attribute("href", f"#run={two}")
    turns = page.get_by_label("Conversation").locator("li")
    expect(turns).to_have_text(["one", "two"])
    keep_screenshot(page, "page-older-turn")
    press(page, "Send and forget them")
    expect(turns).to_have_text(["one", "three"])
    expect(page.get_by_role("note")).to_be_empty()
