import asyncio
import sys

import pytest

from tests.support.search_server import KEY, Page, SearchServer
from troupeflow import Agent, RunFailed
from troupeflow.state.errors import UsageError
from troupeflow.state.sources import Source
from troupeflow.testing import ScriptedModel, tool_call
from troupeflow.tools.errors import SearchOutOfQuota, SearchThrottled, SearchUnavailable
from troupeflow.tools.search.engines import Tavily
from troupeflow.tools.search.web import search_web

HITS = [("https://a.test/1", "云雀 <em>pricing</em>", "Costs &lt; $8."), ("https://a.test/2", "Pricing", "More.")]
FIRST = Source(location="https://a.test/1", title="云雀 pricing", text="Costs < $8.")
each_engine = pytest.mark.parametrize("engine", ["tavily", "qianfan", "searxng"])


def call(tool, **args):
    return tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": args})


@each_engine
def test_hits_are_sources_and_none_is_advice(engine):
    with SearchServer(engine, HITS) as server:
        found, empty = call(server.tool(limit=1), query="云雀 pricing"), call(server.tool(), query="zeppelin")
    assert (found.artifact, found.content) == ([FIRST], str(FIRST))
    assert empty.artifact == []
    assert "broader keywords" in empty.content
    assert server.queries == ["云雀 pricing", "zeppelin"]


@pytest.mark.parametrize(
    ("engine", "failure", "kind"),
    [
        *((engine, "throttled", SearchThrottled) for engine in ("tavily", "qianfan", "searxng")),
        *((engine, "quota", SearchOutOfQuota) for engine in ("tavily", "qianfan")),
        *((engine, "down", SearchUnavailable) for engine in ("tavily", "qianfan", "searxng")),
        ("tavily", "garbage", SearchUnavailable),
    ],
)
def test_failures_are_kept_apart(engine, failure, kind):
    with SearchServer(engine, HITS) as server, pytest.raises(kind, match="another engine") as caught:
        server.fail(*[failure] * 3)
        server.tool().search("pricing")
    assert caught.value.passing is (kind is not SearchOutOfQuota)
    tries = {"throttled": 1 if engine == "searxng" else 3, "quota": 1}
    assert len(server.queries) == tries.get(failure, 2)


@each_engine
def test_an_error_with_status_200_is_not_an_empty_search(engine):
    with SearchServer(engine) as server:
        server.search = lambda *_: Page('{"error": null}', headers={})
        assert server.tool().search("pricing") == []
        server.search = lambda *_: Page('{"error": "upstream failed"}', headers={})
        with pytest.raises(SearchUnavailable, match="upstream failed"):
            server.tool().search("pricing")


def test_a_short_throttle_is_waited_out():
    with SearchServer("qianfan", HITS) as server:
        server.fail("throttled")
        assert server.tool().search("云雀") == [FIRST]


def test_a_silent_engine_is_unavailable():
    with SearchServer() as server, pytest.raises(SearchUnavailable, match=r"no answer in 0\.2 s"):
        server.fail("slow", "slow")
        server.tool(timeout=0.2).search("pricing")


def test_a_search_that_times_out_once_is_made_again():
    with SearchServer("tavily", HITS) as server:
        server.fail("slow")
        assert server.tool(timeout=0.3).search("云雀") == [FIRST]


@pytest.mark.slow
async def test_searches_at_once_are_paced_to_what_the_engine_allows():
    with SearchServer("qianfan", HITS) as server:
        server.least_gap = 1
        assert await asyncio.gather(*(server.tool().asearch("云雀") for _ in range(6))) == [[FIRST]] * 6
    assert len(server.queries) <= 12


def test_searxng_with_one_blocked_engine_found_nothing():
    with SearchServer("searxng", HITS) as server:
        server.fail("captcha", "all blocked")
        assert server.tool().search("zeppelin") == []
        with pytest.raises(SearchThrottled, match="try other keywords"):
            server.tool().search("zeppelin")


def test_searxngs_infobox_is_a_hit():
    with SearchServer("searxng") as server:
        server.fail("infobox")
        found = server.tool().search("kelp")
    assert found == [Source(location="https://wiki.test/Kelp", title="Kelp", text="A seaweed. Length: 45 m")]


def test_after_a_wrong_key_the_next_engine_answers(monkeypatch, caplog):
    with SearchServer("tavily", HITS) as first, SearchServer("searxng", HITS) as second:
        monkeypatch.setattr(Tavily, "default_url", first.url)
        monkeypatch.setenv("TAVILY_API_KEY", "wrong-key-98765")
        monkeypatch.setenv("SEARXNG_BASE_URL", second.url)
        assert search_web().search("云雀") == [FIRST]
    assert "tavily refused the key" in caplog.text
    assert "wrong-key" not in caplog.text


