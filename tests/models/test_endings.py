"""Only a normal ending is an answer."""

import json
from datetime import date
from itertools import pairwise

import httpx2
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from tests.support.model_server import ModelServer, Refuse, Say, stream_of, whole
from troupeflow import Agent, Approve, Budget, ModelError, RunFailed, Tool
from troupeflow.nodes import model_calls
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


def look(query: str) -> str:
    """Looks a thing up."""
    return "It is 42."


CALL = Say(calls=[("look", {"query": "it"})])
MARKUP = [
    '<tool_call>\n{"name": "look", "arguments": {"query": "it"}}\n</tool_call>',
    "Let me check.\n<tool_call>look\n<arg_key>query</arg_key></tool_call>",
    '<｜｜DSML｜｜tool_calls><｜｜DSML｜｜invoke name="look">',
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>look",
    "<|tool_calls_section_begin|>",
    '<function=look>{"query": "it"}</function>',
    '[TOOL_CALLS]look{"query": "it"}',
    '<|open|>toolscall tool="look" index="1"<|sep|>',
    "<name>look\n</parameter>\n<parameter=query>\nit\n</parameter>\n</function>",
    "look<arg_key>query</arg_key><arg_value>it</arg_value></tool_call>",
    '[TOOL_CALL]\n{tool => "look", args => {\n --query "it"\n}}\n[/TOOL_CALL]',
    'Let me check. functions.look:0{"query": "it"}',
    '[Calling tool: look({"query": "it"})]',
    '```python\nlibrary.look(query="it")\n```',
    '```json\n{"name": "look", "parameters": {"query": "it"}}\n```',
]


def ending(agent):
    return list(agent.stream("What is it?"))[-1]


@pytest.mark.parametrize(
    "first", ["", "<think>I will call it.</think>", Say(calls=[("look", '{"qu')], finish="length"), *MARKUP]
)
@pytest.mark.sampled
def test_a_call_that_went_wrong_is_asked_for_again_with_the_tools_on_offer(first):
    with ModelServer([first, CALL, "42."]) as server:
        assert Agent("a", model=server.model(), tools=[look]).run("What is it?").output == "42."
    assert all(request.tool_names for request in server.requests) and server.requests[-1].tool_results


def test_a_reply_that_ends_badly_counts_toward_the_usage_and_the_budget():
    with ModelServer([Say("Half", finish="error"), "42."]) as server:
        run = Agent("a", model=server.model()).run("What is it?", budget=Budget(calls=1))
        assert (run.status, len(server.requests)) == ("paused", 1)
        assert run.resume(budget=Budget(calls=2)).output == "42."
    assert (run.usage.calls, run.usage.output_tokens) == (2, server.output_tokens)


@pytest.mark.parametrize("said", ["", MARKUP[0], "[System: Empty message content sanitised to satisfy protocol]"])
def test_a_model_that_never_manages_a_call_fails(said):
    with ModelServer(said) as server:
        assert "no usable reply" in ending(Agent("a", model=server.model(), tools=[look])).error.cause
    assert len(server.requests) == 3


@pytest.mark.parametrize("said", ["Qwen writes <tool_call> tags, as we saw.", f"Like this:\n```\n{MARKUP[0]}\n```"])
def test_an_answer_may_talk_about_markup(said):
    assert Agent("a", model=FunctionModel(lambda _: said), tools=[look]).run("t").output == said


@pytest.mark.parametrize("code", ['re.look("[0-9]+", text)', 'es.look(index="logs", query=q)'])
def test_an_answer_may_call_a_librarys_method_that_has_a_tools_name(code):
    said = f"```python\n{code}\n```"
    assert Agent("a", model=FunctionModel(lambda _: said), tools=[look]).run("Give me a one-liner.").output == said


@pytest.mark.parametrize(("task", "output"), [("What is it?", "42."), ("Write a <tool_call> sample.", MARKUP[0])])
def test_without_tools_markup_is_an_answer_only_if_it_was_asked_for(task, output):
    assert Agent("a", model=ScriptedModel([MARKUP[0], "42."])).run(task).output == output


