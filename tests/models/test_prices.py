import genai_prices
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import HumanMessage
from langchain_openai import AzureChatOpenAI, ChatOpenAI

from tests.support.model_server import ModelServer, Say, stream_of, whole
from troupeflow import Agent, Function
from troupeflow.models.call import call_model
from troupeflow.models.endpoints import endpoint_of
from troupeflow.models.names import resolve_model
from troupeflow.models.prices import cost_at, cost_of, set_price
from troupeflow.state.errors import UsageError
from troupeflow.state.usage import Usage

USAGE = Usage(input_tokens=300_000, output_tokens=2000, calls=1)


def listed(model, **tokens):
    return pytest.approx(float(genai_prices.calc_price(genai_prices.Usage(**tokens), model).total_price))


@pytest.mark.parametrize("name", ["gpt-5-mini", "openai:gpt-4o", "anthropic:claude-sonnet-4-5", "gemini-2.5-pro"])
def test_a_listed_model_costs_what_the_list_says(name):
    assert cost_of(name, USAGE) == listed(name.rpartition(":")[2], input_tokens=300_000, output_tokens=2000)


@pytest.mark.parametrize("tier", ["default", "flex"])
async def test_tokens_from_the_providers_cache_cost_less(tier):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 900}}
    choice = {"message": {"content": "Hi."}, "finish_reason": "stop"}
    with ModelServer(whole({"choices": [choice], "usage": usage, "service_tier": tier})) as server:
        reply = await call_model(server.model(model="gpt-4o"), [HumanMessage("Hi.")])
    assert reply.usage.cost == listed("gpt-4o", input_tokens=1000, cache_read_tokens=900, output_tokens=10)


@pytest.mark.parametrize("deployment", ["production", "gpt-4o"])
async def test_a_deployment_costs_what_the_model_behind_it_does(deployment):
    choice, usage = (
        {"message": {"content": "Hi."}, "finish_reason": "stop"},
        {"prompt_tokens": 9, "completion_tokens": 2},
    )
    with ModelServer(whole({"model": "gpt-4o-mini-2024-07-18", "choices": [choice], "usage": usage})) as server:
        model = AzureChatOpenAI(azure_endpoint=server.url, azure_deployment=deployment, api_version="1", api_key="k")
        reply = await call_model(model, [HumanMessage("Hi.")])
    assert reply.usage.cost == listed("gpt-4o-mini", input_tokens=9, output_tokens=2)


def test_an_unknown_price_or_count_is_an_unknown_cost():
    assert cost_of("no-such-model", USAGE) is None
    assert cost_of("qwen:deepseek-chat", USAGE) is None
    assert cost_of("gpt-5-mini", Usage(input_tokens=None)) is None


@pytest.mark.parametrize(
    ("url", "model", "cost"),
    [
        ("http://localhost:1", "deepseek-r1", 0),
        ("http://192.168.1.9:1", "qwen3", 0),
        ("http://localhost:1", "gpt-oss:120b-cloud", None),
        ("https://rented.test", "deepseek-r1", None),
    ],
)
def test_only_a_model_known_to_be_local_is_free(url, model, cost, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", url)
    assert cost_at(endpoint_of(resolve_model(f"ollama:{model}")), 10, 10) == cost
    assert cost_at(endpoint_of(ChatOpenAI(model="unlisted", base_url=url, api_key="k")), 10, 10) is None


async def test_an_own_price_holds_with_or_without_the_provider(monkeypatch):
    set_price("ollama:priced:4b", input=2, output=10)
    with ModelServer(Say("Hello.", usage={"prompt_tokens": 300_000, "completion_tokens": 2000})) as server:
        monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
        reply = await call_model(resolve_model("ollama:priced:4b"), [HumanMessage("Hi.")])
    assert reply.usage.cost == cost_of("priced:4b", USAGE) == pytest.approx(0.62)


@pytest.mark.parametrize("price", [-1, "2", None, True, float("nan")])
def test_a_price_must_be_a_number(price):
    with pytest.raises(UsageError, match="not a price"):
        set_price("some-model", input=price, output=1)


def served_at(tier, streamed=False):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    said = {"role": "assistant", "content": "Hi."}
    body = {"choices": [{"message": said, "delta": said, "finish_reason": "stop"}]}
    return ModelServer((stream_of if streamed else whole)(body | {"usage": usage, "service_tier": tier}))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("tier", ["flex", "priority"])
def test_a_tier_that_is_counted_at_the_standard_price_gives_a_warning(tier, streamed):
    with served_at(tier, streamed=streamed) as server, pytest.warns(UserWarning, match=f"gpt-4o.*{tier}.*set_price"):
        Agent("a", model=server.model(model="gpt-4o", streaming=streamed)).run("t")


def test_a_tier_gives_that_warning_in_a_functions_own_call_too():
    with served_at("priority") as server, pytest.warns(UserWarning, match="priority.*set_price"):
        model = server.model(model="gpt-4o")
        Function(lambda task: model.invoke(task).text, name="ask").run("t")


@pytest.mark.parametrize(("tier", "name"), [("default", "gpt-4o"), ("flex", "own-tier"), ("flex", "unlisted")])
def test_the_standard_tier_an_own_price_and_an_unknown_one_give_no_warning(tier, name, recwarn):
    set_price("own-tier", input=1, output=1)
    with served_at(tier) as server:
        cost = Agent("a", model=server.model(model=name)).run("t").usage.cost
    assert (cost is None) == (name == "unlisted") and not [it for it in recwarn if "set_price" in str(it.message)]


def upstream(cost):
    return {"cost_details": {"upstream_inference_cost": cost}}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("name", "told", "cost"),
    [
        ("gpt-4o", {"cost": 0.5, "is_byok": False} | upstream(0.5), 0.5),
        ("unlisted", {"cost": 0.5} | upstream(None), 0.5),
        ("gpt-4o", {"cost": 0, "is_byok": False}, 0),
        ("unlisted", {"cost": 0.5, "is_byok": False, "prompt_tokens": 0}, 0.5),
        ("unlisted", {"cost": 0, "is_byok": True} | upstream(2), 2),
        ("unlisted", {"cost": 0.25} | upstream(5), 5.25),
        ("unlisted", {"cost": 0.25, "is_byok": True}, None),
        ("unlisted", {"cost": "0.5", "is_byok": False}, None),
        ("unlisted", {"cost": 7}, None),
        ("own-router", {"cost": 0.5, "is_byok": False}, 3),
    ],
)
def test_openrouters_own_charge_is_the_cost(name, told, cost, streamed):
    set_price("own-router", input=1e6, output=1e6)
    say = Say("Hi.", usage={"prompt_tokens": 2, "completion_tokens": 1} | told)
    with ModelServer(say, "openrouter", usage_in_every_chunk=True) as server:
        assert Agent("a", model=server.model(model=name, streaming=streamed)).run("t").usage.cost == cost


@pytest.mark.parametrize(("name", "cost"), [("gpt-4o", 0.5), ("unlisted:free", 0.5), ("own-router", 3)])
def test_a_functions_own_call_costs_openrouters_charge_and_nothing_from_the_cache(name, cost):
    set_price("own-router", input=1e6, output=1e6)
    say = Say("Hi.", usage={"prompt_tokens": 2, "completion_tokens": 1, "cost": 0.5, "is_byok": False})
    with ModelServer(say, "openrouter") as server:
        model = server.model(model=name, cache=InMemoryCache())
        ask = Function(lambda task: model.invoke(task).text, name="ask")
        assert [ask.run("t").usage.cost, ask.run("t").usage.cost] == [cost, 0]
