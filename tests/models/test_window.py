import random

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel

from tests.support.model_server import ModelServer, Refuse, Say, whole
from tests.support.provider_rules import PROVIDERS
from troupeflow import Agent
from troupeflow.models.call import call_model
from troupeflow.models.window import shorten, size
from troupeflow.state.errors import ModelError

START = [SystemMessage("Cite your sources."), HumanMessage("Compare 飞书 and 钉钉.")]


def turn(number, *results):
    calls = [{"name": "look", "args": {}, "id": f"call_{number}_{place}"} for place in range(len(results))]
    answers = (ToolMessage(result, tool_call_id=call["id"]) for call, result in zip(calls, results, strict=True))
    return [AIMessage("", tool_calls=calls), *answers]


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_huge_result_is_clipped_and_all_else_survives(provider):
    history = [*START, *turn(1, "first " + "word " * 40_000 + "last"), *turn(2, "a short result")]
    with ModelServer(provider=provider, window=2000) as server, pytest.warns(UserWarning, match="clipped"):
        reply = await call_model(server.model(), history)
    sent = server.requests[-1]
    huge, short = sent.tool_results
    assert [message["content"] for message in sent["messages"][:2]] == [message.text for message in START]
    assert huge.startswith("first") and huge.endswith("last") and "left out" in huge and len(huge) > 3000
    assert (short, reply.usage.calls, len(history[3].text)) == ("a short result", 1, 200_010)


LIMIT = "This model's maximum context length is 8000 tokens"
NO_ROOM = {
    "deepseek": LIMIT + ". However, you requested {total} tokens ({prompt} in the messages, {cap} in the completion).",
    "openrouter": LIMIT
    + ". However, you requested about {total} tokens ({prompt} of text input, {cap} in the output).",
    "vllm": "'max_completion_tokens' is too large: {cap}. " + LIMIT + " and your request has {prompt} input tokens",
    "vllm, at least": LIMIT
    + ". However, you requested {cap} output tokens and your prompt contains at least {least} input tokens",
    "vllm, passed": "You passed {least} input tokens and requested {cap} output tokens. "
    "However, the model's context length is only 8000 tokens, resulting in a maximum input length of",
    "anthropic": "input length and `max_tokens` exceed context limit: {prompt} + {cap} > 8000, decrease input length",
    "vllm, no count": "max_tokens={cap} cannot be greater than max_model_len=8000.",
}


def sharing_a_window(name):
    def reply(request):
        prompt, cap = len(request.text) // 4, request["max_tokens"]
        words = NO_ROOM[name].format(prompt=prompt, cap=cap, total=prompt + cap, least=8001 - cap)
        refusal = whole({"error": {"message": words, "code": 400}}) if name == "openrouter" else Refuse(400, words)
        return refusal if prompt + cap > 8000 else "42."

    return ModelServer(reply, provider="vllm")


@pytest.mark.filterwarnings("error:A prompt was clipped")
@pytest.mark.parametrize("name", NO_ROOM)
async def test_max_tokens_is_lowered_where_that_keeps_the_prompt_whole(name):
    with sharing_a_window(name) as server:
        for model in (server.model(max_tokens=7000), server.model(extra_body={"max_tokens": 7000})):
            reply = await call_model(model, [*START, *turn(1, result := "word " * 2400)])
            assert (reply.message.text, server.requests[-1].tool_results) == ("42.", [result])
    first, second, *others = (request["max_tokens"] for request in server.requests)
    assert first == 7000 and second >= 3500 and others == [first, second]


@pytest.mark.parametrize("name", NO_ROOM)
async def test_a_prompt_that_leaves_no_room_for_a_useful_reply_is_still_clipped(name):
    with sharing_a_window(name) as server, pytest.warns(UserWarning, match="clipped"):
        await call_model(server.model(max_tokens=2000), [*START, *turn(1, "word " * 6200)])
    assert server.requests[-1]["max_tokens"] >= 1000