def test_markup_after_the_last_round_is_no_answer_and_readers_of_tokens_start_again():
    with ModelServer([CALL, MARKUP[0], "42."]) as server:
        events = list(Agent("a", model=server.model(), tools=[look], max_tool_rounds=1).stream("t"))
    shown = "".join("|" if event.type == "step_retried" else event.text or "" for event in events)
    assert shown.rpartition("|")[2] == events[-1].value == "42."


def test_the_last_call_gets_past_a_gateway_that_needs_tools_beside_their_history():
    def gateway(request):
        if request.tool_results and not request.tool_names:
            return Refuse(400, "The toolConfig field must be defined when using toolUse and toolResult content blocks.")
        return "42." if request.get("tool_choice") == "none" else CALL

    with ModelServer(gateway) as server:
        assert Agent("a", model=server.model(), tools=[look], max_tool_rounds=1).run("t").output == "42."


@pytest.mark.parametrize("finish", ["abort", "network_error", "sensitive", "MALFORMED_FUNCTION_CALL", "SAFETY", "new"])
def test_an_ending_that_is_not_normal_is_an_error_that_quotes_it(finish):
    with ModelServer(Say("It is", finish=finish)) as server:
        assert finish.lower() in ending(Agent("a", model=server.model(), retries=0)).error.cause


@pytest.mark.parametrize("finish", ["STOP", "eos", "end_turn", "stopstop", "COMPLETE", None])
def test_each_word_for_a_normal_ending_is_one(finish):
    model = FunctionModel(lambda _: AIMessage("42.", response_metadata={"finish_reason": finish}))
    assert Agent("a", model=model).run("t").output == "42."


def test_an_error_inside_a_choice_is_quoted():
    choice = {
        "message": {"content": "It"},
        "finish_reason": "error",
        "error": {"code": 502, "message": "upstream died"},
    }
    with ModelServer(whole({"choices": [choice]})) as server:
        error = ending(Agent("a", model=server.model(streaming=False), retries=0)).error
    assert error.passing and "upstream died" in error.cause


def test_a_paused_turn_is_continued_but_not_for_ever():
    with ModelServer([Say("It is ", finish="pause_turn"), "42.", *[Say(".", finish="pause_turn")] * 9]) as server:
        run = Agent("a", model=server.model()).run("t")
        assert (run.output, run.usage.calls, server.requests[1]["messages"][-1]["content"]) == (
            "It is 42.",
            2,
            "It is ",
        )
        assert "pause_turn" in ending(Agent("a", model=server.model())).error.cause


def test_a_failed_reply_never_comes_from_the_cache():
    replies = iter([AIMessage("It", response_metadata={"finish_reason": "error"}), "42."])
    with ModelServer([Say("It", finish="error"), "42."]) as server:
        for model in (
            server.model(cache=InMemoryCache()),
            FunctionModel(lambda _: next(replies), cache=InMemoryCache()),
        ):
            agent = Agent("a", model=model, retries=0)
            assert [ending(agent).value for _ in range(2)] == [None, "42."]


class Total(BaseModel):
    value: int


def test_a_typed_agent_that_starts_with_a_preamble_keeps_its_tools():
    def honest(request):
        if request.tool_results:
            return {"value": 42}
        return "I will look it up." if len(request["messages"]) == 2 else CALL if request.tool_names else {"value": 7}

    with ModelServer(honest) as server:
        assert Agent("a", model=server.model(), tools=[look], output=Total).run("t").output == Total(value=42)


def test_a_stored_run_that_asked_again_without_tools_does_not_repeat_that_call(monkeypatch):
    replies = iter(["Well.", "Hm.", None, '{"value": 42}'])

    def reply(_):
        if (text := next(replies)) is None:
            raise ModelError("no credit", fatal=True)
        return text

    async def without_tools(step, model, messages, reply, read, schema, tools):
        return await with_tools(step, model, messages, reply, read, schema, ())

    with_tools = model_calls.answer_or_calls
    run = Agent("a", model=FunctionModel(reply), tools=[look], output=Total).start("t")
    with monkeypatch.context() as patch, pytest.raises(RunFailed):
        patch.setattr(model_calls, "answer_or_calls", without_tools)
        run.resume()
    assert run.resume().output == Total(value=42)
    assert [message.text for message in run.messages("a") if message.type == "ai"] == ["Well.", "Hm.", '{"value": 42}']


