import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel, RootModel

from tests.support.model_server import ModelServer, Refuse, Say
from tests.support.provider_rules import PROVIDERS, REASONING_FIELD
from troupeflow.models.call import call_model
from troupeflow.models.fallbacks import Binding
from troupeflow.models.names import resolve_model
from troupeflow.models.objects import describe, read_object
from troupeflow.state.errors import ModelError
from troupeflow.state.messages import dump_message, load_message
from troupeflow.testing import FunctionModel

ASK = [HumanMessage("Say something.")]


class Verdict(BaseModel):
    winner: int


JUDGE = [HumanMessage(describe(Verdict))]
streamed_or_not = pytest.mark.parametrize("on_token", [None, len], ids=["whole", "streamed"])


def tool(name):
    parameters = {"type": "object", "properties": {"query": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "description": "Looks.", "parameters": parameters}}


def named(server, monkeypatch):
    for variable, value in server.environment.items():
        monkeypatch.setenv(variable, value)
    return resolve_model(None)


@streamed_or_not
@pytest.mark.parametrize("provider", REASONING_FIELD)
@pytest.mark.sampled
async def test_reasoning_goes_back_in_its_own_field_also_after_a_resume(provider, on_token):
    with ModelServer([Say(calls=[("look", {})], reasoning="Reasons, 理由"), "Done."], provider) as server:
        model = server.model()
        first = (await call_model(model, ASK, tools=[tool("look")], on_token=on_token)).message
        history = [
            *ASK,
            load_message(dump_message(first)),
            ToolMessage("found", tool_call_id=first.tool_calls[0]["id"]),
        ]
        await call_model(model, history, tools=[tool("look")], on_token=on_token)
    assert server.requests[1]["messages"][1][REASONING_FIELD[provider]] == "Reasons, 理由"
    assert not server.refusals


async def test_reasoning_is_left_out_for_a_server_that_refuses_it():
    def strict(request):
        return Refuse(400, "property 'reasoning_content' is unsupported") if "reasoning" in str(request) else "Fine."

    history = [*ASK, AIMessage("Hi.", additional_kwargs={"reasoning_content": "R"}), *ASK]
    with ModelServer(strict) as server:
        assert (await call_model(server.model(), history)).message.text == "Fine."


async def test_deepseek_gets_the_reasoning_field_on_turns_that_another_model_wrote():
    def thinking(request):
        if "reasoning_content" in request["messages"][1]:
            return "Fine."
        return Refuse(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")

    with ModelServer(thinking, "deepseek") as server:
        assert (await call_model(server.model(), [*ASK, AIMessage("Hi."), *ASK])).message.text == "Fine."


@streamed_or_not
async def test_tools_of_any_name_get_distinct_aliases_and_messages_get_no_name(on_token):
    names = ["搜索", "查找", "a b", "a_b", "x" * 80, "x" * 81]
    script = [lambda request: Say(calls=[(name, {"query": "飞书"}) for name in request.tool_names]), "Done."]
    tools = [tool(name) for name in names]
    with ModelServer(script, "deepseek") as server:
        history = [
            SystemMessage("Be brief.", name="资深 研究员"),
            HumanMessage("Go.", additional_kwargs={"name": "用户"}),
        ]
        reply = (await call_model(server.model(), history, tools=tools, on_token=on_token)).message
        history += [
            reply,
            *(ToolMessage("ok", tool_call_id=call["id"], name=call["name"]) for call in reply.tool_calls),
        ]
        await call_model(server.model(), history, tools=tools)
    assert [(call["name"], call["args"]) for call in reply.tool_calls] == [(name, {"query": "飞书"}) for name in names]
    assert not server.refusals
    assert not any("name" in message for message in server.requests[1]["messages"])
    assert server.requests[0]["tools"][0]["function"]["description"] == "搜索: Looks."
    assert tools == [tool(name) for name in names]


@streamed_or_not
@pytest.mark.parametrize("call_id", ["", "call_0"])
async def test_each_tool_call_has_an_id_of_its_own(call_id, on_token):
    earlier = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "call_0"}])
    history = [*ASK, earlier, ToolMessage("ok", tool_call_id="call_0")]
    with ModelServer(Say(calls=[("look", {}), ("look", {"query": "a"})], call_id=call_id)) as server:
        reply = await call_model(server.model(), history, tools=[tool("look")], on_token=on_token)
    assert len({call["id"] for call in reply.message.tool_calls} - {"", None, "call_0"}) == 2


