"""Models in a list or in LangChain's wrappers, and what is refused as a model."""

import openai
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.output_parsers import StrOutputParser

import troupeflow as tf
from tests.support.model_server import ModelServer, Refuse, Say
from tests.support.pattern_table import FINDING, PATTERNS, TASK, cooperate, 搜索
from troupeflow.engine.fingerprints import digest
from troupeflow.testing import FunctionModel

pytestmark = pytest.mark.filterwarnings("ignore:The next model is tried")


@pytest.mark.parametrize("pattern", ["Competitive, best", "PlanExec", "RolePlay", "Reflexion", "ReWOO", "Router"])
@pytest.mark.parametrize(
    "join", [lambda a, b: [a, b], lambda a, b: a.bind(seed=1).with_fallbacks([b.with_retry()]).with_config(tags=["t"])]
)
@pytest.mark.sampled
def test_the_next_model_answers_wherever_a_model_is_taken(pattern, join):
    with ModelServer(Refuse(401)) as down, ModelServer(cooperate) as up:
        run = PATTERNS[pattern].build(join(down.model(), up.model())).run(TASK)
    assert FINDING in str(run.output) and run.usage.calls == len(up.requests) == len(down.requests)


def test_the_model_that_answered_sets_the_price_and_the_failure_is_a_warning():
    tf.set_price("the-second", input=1e6, output=0)
    with ModelServer() as server, pytest.warns(UserWarning, match="DEEPSEEK_API_KEY is not set"):
        run = tf.Agent("a", model=["deepseek:no-key", server.model(model="the-second")], temperature=0.5).run("t")
    assert run.usage.cost == server.input_tokens and server.requests[0]["temperature"] == 0.5


@pytest.mark.parametrize("join", [lambda a, b: [a, b], lambda a, b: a.with_fallbacks([b])])
@pytest.mark.parametrize("options", [{}, {"temperature": 0.5}, {"tools": [搜索]}])
def test_the_next_model_answers_for_one_whose_replies_are_empty(join, options):
    silent, other = FunctionModel(lambda messages: ""), FunctionModel(lambda messages: "42")
    with pytest.warns(UserWarning, match="the reply was empty"):
        run = tf.Agent("a", model=join(silent, other), retries=0, **options).run("t")
    assert (run.output, run.usage.calls) == ("42", 3)


def test_when_all_fail_each_cause_is_told_and_the_run_is_not_stopped_by_one_wrong_key():
    with ModelServer(Refuse(401)) as locked, ModelServer(Refuse(503, "busy")) as busy:
        *_, last = tf.Agent("a", model=[locked.model(), busy.model()], retries=0).stream("t")
    assert "refused the key" in last.error.cause and "busy" in last.error.cause and not last.error.fatal


@pytest.mark.parametrize(("broken", "restarts"), [("The answer", 0), ("I think that", 1), ("The answer is 42. Or", 1)])
def test_tokens_are_not_doubled_when_a_reply_breaks_off(broken, restarts):
    with ModelServer(Say(broken, finish=None)) as first, ModelServer("The answer is 42.") as second:
        models = [first.model(require_finish_signal=True), second.model()]
        events = list(tf.Agent("a", model=models, retries=0).stream("t"))
    shown = "".join("|" if event.type == "step_retried" else event.text or "" for event in events).split("|")
    assert shown[restarts:] == [events[-1].value] == ["The answer is 42."]


def test_what_is_bound_reaches_the_server_and_the_callbacks():
    class Tags(BaseCallbackHandler):
        def on_chat_model_start(self, *_, tags, **__):
            seen.append(tags)

    seen, json_mode = [], {"type": "json_object"}
    with ModelServer(provider="vllm") as server:
        model = (
            server.model()
            .bind_tools([{"name": "own", "parameters": {}}])
            .bind(stop=["END"], temperature=1, response_format=json_mode)
        )
        model = model.with_config(tags=["mine"], callbacks=[Tags()])
        tf.Agent("a", model=model, tools=[搜索], temperature=0.2).run("t")
    [request] = server.requests
    assert (request["stop"], request["temperature"], request["response_format"]) == (["END"], 0.2, json_mode)
    assert len(request.tool_names) == 2 and len(seen) == 1 and "mine" in seen[0]


@pytest.mark.parametrize(("kind", "requests"), [(openai.RateLimitError, 3), (openai.NotFoundError, 1)])
def test_a_wrapper_handles_only_the_errors_that_it_names(kind, requests):
    with ModelServer(Refuse(429)) as server:
        model = server.model().with_retry(
            retry_if_exception_type=(kind,), stop_after_attempt=2, wait_exponential_jitter=False
        )
        list(
            tf.Agent("a", model=model.with_fallbacks([server.model()], exceptions_to_handle=(kind,)), retries=0).stream(
                "t"
            )
        )
    assert len(server.requests) == requests


def test_a_fingerprint_covers_each_model_and_what_is_bound_but_not_tags():
    def forms():
        a, b, c = FunctionModel(lambda _: "a"), FunctionModel(lambda _: "b"), FunctionModel(lambda _: "c")
        return [[a, b], [a, c], a.with_fallbacks([b]), a.with_fallbacks([c]), a.with_retry(), b.with_retry()] + [
            a.bind(seed=seed) for seed in (1, 2)
        ]

    digests = [digest(form) for form in forms()]
    assert len(set(digests)) == len(digests) and digests == [digest(form) for form in forms()]
    assert digest(forms()[-1].with_config(tags=["x"])) == digests[-1]


@pytest.mark.parametrize(
    "build", [lambda model: tf.Agent("a", model=model), lambda model: tf.ReWOO(tools=[搜索], model=model)]
)
@pytest.mark.parametrize(
    "model",
    [7, {}, "", " ", [], ["ollama:m", 7], "openai:", "anthropic: ", ":m", "deepsek:chat", FunctionModel,
     FunctionModel(str) | StrOutputParser()],
)  # fmt: skip
def test_a_bad_model_is_refused_when_the_workflow_is_built(build, model):
    with pytest.raises(tf.UsageError, match=r"model|provider"):
        build(model)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["deepseek:m", "gpt-5", "local", "local:a/b/c.gguf", "huggingface:m", "Google-GenAI:m"]
)
def test_a_good_name_needs_no_key_package_or_download_yet(name):
    assert tf.Agent("a", model=name).model == name


@pytest.mark.parametrize("name", ["my-model", "qwen3:4b", "mistral:latest"])
def test_a_name_with_no_provider_may_get_its_address_later(name, monkeypatch):
    with pytest.warns(UserWarning, match="OPENAI_BASE_URL"):
        agent = tf.Agent("a", model=name)
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert agent.run("t").output == "Hello."