def test_a_call_in_any_spelling_is_known_by_the_tools_name():
    as_json = '{"name": "look", "arguments": {"query": "it"}}'
    for written in (
        '```tool_code\nprint(default_api.look(query="it"))\n```',
        "call:default_api:look{query:it}",
        '[look(query="it")]',
        'One moment.\nlook(\n  query="it"\n)',
        '{"type": "function", "name": "look", "parameters": {"query": "it"}}',
        f"Let me check.\n```json\n{as_json}\n```\nPlease wait.",
        '{"arguments": {"query": "it"}, "name": "look"}',
        f"<TOOLCALL>[{as_json}]</TOOLCALL>",
        f"```xml\n<tool_call>\n{as_json}\n</tool_call>\n```",
        '{"tool_calls": [{"function": {"name": "look", "arguments": "{}"}}]}',
        "<look>\n<query>it</query>\n</look>",
        "Action: look\nAction Input: it",
    ):
        agent = Agent("a", model=ScriptedModel([written, "42."]), tools=[look])
        assert agent.run("Call look, and answer in JSON.").output == "42.", written


def test_an_answer_may_name_a_tool_or_tell_of_a_call():
    for said in (
        'I ran `look(query="it")`, and it is 42.',
        'I ran:\n```\nlook(query="it")\n```\nIt is 42.',
        '{"name": "look", "description": "Looks.", "parameters": {"type": "object"}}',
        '{"answer": 42, "steps": [{"tool": "look", "args": {"query": "it"}}]}',
        '```python\nfrom shop import look\nlook("it")\n```',
        "look (the tool) found 42 (exactly)",
    ):
        assert (
            Agent("a", model=ScriptedModel([tool_call("look", query="it"), said]), tools=[look]).run("t").output == said
        )


def test_a_call_that_was_asked_for_is_an_answer():
    class Next(BaseModel):
        tool: str
        args: dict

    said = '{"tool": "look", "args": {"query": "it"}}'
    assert Agent("a", model=ScriptedModel([said]), tools=[look], output=Next).run("t").output.tool == "look"
    with pytest.warns(UserWarning, match="No tool ran"):
        assert Agent("a", model=ScriptedModel([said]), tools=[look]).run("Show a call of look as JSON.").output == said


def test_text_beside_a_call_is_no_answer_once_the_tools_are_gone():
    call = {"name": "look", "args": {"query": "it"}, "id": "1"}
    preamble = AIMessage("One more thing.", tool_calls=[call])
    model = ScriptedModel([tool_call("look", query="it"), preamble, "42."])
    assert Agent("a", model=model, tools=[look], max_tool_rounds=1).run("t").output == "42."
    assert Agent("a", model=ScriptedModel(["", preamble, "42."])).run("t").output == "42."


def test_an_ending_that_hides_a_fault_is_an_error_that_quotes_it():
    def choice(finish, content="Let me look.", **more):
        return stream_of({"choices": [{"delta": {"content": content}, "finish_reason": finish} | more]})

    table = {
        "tool_calls, but": choice("tool_calls"),
        "function_call, but": choice("function_call"),
        "malformed_function_call": choice("stop", native_finish_reason="MALFORMED_FUNCTION_CALL"),
        "repetition": choice("stop", native_finish_reason="repetition"),
        "network_error": choice("stop", provider_specific_fields={"native_finish_reason": "network_error"}),
        "insufficient_system_resource": choice("stop", native_finish_reason="insufficient_system_resource"),
        "safety": choice("stop", native_finish_reason="SAFETY"),
        "I cannot": choice("stop", [{"type": "text", "text": "Well"}, {"type": "refusal", "refusal": "I cannot"}]),
    }
    with ModelServer() as server:
        agent = Agent("a", model=server.model(), tools=[look], retries=0)
        for words, answer in table.items():
            server.fail(answer)
            assert words in ending(agent).error.cause
        server.fail(choice("stop", "42.", native_finish_reason="anything"), choice("tool_calls", "42."))
        assert ending(agent).value == ending(Agent("a", model=server.model())).value == "42."