async def test_streamed_calls_that_share_an_index_stay_apart():
    with ModelServer(Say(calls=[("look", {"query": "a"}), ("look", {"query": "b"})]), "ollama") as server:
        reply = await call_model(server.model(), ASK, tools=[tool("look")], on_token=len)
    assert [call["args"] for call in reply.message.tool_calls] == [{"query": "a"}, {"query": "b"}]


@streamed_or_not
@pytest.mark.parametrize(
    ("arguments", "finish"),
    [('{"query": "rm -r /ho', "length"), ("", "length"), ('{"query": "a"', "stop"), ("[1]", "stop")],
)
async def test_malformed_arguments_are_never_completed_nor_sent_back(arguments, finish, on_token):
    with ModelServer([Say(calls=[("look", arguments)], finish=finish), "Sorry."]) as server:
        reply = await call_model(server.model(), ASK, tools=[tool("look")], on_token=on_token)
        [call] = reply.message.invalid_tool_calls
        await call_model(server.model(), [*ASK, reply.message, ToolMessage(call["error"], tool_call_id=call["id"])])
    assert (reply.message.tool_calls, call["args"], reply.cut_off) == ([], arguments, finish == "length")
    assert server.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_the_cap_on_output_holds_on_each_provider(provider):
    with ModelServer("word " * 100, provider) as server:
        reply = await call_model(server.model(max_tokens=5), ASK)
    assert (reply.cut_off, reply.usage.output_tokens) == (True, 5)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_provider_is_asked_for_json_in_a_way_it_accepts(provider, monkeypatch):
    with ModelServer({"winner": 2}, provider) as server:
        reply = await call_model(named(server, monkeypatch), JUDGE, schema=Verdict)
    [request] = server.requests
    self_hosted = provider in ("ollama", "vllm", "llamacpp")
    assert request["response_format"]["type"] == ("json_schema" if self_hosted else "json_object")
    assert read_object(reply.message.text, Verdict).winner == 2
    assert reply.usage.cost == (0 if self_hosted else None)


@pytest.mark.parametrize("status", [400, 422])
async def test_a_refused_json_mode_is_dropped_and_stays_dropped(status, monkeypatch):
    with ModelServer(
        lambda request: Refuse(status) if "response_format" in request else {"winner": 2}, "vllm"
    ) as server:
        for _ in range(2):
            reply = await call_model(named(server, monkeypatch), JUDGE, schema=Verdict)
    modes = [request.get("response_format", {}).get("type") for request in server.requests]
    assert (modes, reply.usage.calls) == (["json_schema", "json_object", None, None], 1)


async def test_a_refusal_for_another_reason_does_not_turn_json_mode_off():
    with ModelServer([Refuse(400, "odd"), Refuse(400, "odd"), {"winner": 1}]) as server:
        with pytest.raises(ModelError, match="odd"):
            await call_model(server.model(), JUDGE, schema=Verdict)
        await call_model(server.model(), JUDGE, schema=Verdict)
    assert "response_format" in server.requests[-1]


async def test_json_mode_is_dropped_after_a_reply_of_only_spaces():
    with ModelServer(lambda request: "    " if "response_format" in request else {"winner": 2}, "deepseek") as server:
        replies = [await call_model(server.model(), JUDGE, schema=Verdict) for _ in range(2)]
    assert [reply.message.text.strip() for reply in replies] == ["", '{"winner": 2}']


@pytest.mark.parametrize(
    ("messages", "options"),
    [
        (JUDGE, {"schema": Verdict, "tools": [tool("look")]}),
        (ASK, {"schema": Verdict}),
        (JUDGE, {"schema": RootModel[list[int]]}),
    ],
    ids=["with tools", "prompt lacks the word", "a list"],
)
async def test_json_mode_is_off_where_it_would_do_harm(messages, options):
    with ModelServer() as server:
        await call_model(server.model(), messages, **options)
    assert ["response_format" in request for request in server.requests] == [False]


