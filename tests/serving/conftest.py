import asyncio
import contextlib
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def short_waits(monkeypatch, request):
    """Uvicorn alone sleeps twice for 0.1 s each time that it stops. Slow tests keep the real waits."""
    if not request.node.get_closest_marker("slow"):
        hurried = vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)}
        monkeypatch.setattr("uvicorn.server.asyncio", SimpleNamespace(**hurried))
        monkeypatch.setattr("troupeflow.serving.feed._SECONDS_BETWEEN_LOOKS", 0.05)
        monkeypatch.setattr("troupeflow.serving.executors.local._SECONDS_BETWEEN_TRIES", 0.05)


@pytest.fixture
def clock(monkeypatch):
    """The rate limit's clock, which stands still until a test moves `now`."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("token_bucket.storage.time", clock)
    return clock


@pytest.fixture(scope="module")
def browser():
    from tests.support.browser import chromium

    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser, tmp_path):
    """Serves a workflow, starts a run and opens its page. Gives the page, with `client` and `run_id`."""
    from tests.support.browser import open_page
    from tests.support.serving import serving
    from troupeflow.serving import create_app

    def opened(flow, task="x", *, start=True, budget=None, **options):
        client = stack.enter_context(serving(create_app(flow, checkpointer=tmp_path / "runs.db")))
        page = stack.enter_context(open_page(browser, **options))
        page.client, page.run_id = client, client.begin(task, start=start, budget=budget)
        page.goto(f"{client.url}/#run={page.run_id}")
        return page

    with contextlib.ExitStack() as stack:
        yield opened