def test_a_cut_off_reply_is_seen_behind_a_stop():
    half, stop = {"delta": {"content": "It is 4"}}, {"finish_reason": "stop"}
    with ModelServer("42.") as server:
        agent = Agent("a", model=server.model())
        for choices in (
            [half | {"finish_reason": "length"}, stop],
            [half | stop | {"native_finish_reason": "MAX_TOKENS"}],
        ):
            server.fail(stream_of(*({"choices": [choice]} for choice in choices)))
            assert ending(agent).value == "42."


@pytest.mark.filterwarnings("ignore:A stream of model")
@pytest.mark.parametrize(("pieces", "finish"), [(['{"query": ', '"/srv/da'], "tool_use"), ([""], None)])
def test_no_tool_runs_on_half_written_arguments_of_any_model_nor_from_its_cache(pieces, finish):
    class Halting(FunctionModel):
        async def _astream(self, messages, *_, **__):
            if messages[-1].type == "tool":
                yield ChatGenerationChunk(message=AIMessageChunk("Sorry.", response_metadata={"stop_reason": "stop"}))
                return
            for piece in [{"name": "remove", "id": "1"}, *({"args": text} for text in pieces)]:
                yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[piece | {"index": 0}]))
            yield ChatGenerationChunk(message=AIMessageChunk("", response_metadata={"stop_reason": finish}))

    def remove(query: str = "everything"):
        """Removes."""
        removed.append(query)

    removed = []
    agent = Agent("a", model=Halting(lambda _: "Sorry.", cache=InMemoryCache()), tools=[remove])
    assert (ending(agent).value, agent.run("What is it?").output, removed) == ("Sorry.", "Sorry.", [])


@pytest.mark.parametrize("bad", ["", AIMessage("It", response_metadata={"finish_reason": "length"}), MARKUP[0]])
def test_unusable_replies_in_the_cache_do_not_fail_later_runs(bad):
    agent = Agent("a", model=ScriptedModel([bad, bad, bad, "42."], cache=InMemoryCache()), tools=[look], retries=0)
    assert [ending(agent).value for _ in range(2)] == [None, "42."]


def test_mistral_gets_a_reply_between_a_result_and_a_users_message():
    def picture():
        """Draws."""
        return "data:image/png;base64,aGk="

    def mistral(request):
        roles = [message["role"] for message in request["messages"]]
        if ("tool", "user") in pairwise(roles):
            return Refuse(400, "Unexpected role 'user' after role 'tool'")
        return "42." if "tool" in roles else Say(calls=[(request.tool_names[0], {})])

    with ModelServer(mistral) as server:
        for tool, rounds in (look, 1), (picture, 2):
            assert Agent("a", model=server.model(), tools=[tool], max_tool_rounds=rounds).run("t").output == "42."
    assert len(server.refusals) == 1


def test_an_error_in_any_shape_after_half_a_reply_is_quoted():
    half, stop = {"choices": [{"delta": {"content": "It is 4"}}]}, {"choices": [{"finish_reason": "stop"}]}
    with ModelServer() as server:
        agent = Agent("a", model=server.model(), retries=0)
        for error in (
            {"object": "error", "message": "engine died", "code": 500},
            {"type": "error", "message": "engine died"},
            {"code": "InternalError", "message": "engine died"},
            {"choices": None, "base_resp": {"status_code": 1013, "status_msg": "engine died"}},
        ):
            server.fail(stream_of(half, error, stop))
            assert ending(agent).error.cause.endswith("engine died")
        harmless = {"type": "ping"}, {"code": 200, "message": "OK"}, {"base_resp": {"status_code": 0}}
        server.fail(stream_of(half, *harmless, stop))
        assert ending(agent).value == "It is 4"