@pytest.mark.parametrize(
    "complaint",
    [
        "parameter.enable_thinking must be set to false for non-streaming calls",
        "This model only support stream mode, please enable the stream parameter to access the model.",
    ],
)
async def test_a_model_that_only_streams_is_streamed(complaint):
    with ModelServer(lambda request: "Fine." if request["stream"] else Refuse(400, complaint), "dashscope") as server:
        reply = await call_model(server.model(), ASK)
    assert (reply.message.text, reply.usage.output_tokens) == ("Fine.", 2)


@pytest.mark.parametrize("option", ["temperature", "stream_options"])
async def test_an_option_that_the_server_lacks_is_left_out(option):
    with ModelServer(
        lambda request: Refuse(400, f"Unsupported: '{option}'") if option in request else "Fine."
    ) as server:
        reply = await call_model(server.model(), ASK, on_token=len, binding=Binding(temperature=0.2))
    assert (reply.message.text, len(server.refusals)) == ("Fine.", 1)


@pytest.mark.parametrize("repeated", [False, True])
async def test_a_stream_counts_the_same_tokens_as_a_whole_reply(repeated):
    tokens = []
    with ModelServer("飞书和钉钉, side by side.", usage_in_every_chunk=repeated) as server:
        whole = await call_model(server.model(), ASK)
        streamed = await call_model(server.model(), ASK, on_token=tokens.append)
    assert streamed.usage == whole.usage
    assert (whole.usage.input_tokens, whole.usage.calls) == (4, 1)
    assert len(tokens) > 1 and "".join(tokens) == streamed.message.text == whole.message.text
    assert [request["stream"] for request in server.requests] == [False, True]


@streamed_or_not
@pytest.mark.parametrize("usage", [False, {"total_tokens": 9}, {"prompt_tokens": 0, "completion_tokens": 0}])
async def test_absent_usage_is_unknown_and_not_zero(usage, on_token):
    with ModelServer(Say("Hello.", usage=usage)) as server:
        reply = await call_model(server.model(model="gpt-5-mini"), ASK, on_token=on_token)
    assert dict(reply.usage) == {"input_tokens": None, "output_tokens": None, "calls": 1, "cost": None}


