import pytest

from tests.support.firefox import firefox
from tests.support.serving import ROOT, serving
from troupeflow import research
from troupeflow.serving import create_app


@pytest.mark.slow
def test_from_a_task_through_an_edited_plan_to_a_passage_a_fork_and_a_follow_up(tmp_path):
    app = create_app(research(ROOT / "examples/docs", approve="plan"), checkpointer=tmp_path / "runs.db")
    with serving(app) as client, firefox(tmp_path) as tab:
        tab.goto(client.url)
        tab.fill(".task-form textarea", "分析云雀和潮信的竞品对比并生成报告")
        tab.click("button", "Start")
        tab.fill(".tf-plan textarea", "搜索：云雀 价格")
        tab.click("button", "Approve with edits")
        tab.click("#report .citation", "[1]")
        tab.wait_for(".tf-passage h3", "[1]")
        tab.click('[data-step="report"]')
        tab.click("button", "Edit and fork")
        tab.fill(".tf-fork textarea", "My *own* report")
        tab.click(".tf-fork button", "Fork")
        tab.wait_for(".tf-facts", "fork of")
        tab.click(".tf-controls button", "Run")
        tab.wait_for("#report em", "own")
        tab.click('[role="tab"]', "Compare")
        tab.wait_for("ins", "own")
        tab.fill("#run .task-form textarea", "潮信的价格")
        tab.click("button", "Send")
        tab.wait_for("#turns b", "潮信的价格")