@pytest.mark.parametrize("streaming", [False, True])
def test_a_reply_that_fills_its_limit_is_cut_off_whatever_the_server_says(streaming):
    def full(tokens, *text, **parts):
        return Say(*text, **parts, usage={"prompt_tokens": 5, "completion_tokens": tokens})

    script = [full(20, "It is 4"), full(20, calls=[("look", {})]), full(19, "42."), full(2, "Yes")]
    with ModelServer(script) as server:
        agent = Agent("a", model=server.model(max_tokens=20, streaming=streaming), tools=[look])
        assert agent.run("t").output == "42." and not server.requests[-1].tool_results
        assert Agent("a", model=server.model(max_tokens=2, streaming=streaming)).run("t").output == "Yes"


@pytest.mark.parametrize(
    ("url", "more"),
    [
        ("https://api.openai.com/v1", {}),
        ("https://mine.openai.azure.com/openai/v1", {}),
        ("https://api.anthropic.com/v1", {}),
        ("https://generativelanguage.googleapis.com/v1beta/openai", {}),
        ("https://api.deepseek.com", {}),
        ("https://openrouter.ai/api/v1", {"native_finish_reason": "end_turn"}),
    ],
)
def test_a_reply_that_fills_its_limit_is_an_answer_from_a_provider_that_would_report_a_cut(url, more):
    choice = {"message": {"role": "assistant", "content": "42."}, "finish_reason": "stop"} | more
    body = {"choices": [choice], "usage": {"prompt_tokens": 5, "completion_tokens": 20}}
    client = httpx2.AsyncClient(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=body)))
    settings = {"max_tokens": 20, "use_responses_api": False, "http_async_client": client}
    run = Agent("a", model=ChatOpenAI(model="m", base_url=url, api_key="a-test-key", **settings)).run("t")
    assert (run.output, run.usage.calls) == ("42.", 1)


def test_a_stream_without_a_reason_is_no_answer_from_a_server_that_has_given_one():
    with ModelServer(["42.", Say(calls=CALL.calls, finish=None), Say("It is 4", finish=None)]) as server:
        agent = Agent("a", model=server.model(), tools=[look], retries=0)
        assert ending(agent).value == "42."
        with pytest.warns(UserWarning, match="may be cut off"):
            error = ending(agent).error
    assert error.passing and "broke off" in error.cause and server.requests[-1].tool_results


def texts(*pieces):
    return stream_of(*({"choices": [{"delta": {"content": text}, "finish_reason": why}]} for text, why in pieces))


def test_the_word_null_is_no_finish_reason():
    with ModelServer("Whole.") as server:
        agent = Agent("a", model=server.model(), retries=0)
        server.fail(texts(("4", "null"), ("2.", "stop")), texts(("It is", "null"), (" 4", "null")))
        assert ending(agent).value == "42."
        assert "broke off" in ending(agent).error.cause
        server.fail(texts(("It is 4", "length"), ("", "null")))
        assert ending(agent).value == "Whole."


def test_a_stream_that_repeats_all_its_text_in_each_piece_is_no_answer():
    def streamed(*pieces):
        server.fail(texts(*((piece, None) for piece in pieces), ("", "stop")))
        return ending(Agent("a", model=server.model()))

    with ModelServer() as server:
        assert "repeats all the text" in streamed("It", "It is", "It is 42.").error.cause
        for pieces in ("1", "12"), ("-", "--", "----"), ("hey", "hey", "hey"):
            assert streamed(*pieces).value == "".join(pieces)


def test_a_text_that_a_stream_ends_with_again_is_said_once():
    pieces = [(piece, None) for piece in ("The", " sum", " is", " 42.")]
    with ModelServer() as server:
        server.fail(
            texts(*pieces, ("The sum is 42.", "stop")), texts(("Say it twice. ", None), ("Say it twice. ", "stop"))
        )
        agent = Agent("a", model=server.model())
        assert (ending(agent).value, ending(agent).value) == ("The sum is 42.", "Say it twice. Say it twice.")
        server.fail(texts(*pieces, ("The sum is 42.", None), (" Twice.", "stop")))
        assert ending(agent).value == "The sum is 42.The sum is 42. Twice."