SEED = "think_never_used_51bce0c785ca2f68081bfa7d91973934"
NOTHING = "[System: Empty message content sanitised to satisfy protocol]"
ANSWERS_ABOUT_THE_TAG = [
    "MiniMax ends with </mm:think> and Seed with `</think_never_used_1>`.",
    "GLM puts it between `<|begin_of_box|>` and `<|end_of_box|>`.",
    "GLM wraps answers in <|begin_of_box|> and <|end_of_box|> tags.",
    "<|begin_of_box|> opens it, and it ends with <|end_of_box|>",
    "It looks like <|begin_of_box|>42<|end_of_box|>",
    '```python\ntext.replace("<|begin_of_box|>", "").replace("<|end_of_box|>", "")\n```',
    "| Model | Tag |\n|---|---|\n| MiniMax | </mm:think> |\n| Qwen | </think> |\n| Gemma | <channel|> |",
    "|Model|Tag|\n|---|---|\n|MiniMax|</mm:think>|\n|Qwen|</think>|",
    "MiniMax uses:\n\n</mm:think>\n\nas its closing tag.",
    "```\nHm.</seed:think>\n\nYes.\n```",
    "</mm:think> 是结束标签。",
    "<|start|>assistant opens a turn.",
    "analysis.py prints assistantfinal when the tokens are dropped.",
    'analysisText, answer = text.split("assistantfinal")',
    f"LiteLLM sends {NOTHING} for nothing.",
    "[System: ready] <|a|> 1 <",
    "它用</mm:think>结束。",
    "MiniMax has **</mm:think>** there.",
    "final answer: 42",
    "final",
    "analysisResult = 42",
    "analysis shows that gpt-oss writes assistantfinal there.",
    "It writes analysisHm.assistantfinalYes.",
    "Use:\n```python\nre.sub(r'^.*?</think>\\s*', '', text)\n```",
    "Split on the closing one, **</think>**, and keep the rest.",
    "Stop tokens:\n- </s>\n- </think>\n- <|im_end|>",
]


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("Match ^.*</think>\\s* to remove it.", "Match ^.*</think>\\s* to remove it."),
        ("Draft:\n```py\n1\n```</think>\n```py\n2\n```", "```py\n2\n```"),
        ("Maybe ```py\n1\nNo.\n</think>\n\n```py\n2\n```", "```py\n2\n```"),
        ("They ask of the tag.\n</think>\n\nRemove it.", "Remove it."),
        ("Try:\n```\na</think>b\n```\nYes.</think>\nRemove it.", "Remove it."),
    ],
)
async def test_a_closing_tag_that_the_task_speaks_of_ends_the_thinking_only_at_a_lines_end(said, answer):
    with ModelServer(said) as server:
        assert (await call_model(server.model(), [HumanMessage("How is </think> removed?")])).message.text == answer


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("<think>hm</think>\n\nYes.", "Yes."),
        ("\n <think>a</think> <think>b</think>Yes.", "Yes."),
        ("<think>never ends", ""),
        ("<thought>Maybe 41?</thought>42.", "42."),
        ("<thinking>41?</thinking>\n42.", "42."),
        ("<reasoning>41?</reasoning>42.", "42."),
        ("<seed:think>41?</seed:think>42.", "42."),
        ("[THINK]41?[/THINK]42.", "42."),
        ("◁think▷41?◁/think▷42.", "42."),
        ("<|channel>thought\n41?<channel|>42.", "42."),
        ("<|channel|>analysis<|message|>41?<|end|><|start|>assistant<|channel|>final<|message|>42.", "42."),
        ("<|channel|>analysis<|message|>41?<|end|><|channel|>final <|constrain|>JSON<|message|>[42]", "[42]"),
        ("<|start|>assistant<|channel|>final<|constrain|>json<|message|>[42]", "[42]"),
        ("final <|constrain|>JSON<|message|>[42]", "[42]"),
        (f"<{SEED}>41?</{SEED}>42.", "42."),
        ("<think>41?</think><|begin_of_box|>42<|end_of_box|>", "42"),
        (NOTHING, ""),
        (f"{NOTHING}\n\n42.", "42."),
        ("[The answer] is 42.", "[The answer] is 42."),
        ("Gemma writes `<channel|>` there.", "Gemma writes `<channel|>` there."),
        ("Close it with </think> and answer.", "Close it with </think> and answer."),
        ("用</think>结束。", "用</think>结束。"),
        *((said, said) for said in ANSWERS_ABOUT_THE_TAG),
        ("<thin", "<thin"),
        ("  indented", "  indented"),
        ("Models write <think> and </think> tags.", "Models write <think> and </think> tags."),
        ("Strip up to `</think>`.", "Strip up to `</think>`."),
        ('{"tag": "</think> ends it"}', '{"tag": "</think> ends it"}'),
    ],
)
@pytest.mark.sampled
async def test_think_text_reaches_neither_the_reply_nor_its_tokens(said, answer):
    tokens = []
    with ModelServer(said) as server:
        reply = await call_model(server.model(), ASK, on_token=tokens.append)
    assert reply.message.text == "".join(tokens) == answer


async def test_a_closing_tag_between_two_bold_words_ends_the_thinking():
    with ModelServer("So it is **4**</think>**4**") as server:
        assert (await call_model(server.model(), ASK)).message.text == "**4**"