async def test_lowering_max_tokens_ends_if_the_server_does_not_heed_it():
    refusal = Refuse(400, NO_ROOM["deepseek"].format(total=9000, prompt=2000, cap=7000))
    with ModelServer(refusal, provider="vllm") as server, pytest.raises(ModelError, match="lower max_tokens"):
        await call_model(server.model(), START)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "words",
    [
        "Trying to keep the first 50000 tokens when context the overflows. However, the model is loaded with context "
        "length of only 2000 tokens, which is not enough.",
        "Cannot truncate prompt with n_keep (50000) >= n_ctx (2000)",
    ],
)
async def test_lm_studios_overflow_is_clipped_to_the_window_that_it_names(words):
    with ModelServer([Refuse(400, words), "42."]) as server, pytest.warns(UserWarning, match="clipped"):
        await call_model(server.model(), [*START, *turn(1, "word " * 40_000)])
    assert 3000 < len(server.requests[1].text) < 8000


@pytest.mark.parametrize(
    "words",
    [
        "max_tokens should be less or equal to 8192",
        "`max_tokens` must be less than or equal to `8192`",
        "max_tokens must be less than or equal to 8,192, which is 8192",
        "Range of max_tokens should be [1, 8192]",
        "max_tokens参数非法：限制数值范围[1,8192]",
        "max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "max_tokens is too large: 9000. This model supports at most 8192 completion tokens",
    ],
)
async def test_max_tokens_is_lowered_to_the_most_that_a_model_takes(words):
    class Count(BaseModel):
        value: int

    with ModelServer([Refuse(400, words), "{}", Refuse(400, words), Refuse(400, words)], provider="vllm") as server:
        await call_model(server.model(max_tokens=9000), START, schema=Count)
        with pytest.raises(ModelError, match="8192"):
            await call_model(server.model(max_tokens=9000), START)
    first, second, *_ = server.requests
    assert second == first | {"max_tokens": 8192} and len(server.requests) == 4


async def test_a_prompt_that_leaves_no_room_for_a_reply_is_shortened_and_max_tokens_stays():
    refusal = Refuse(400, "The prompt exceeds the context length; max_tokens must be less than or equal to 12")
    with ModelServer([refusal, "42."], provider="vllm") as server, pytest.warns(UserWarning, match="clipped"):
        await call_model(server.model(max_tokens=2000), [*START, *turn(1, "word " * 40_000)])
    assert server.requests[1]["max_tokens"] == 2000


async def test_a_task_that_alone_overflows_is_refused_and_not_cut():
    with ModelServer(window=100) as server, pytest.raises(ModelError, match="too long") as caught:
        await call_model(server.model(), [HumanMessage("word " * 1000)])
    assert (caught.value.passing, caught.value.fatal, len(server.requests)) == (False, False, 1)


async def test_asking_again_after_an_overflow_ends():
    history = [*START, *(message for number in range(30) for message in turn(number, "word " * 2000))]
    with (
        ModelServer(Refuse(500, "Context size has been exceeded.")) as server,
        pytest.warns(UserWarning, match="clipped"),
        pytest.raises(ModelError, match="too long"),
    ):
        await call_model(server.model(), history)
    assert len(server.requests) < 15


@pytest.mark.parametrize(
    "history",
    [[*START, *turn(1, "文字" * 20_000)], [START[0], HumanMessage("Sum up: " + "word " * 20_000 + "In one line.")]],
    ids=["result", "task"],
)
async def test_a_declared_window_is_kept_to_on_the_client(history):
    with ModelServer(provider="ollama", window=4096) as server, pytest.warns(UserWarning, match="clipped"):
        await call_model(server.model(profile={"max_input_tokens": 4096}), history)
    [request] = server.requests
    task = request["messages"][1]["content"]
    assert request["messages"][0]["content"] == START[0].text
    assert task.startswith(history[1].text[:8]) and task.endswith(history[1].text[-12:])