def test_an_agent_does_not_answer_from_memory_after_a_wrong_key():
    model = ScriptedModel([tool_call("search_web", query="pricing"), "From memory: $5."])
    with SearchServer() as server, pytest.raises(RunFailed, match="TAVILY_API_KEY"):
        Agent("scout", model=model, tools=[server.tool(api_key="wrong-key-98765")]).run("What does it cost?")
    assert len(model.requests) == 1


@pytest.mark.parametrize(("returns", "tries"), [(list[Source], 2), (str, 1)])
def test_of_a_users_tools_only_a_search_is_tried_again(returns, tries):
    calls = []

    def look(query: str) -> returns:
        calls.append(query)
        if len(calls) == 1:
            raise TimeoutError
        return [FIRST]

    run = Agent("scout", model=ScriptedModel([tool_call("look", query="q"), "Done."]), tools=[look]).run("Go")
    assert (len(calls), len(run.sources)) == (tries, tries - 1)


def test_a_wrong_key_is_fatal_and_never_shown():
    with SearchServer() as server, pytest.raises(UsageError, match="TAVILY_API_KEY") as caught:
        tool = server.tool(api_key="wrong-key-98765")
        tool.search("pricing")
    assert caught.value.fatal
    assert "wrong-key" not in f"{caught.value} {tool!r} {tool.model_dump()} {tool.engines}"


def test_searxng_without_json_names_the_setting():
    with SearchServer("searxng") as server, pytest.raises(UsageError, match=r"search\.formats"):
        server.fail("json off")
        server.tool().search("pricing")


def test_a_long_query_is_cut_to_what_qianfan_takes():
    with SearchServer("qianfan", HITS) as server:
        assert server.tool().search("云雀的价格是多少，" + "以及各个版本之间" * 10) == [FIRST]


def test_odd_hits_are_left_out():
    odd = [
        ("javascript:x()", "a", "b"),
        (None, "a", "b"),
        ("https://a.test/", None, None),
        ("https://a.test/", "", "c"),
    ]
    with SearchServer("searxng", lambda query: odd) as server:
        assert server.tool().search("x") == [Source(location="https://a.test/")]


def test_the_next_engine_takes_over_and_a_model_can_choose(monkeypatch):
    with SearchServer("tavily", HITS) as first, SearchServer("searxng", HITS) as second:
        monkeypatch.setattr(Tavily, "default_url", first.url)
        monkeypatch.setenv("TAVILY_API_KEY", KEY)
        monkeypatch.setenv("SEARXNG_BASE_URL", second.url)
        tool = search_web()
        first.fail("quota")
        assert tool.search("云雀") == [FIRST]
        assert "engine='tavily'" in call(tool, query="zeppelin", engine="searxng").content
        assert (first.queries, second.queries) == (["云雀"], ["云雀", "zeppelin"])
        first.fail("quota")
        second.fail("down", "down")
        with pytest.raises(SearchUnavailable, match=r"tavily is out of quota.*searxng is unavailable"):
            tool.search("云雀")


@each_engine
async def test_the_environment_chooses_and_a_running_loop_is_no_obstacle(engine, monkeypatch):
    with SearchServer(engine, HITS) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        assert search_web().search("云雀") == await search_web().asearch("云雀") == [FIRST]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "bing"}, "tavily, qianfan, searxng, ddgs"),
        ({"engine": "tavily"}, "Set TAVILY_API_KEY"),
        ({"engine": "tavily", "api_key": "密钥"}, "Copy it again"),
        ({"engine": "searxng"}, "SEARXNG_BASE_URL"),
        ({"engine": "searxng", "url": "localhost:8080"}, "http://"),
        ({"api_key": "some-key"}, "not its engine"),
        ({"engine": ["tavily", "qianfan"], "api_key": "some-key"}, "several engines"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(settings, message):
    with pytest.raises(UsageError, match=message):
        search_web(**settings)


def test_with_no_key_and_no_extra_both_ways_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ddgs", None)
    with pytest.raises(UsageError, match=r"TAVILY_API_KEY.*\[web\]"):
        search_web()


def test_ddgs_is_the_keyless_default(monkeypatch):
    from ddgs.ddgs import DDGS
    from ddgs.results import TextResult

    class Backend:
        """Stands in for the scrapers, under the real library's own handling of their outcomes."""

        name = provider = "stand-in"

        def search(self, query, region, **_):
            if query == "slow":
                raise OSError("timed out")
            return [TextResult(title=region, href="https://a.test/", body=query)] if query == "云雀" else None

    monkeypatch.setattr(DDGS, "_get_engines", lambda *_: [Backend()])
    tool = search_web()
    assert tool.search("云雀") == [Source(location="https://a.test/", title="cn-zh", text="云雀")]
    assert "or was blocked" in call(tool, query="zeppelin").content
    with pytest.raises(SearchUnavailable):
        tool.search("slow")