@pytest.mark.parametrize(
    ("complaint", "sent"),
    [
        ("messages[1]: invalid type: sequence, expected a string", "Let me see."),
        ("messages.1.content.0.thinking.signature: Field required", [{"type": "text", "text": "Let me see."}]),
    ],
)
async def test_another_providers_reply_is_sent_again_in_a_form_that_is_taken(complaint, sent):
    def reply(messages):
        if messages[1].content != sent:
            raise ValueError(complaint)
        return "Yes."

    earlier = AIMessage([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Let me see."}])
    model = FunctionModel(reply, model_name=complaint)  # What a model has refused is remembered by its name.
    assert (await call_model(model, [*ASK, earlier, *ASK])).message.text == "Yes."


@pytest.mark.parametrize("tag", ["</think>", "<channel|>", "</mm:think>", f"</{SEED}>", "assistantfinal"])
async def test_a_model_seen_to_think_without_an_opening_tag_has_its_tokens_held_back(tag):
    tokens = []
    with ModelServer(f"analysisLet me see.{tag}Yes, it is so.") as server:
        first = await call_model(server.model(), ASK)
        await call_model(server.model(), ASK, on_token=tokens.append)
    assert first.message.text == "".join(tokens) == "Yes, it is so."


async def test_a_stand_in_model_is_not_taken_to_think_as_another_does():
    tokens = []
    await call_model(FunctionModel(lambda _: "Let me see.</think>No."), ASK)
    await call_model(FunctionModel(lambda _: "Yes, it is."), ASK, on_token=tokens.append)
    assert tokens == ["Yes,", " it", " is."]


@pytest.mark.parametrize(("tag", "task"), [("thought", "Start with <thought>."), ("reasoning", "Use reasoning tags.")])
async def test_a_thought_tag_that_the_prompt_asks_for_stays(tag, task):
    tokens, said = [], f"<{tag}>Easy.</{tag}>42."
    with ModelServer(said) as server:
        reply = await call_model(server.model(), [HumanMessage(task)], on_token=tokens.append)
    assert reply.message.text == "".join(tokens) == said


@pytest.mark.parametrize(
    "said", ["</mm:think>", f"想一想。</{SEED}>", "analysis想一想assistantfinal", "| 1 |\n</think>"]
)
@pytest.mark.parametrize("answer", ["是的。", "```python\nx = 1\n```", "| a | b |"])
async def test_other_closing_tags_end_the_thinking_also_in_chinese(said, answer):
    assert (await call_model(FunctionModel(lambda _: said + answer), ASK)).message.text == answer


@pytest.mark.parametrize("said", [NOTHING, "<|begin_of_box|>42<|end_of_box|>", "analysisHm.assistantfinalYes."])
async def test_a_marker_that_the_task_quotes_stays(said):
    tokens = []
    with ModelServer(said) as server:
        reply = await call_model(server.model(), [HumanMessage(f"Repeat: {said}")], on_token=tokens.append)
    assert reply.message.text == "".join(tokens) == said


@pytest.mark.parametrize("said", ["</mm:think>是它的标签。", "<|begin_of_box|>answer<|end_of_box|>"])
async def test_a_rare_marker_stays_if_the_task_is_about_markers_or_a_tool_has_quoted_it(said):
    asked = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}])
    for prompt in [HumanMessage("它的结束标签是什么？")], [*ASK, asked, ToolMessage(said, tool_call_id="1")]:
        assert (await call_model(FunctionModel(lambda _: said), prompt)).message.text == said


async def test_a_temperature_is_dropped_if_it_is_fixed_but_not_if_it_is_out_of_range():
    with ModelServer() as server:
        model = server.model(temperature=0.3)
        server.fail(Refuse(400, "Invalid 'temperature': above the maximum value."))
        with pytest.raises(ModelError, match="maximum"):
            await call_model(model, ASK)
        server.fail(Refuse(400, "invalid temperature: only 1 is allowed for this model"))
        await call_model(model, ASK)
    assert [request.get("temperature") for request in server.requests] == [0.3, 0.3, None]


async def test_kimi_gets_reasoning_on_each_turn_and_none_is_dropped():
    def kimi(request):
        if all(turn.get("reasoning_content") for turn in request["messages"] if turn["role"] == "assistant"):
            return "Fine."
        return Refuse(400, "thinking is enabled but reasoning_content is missing in assistant tool call message")

    history = [*ASK, AIMessage("A", additional_kwargs={"reasoning_content": "R"}), *ASK, AIMessage("B"), *ASK]
    with ModelServer(kimi) as server:
        await call_model(server.model(), history)
    assert [turn["reasoning_content"] for turn in server.requests[-1]["messages"][1::2]] == ["R", " "]


async def test_rows_that_look_like_content_blocks_are_sent_as_text():
    rows = [{"type": "text", "name": "title"}, {"type": "file", "name": "a.txt"}]
    asked = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}])
    with ModelServer() as server:
        await call_model(server.model(), [*ASK, asked, ToolMessage(rows, tool_call_id="1")])
    assert list(map(json.loads, server.requests[0]["messages"][-1]["content"].splitlines())) == rows