async def test_instructions_are_never_cut():
    with ModelServer() as server, pytest.raises(ModelError, match="instructions"):
        await call_model(server.model(profile={"max_input_tokens": 300}), [SystemMessage("rule " * 1000), START[1]])
    assert not server.requests


async def test_a_hosted_models_window_is_left_to_its_server():
    task = HumanMessage("word " * 120_000)
    with ModelServer() as server:
        model = server.model(model="gpt-4o")
        assert model.profile["max_input_tokens"] < size([task])
        await call_model(model, [task])
    assert server.requests[0].text == task.text


def test_a_long_follow_up_pushes_out_the_first_turn_and_stays_whole_when_asked_again():
    class Answer(BaseModel):
        text: str

    first, second = "one " * 2500, "two " * 2500
    replies = ['{"text": "a"}', "Well, " * 800, '{"text": "b"}']
    with ModelServer(replies, provider="vllm", window=3500) as server:
        run = Agent("a", model=server.model(), output=Answer).run(first)
        with pytest.warns(UserWarning, match="clipped"):
            later = run.follow_up(second)
    assert later.output.text == "b" and second.strip() in server.requests[-1].text
    assert "only a part of the prompt" in str(later.diagnose()) and run.diagnose().layer is None


async def test_earlier_thinking_gives_way_to_a_result_that_is_yet_to_be_read():
    history = [*START, *turn(1, result := "word " * 400)]
    history[2].additional_kwargs["reasoning_content"] = "Let me think. " * 3000
    with ModelServer(provider="ollama") as server, pytest.warns(UserWarning, match="clipped"):
        await call_model(server.model(profile={"max_input_tokens": 4096}), history)
    [request] = server.requests
    assert request.tool_results == [result] and request["messages"][2]["reasoning_content"].startswith("Let me")


@pytest.mark.parametrize(
    ("text", "is_cut"), [("Keep records. " * 3000, True), ("文字" * 8000, True), ("| --- |    " * 9000, False)]
)
def test_a_prompt_that_ollama_read_in_part_is_warned_of(monkeypatch, recwarn, text, is_cut):
    usage = {"prompt_tokens": 4096, "completion_tokens": 2, "total_tokens": 4098}
    with ModelServer(Say("No.", usage=usage), provider="ollama") as server:
        monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
        run = Agent("a", model="ollama:qwen3").run(text)
    assert any("read only 4,096 tokens" in str(each.message) for each in recwarn) == is_cut
    assert run.workspace["a"].details.get("clipped", False) == is_cut


def test_the_newest_result_keeps_more_than_old_ones():
    shorter = shorten([*START, *turn(1, "old " * 5000), *turn(2, "new " * 5000)], 2000)
    assert len(shorter[5].text) > 3 * len(shorter[3].text)


@pytest.mark.parametrize("seed", range(30))
def test_any_conversation_fits_with_its_task_and_pairs_intact(seed):
    chance = random.Random(seed)

    def text():
        return "".join(chance.choice(["word ", "文字", "1,2;", "🙂"]) * chance.randrange(400) for _ in range(3))

    history = list(START)
    for number in range(chance.randrange(1, 25)):
        chat = [AIMessage(text()), HumanMessage(f"Go on {number}.")]
        history += chat if chance.random() < 0.3 else turn(number, *(text() for _ in range(chance.randint(1, 3))))
    limit = chance.randrange(700, 9000)
    shorter = shorten(history, limit)
    calls = [call["id"] for message in shorter if isinstance(message, AIMessage) for call in message.tool_calls]
    assert size(shorter) <= limit and shorter[:2] == START
    assert calls == [message.tool_call_id for message in shorter if isinstance(message, ToolMessage)]
    assert [message for message in history if isinstance(message, HumanMessage)][-1] in shorter