@pytest.mark.parametrize(
    "markup",
    [
        '<｜DSML｜invoke name="find">\n<｜DSML｜parameter name="query" string="true">it</｜DSML｜parameter>',
        "<tool_call>\n<function=find>\n<parameter=query>\nit\n</parameter>",
    ],
)
def test_a_tool_does_not_run_on_its_defaults_when_its_arguments_are_left_in_the_text(markup):
    def find(query: str = "everything") -> str:
        return f"Found {query}."

    lost, echoed = Say(markup, calls=[("find", {})]), Say(markup, calls=[("find", {"query": "it"}), ("find", {})])
    with ModelServer([lost, echoed, "42."]) as server:
        Agent("a", model=server.model(), tools=[find]).run("t")
    refused, *results = server.requests[-1].tool_results
    assert refused.endswith("Call it again.") and results == ["Found it.", "Found everything."]


def test_a_tool_with_no_parameters_runs_whatever_markup_is_left_in_the_text():
    def now() -> str:
        return "Noon."

    with ModelServer([Say("<function=now>\n<parameter=dummy>\n</parameter>", calls=[("now", {})]), "42."]) as server:
        Agent("a", model=server.model(), tools=[now]).run("t")
    assert server.requests[-1].tool_results == ["Noon."]


def test_a_reply_that_ollama_gave_up_is_asked_for_again(monkeypatch):
    with ModelServer([Say("| a | ------", finish=None, usage=False), "Whole."], provider="ollama") as server:
        monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
        assert Agent("a", model="ollama:qwen3").run("Make a table").output == "Whole."


def test_usage_inside_a_streams_last_choice_is_counted():
    usage = {"prompt_tokens": 70, "completion_tokens": 7, "total_tokens": 77}
    last = {"choices": [{"index": 0, "delta": {"content": "Hi."}, "finish_reason": "stop", "usage": usage}]}
    with ModelServer(stream_of(last)) as server:
        *_, end = Agent("a", model=server.model()).stream("Greet")
    assert (end.value, end.usage.input_tokens) == ("Hi.", 70)


@pytest.mark.parametrize("text", [r"\frac{1}{2}", r"2 \times h", r"\boxed{42}", r"C:\temp\report.txt"])
def test_a_formula_or_a_path_never_loses_its_backslashes(text):
    class Answer(BaseModel):
        query: str

    def keep(query: str) -> str:
        """Keeps it."""
        return kept.append(query) or "Kept."

    kept, lost, right = [], f'{{"query": "{text}"}}', json.dumps({"query": text})
    with ModelServer([Say(calls=[("keep", lost)]), Say(calls=[("keep", right)]), lost, right]) as server:
        run = Agent("a", model=server.model(), tools=[keep], output=Answer).run("Solve it")
    assert (kept, run.output.query) == ([text], text) and "each backslash twice" in server.requests[1].text


def test_arguments_that_only_look_unescaped_or_are_no_json_reach_the_tool():
    def keep(text: str, day: date) -> str:
        """Keeps it."""
        return f"{text} {day}"

    model = ScriptedModel([tool_call("keep", text="a {\n\text{", day=date(2030, 1, 2)), "Done."])
    Agent("a", model=model, tools=[keep]).run("t")
    assert model.requests[-1][-1].text == "a {\n\text{ 2030-01-02"


def test_a_resume_finds_its_replies_though_a_fault_is_worded_in_another_way(monkeypatch):
    model = ScriptedModel(["", tool_call("look", query="it"), "42."])
    run = Agent("a", model=model, tools=[Tool(look, approve=True)]).run("t")
    monkeypatch.setattr(model_calls, "ASK_AGAIN", model_calls.ASK_AGAIN + " Please.")
    assert run.resume({run.pending[0].id: Approve()}).output == "42." and len(model.requests) == 3
