import asyncio

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage

from tests.support.model_server import ModelServer
from troupeflow.models.call import call_model
from troupeflow.models.endpoints import endpoint_of
from troupeflow.models.fallbacks import Binding
from troupeflow.models.names import aresolve_model, resolve_model
from troupeflow.state.errors import UsageError

ASK = [HumanMessage("Say something.")]
DASHSCOPE = "https://dashscope.aliyuncs.com/compatible-mode/v1"


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.delenv("OLLAMA_HOST", raising=False)

    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.mark.parametrize(
    ("name", "variables", "model", "url"),
    [
        ("openai:gpt-5-mini", {"OPENAI_API_KEY": "k"}, "gpt-5-mini", "https://api.openai.com/v1"),
        ("gpt-5-mini", {"OPENAI_API_KEY": "k"}, "gpt-5-mini", "https://api.openai.com/v1"),
        (" DeepSeek：deepseek-chat\r", {"DEEPSEEK_API_KEY": "k"}, "deepseek-chat", "https://api.deepseek.com/v1"),
        ("qwen:qwen-plus", {"DASHSCOPE_API_KEY": "k"}, "qwen-plus", DASHSCOPE),
        ("dashscope:qwen-plus", {"DASHSCOPE_API_KEY": "k", "OPENAI_BASE_URL": "http://a.test"}, "qwen-plus", DASHSCOPE),
        ("ollama:qwen3:4b", {}, "qwen3:4b", "http://localhost:11434/v1"),
        ("ollama:qwen3", {"OLLAMA_HOST": "gpu.test"}, "qwen3", "http://gpu.test:11434/v1"),
        ("vllm:Qwen/Qwen3-8B", {}, "Qwen/Qwen3-8B", "http://localhost:8000/v1"),
        ("vllm:m", {"VLLM_BASE_URL": "gpu.test:9000/"}, "m", "http://gpu.test:9000/v1"),
        ("llamacpp:m", {}, "m", "http://localhost:8080/v1"),
        ("qwen3:4b", {"OPENAI_BASE_URL": '"http://a.test/v1/chat/completions"'}, "qwen3:4b", "http://a.test/v1"),
        (None, {"TROUPEFLOW_MODEL": "ollama:qwen3"}, "qwen3", "http://localhost:11434/v1"),
    ],
)
def test_a_name_gives_its_model_and_address(name, variables, model, url, environment):
    environment(variables)
    endpoint = endpoint_of(resolve_model(name))
    assert (endpoint.model, endpoint.url) == (model, url)


@pytest.mark.parametrize(
    ("name", "variables", "words"),
    [
        (None, {}, "TROUPEFLOW_MODEL"),
        ("deepseek:deepseek-chat", {"OPENAI_API_KEY": "k"}, "DEEPSEEK_API_KEY is not set"),
        ("qwen:qwen-plus", {"DASHSCOPE_API_KEY": "你的密钥"}, "Copy the key again"),
        ("deepsek:deepseek-chat", {}, "known provider"),
        ("ollama", {}, "ollama:MODEL"),
        ("openai:m", {"OPENAI_BASE_URL": "a.test/v1"}, "not a web address"),
        ("vllm:m", {"VLLM_BASE_URL": "http://a.test:port"}, "not a web address"),
        ("ollama:m", {"TROUPEFLOW_CONTEXT_WINDOW": "4k"}, "number of tokens"),
        ("upstage:solar", {}, "langchain-upstage"),
        (FakeListChatModel(responses=[]) | str, {}, "chat model itself"),
    ],
)
async def test_a_name_that_cannot_work_gets_one_fatal_line(name, variables, words, environment):
    environment(variables)
    with pytest.raises(UsageError, match=words) as caught:
        await aresolve_model(name)
    assert caught.value.fatal and "\n" not in str(caught.value)


async def test_a_name_is_one_object_until_its_settings_change(environment):
    environment({"DEEPSEEK_API_KEY": "first"})
    models = await asyncio.gather(*(aresolve_model("deepseek:once") for _ in range(20)))
    assert all(model is resolve_model("deepseek:once") for model in models)
    environment({"DEEPSEEK_API_KEY": "second", "TROUPEFLOW_CONTEXT_WINDOW": "4096"})
    assert resolve_model("deepseek:once") is not models[0]
    assert resolve_model("deepseek:once").profile["max_input_tokens"] == 4096


async def test_openais_key_and_account_go_to_no_other_provider(environment):
    with ModelServer(provider="ollama") as server:
        environment({"OLLAMA_BASE_URL": server.url, "OPENAI_API_KEY": "private-key", "OPENAI_ORG_ID": "private-org"})
        await call_model(resolve_model("ollama:codex-like"), ASK)
    assert "private" not in str(server.requests[0].headers)


async def test_a_proxy_is_not_used_for_this_machine(environment):
    with ModelServer(provider="ollama") as server, ModelServer() as proxy:
        environment(server.environment | {"http_proxy": proxy.url.removesuffix("/v1"), "no_proxy": "", "NO_PROXY": ""})
        await call_model(resolve_model(None), ASK)
    assert (len(server.requests), len(proxy.requests)) == (1, 0)


def test_other_providers_go_to_langchain(environment):
    environment({"AZURE_OPENAI_API_KEY": "k", "AZURE_OPENAI_ENDPOINT": "https://a.test", "OPENAI_API_VERSION": "1"})
    model = resolve_model("azure_openai:gpt-4o")
    assert type(model).__name__ == "AzureChatOpenAI"


async def test_a_model_without_a_temperature_is_left_as_it_is():
    model = FakeListChatModel(responses=["a", "b", "c"])
    await call_model(model, ASK, binding=Binding(temperature=0.5))
    assert resolve_model(model) is model and model.i == 1
