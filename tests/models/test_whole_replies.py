"""A reply goes back to its provider whole: plain or streamed, and after a resume."""

import pytest
from langchain_core.caches import InMemoryCache
from langchain_openai import AzureChatOpenAI

import troupeflow as tf
from tests.support.model_server import ModelServer, Refuse, Say, stream_of, whole
from tests.support.provider_rules import signature

streamed_or_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def look(query: str = "") -> str:
    """Looks a thing up."""
    return "It is 42."


def finish(run, streamed):
    """The output, and the tokens if `streamed`."""
    tokens = [event.text for event in run.stream() if event.type == "token"] if streamed else run.resume() and []
    return run.output, "".join(tokens)


@streamed_or_not
@pytest.mark.parametrize("provider", ["gemini", "openrouter"])
def test_signatures_go_back_after_a_reload(provider, streamed, tmp_path):
    script = [
        Say(calls=[("look", {"query": "a"}), ("look", {"query": "b"})], reasoning="Look at both."),
        Refuse(402),
        "42.",
    ]
    with ModelServer(script, provider) as server:
        agent = tf.Agent("a", model=server.model(streaming=streamed), tools=[look])
        *_, failed = agent.stream("t", checkpointer=tmp_path / "runs.db")
        assert agent.load(failed.run_id, checkpointer=tmp_path / "runs.db").resume().output == "42."
    assert len(server.requests) == 3 and len(server.requests[2].tool_results) == 2


@streamed_or_not
def test_unknown_fields_and_parts_go_back_though_calls_have_no_ids(streamed):
    def thought(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    calls = [{"id": "", "type": "function", "function": {"name": "look", "arguments": "{}"}, "seal": n} for n in "ab"]
    content = [thought("hm, so"), {"type": "text", "text": "Wait."}]
    message = {"role": "assistant", "content": content, "state": {"blob": "xy", "kind": "v1"}, "tool_calls": calls}
    deltas = [
        {"content": [thought("hm, ")], "state": {"blob": "x", "kind": "v1"}},
        {"content": [thought("so")], "state": {"blob": "y", "kind": "v1"}},
        {"content": "Wait."},
        *({"tool_calls": [call]} for call in calls),
    ]
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas] + [{"choices": [{"finish_reason": "stop"}]}]
    first = stream_of(*chunks) if streamed else whole({"choices": [{"message": message, "finish_reason": "stop"}]})
    with ModelServer([first, "42."]) as server:
        assert finish(tf.Agent("a", model=server.model(), tools=[look]).start("t"), streamed)[0] == "42."
    back = next(turn for turn in server.requests[1]["messages"] if turn["role"] == "assistant")
    assert back | {"tool_calls": [call | {"id": ""} for call in back["tool_calls"]]} == message


@pytest.mark.filterwarnings("ignore:The next model is tried")
def test_a_conversation_can_move_between_providers_that_refuse_each_others_fields():
    def strict(request):
        if "extra_content" in str(request):
            return Refuse(400, "property 'extra_content' is unsupported")
        return Say(calls=[("look", {})], call_id="other")

    with ModelServer([Say(calls=[("look", {})]), Refuse(503), "42."], "gemini") as gemini, ModelServer(strict) as other:
        assert tf.Agent("a", model=[gemini.model(), other.model()], tools=[look]).run("t").output == "42."
    assert str(signature("call_1")) in str(gemini.requests[-1])


def response(name, *items, streamed):
    body = {"id": name, "object": "response", "model": "m", "created_at": 1, "status": "completed", "output": items}
    events = []
    for index, item in enumerate(items):
        events.append({"type": "response.output_item.added", "output_index": index, "item": item})
        at = {"output_index": index, "content_index": 0, "item_id": item["id"]}
        events += [
            {"type": "response.output_text.delta", "delta": it.get("text")} | at for it in item.get("content", ())
        ]
    created = {"type": "response.created", "response": body}
    return stream_of(created, *events, {"type": "response.completed", "response": body}) if streamed else whole(body)


def said(text, phase):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{phase}", "role": "assistant", "phase": phase, "content": content}


@streamed_or_not
@pytest.mark.parametrize("by_id", [False, True])
def test_the_responses_api_is_handled_as_chat_completions_are(streamed, by_id):
    call = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "look", "arguments": "{}"}
    with ModelServer() as server:
        server.fail(
            Refuse(400, "Unsupported parameter: 'temperature' is not supported with this model."),
            response("resp_1", said("Looking.", "commentary"), call, streamed=streamed),
            response("resp_2", said("Nearly.", "commentary"), said("42.", "final_answer"), streamed=streamed),
        )
        model = server.model(use_responses_api=True, use_previous_response_id=by_id)
        run = tf.Agent("a", model=model, tools=[look], temperature=0.3).start("t")
        assert finish(run, streamed) == ("42.", "42." * streamed)
    last = server.requests[2]
    assert "temperature" not in last and ("Looking." in str(last["input"])) != by_id
    assert last.get("previous_response_id") == ("resp_1" if by_id else None)


@streamed_or_not
def test_each_kind_of_extra_goes_back_as_it_came(streamed):
    function = {"name": "look", "arguments": "{}"}
    call = {"id": "c", "type": "function", "function": function}
    parts = [
        {"type": "text", "text": "A", "signature": "s"},
        {"type": "reference", "ids": [1]},
        {"type": "text", "text": "B"},
    ]
    table = [
        ({"content": "<think>Plan.</think>\n"}, None),
        ({"reasoning_content": ""}, None),
        ({"content": parts}, None),
        ({"tool_calls": [call | {"function": function | {"thought_signature": "s"}}]}, None),
        ({"notes": "1010 ok"}, [{"notes": "10"}, {"notes": "10"}, {"notes": " ok"}, {"tool_calls": [call]}]),
    ]
    with ModelServer("42.") as server:
        agent = tf.Agent("a", model=server.model(), tools=[look])
        for extra, deltas in table:
            message = {"role": "assistant", "content": None, "tool_calls": [call]} | extra
            chunks = [{"choices": [{"delta": delta, "finish_reason": "stop"}]} for delta in deltas or [message]]
            server.fail(stream_of(*chunks) if streamed else whole({"choices": [{"message": message}]}))
            assert finish(agent.start("t"), streamed)[0] == "42."
            assert server.requests[-1]["messages"][-2] == message


def test_a_call_whose_pieces_each_have_a_new_id_is_one_call():
    pieces = enumerate(["", '{"query":', '"it"}'])
    calls = [{"index": 0, "id": f"c{n}", "function": {"name": "look", "arguments": text}} for n, text in pieces]
    chunks = [{"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]} for call in calls]
    with ModelServer([stream_of(*chunks), "42."]) as server:
        finish(tf.Agent("a", model=server.model(), tools=[look]).start("t"), streamed=True)
    [call] = server.requests[1]["messages"][-2]["tool_calls"]
    assert call["function"]["arguments"] == '{"query": "it"}'


def test_another_makers_model_on_azure_gets_its_reasoning_back():
    with ModelServer(provider="deepseek") as server:
        server.fail(Say(calls=[("look", {})], reasoning="R"), Say("42."))
        model = AzureChatOpenAI(model="kimi", azure_endpoint=server.url, api_key="a-test-key", api_version="1")
        tf.Agent("a", model=model, tools=[look]).run("t")
    assert server.requests[1]["messages"][-2]["reasoning_content"] == "R"


def test_the_responses_api_has_a_repeated_id_changed_everywhere_and_its_refusal_quoted():
    call = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "look", "arguments": "{}"}
    refusal = said("", "final_answer") | {"content": [{"type": "refusal", "refusal": "Not that."}]}
    with ModelServer() as server:
        server.fail(*(response("resp_1", item, streamed=False) for item in (call, call, refusal)))
        with pytest.raises(tf.RunFailed, match="Not that"):
            tf.Agent("a", model=server.model(use_responses_api=True), tools=[look]).run("t")
    ids = [item["call_id"] for item in server.requests[2]["input"] if "call_id" in item]
    assert ids == ["c", "c", ids[2], ids[2]] and ids[2] != "c"


@pytest.mark.parametrize(
    "sign",
    [
        {"incomplete_details": {"reason": "max_output_tokens"}},
        {"usage": {"input_tokens": 5, "output_tokens": 20, "total_tokens": 25}},
    ],
)
def test_a_response_that_was_cut_off_is_no_answer_though_it_is_called_completed(sign):
    body = {"id": "resp_1", "object": "response", "model": "m", "created_at": 1, "status": "completed"}
    cut = body | {"output": [said("It is 4", "final_answer")]} | sign
    with ModelServer() as server:
        server.fail(whole(cut), response("resp_2", said("42.", "final_answer"), streamed=False))
        assert tf.Agent("a", model=server.model(use_responses_api=True, max_tokens=20)).run("t").output == "42."


@streamed_or_not
@pytest.mark.parametrize("with_headers", [False, True])
@pytest.mark.parametrize(
    "item",
    [
        said("It is 4", "final_answer"),
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "look", "arguments": "{}"},
    ],
    ids=["text", "call"],
)
def test_a_response_is_no_answer_if_only_its_item_is_called_incomplete(item, with_headers, streamed):
    with ModelServer() as server:
        server.fail(
            response("resp_1", item | {"status": "incomplete"}, streamed=streamed),
            response("resp_2", said("42.", "final_answer") | {"status": "completed"}, streamed=streamed),
        )
        model = server.model(use_responses_api=True, streaming=streamed, include_response_headers=with_headers)
        assert tf.Agent("a", model=model, tools=[look]).run("t").output == "42."
    assert "cut off" in str(server.requests[1]["input"]) and "It is 42." not in str(server.requests[1]["input"])


def test_a_cached_response_is_still_known_to_be_incomplete():
    cut = response("resp_1", said("It is 4", "final_answer") | {"status": "incomplete"}, streamed=False)
    with ModelServer() as server:
        server.fail(*[cut, response("resp_2", said("42.", "final_answer"), streamed=False)] * 2)
        agent = tf.Agent("a", model=server.model(use_responses_api=True, cache=InMemoryCache()))
        assert [agent.run("t").output, agent.run("t").output] == ["42.", "42."]


@streamed_or_not
def test_an_answer_stands_though_the_providers_own_tool_did_not_finish(streamed):
    code = {"type": "code_interpreter_call", "id": "ci_1", "container_id": "c", "status": "incomplete"}
    with ModelServer() as server:
        server.fail(response("resp_1", code, said("42.", "final_answer"), streamed=streamed))
        assert tf.Agent("a", model=server.model(use_responses_api=True, streaming=streamed)).run("t").output == "42."
    assert len(server.requests) == 1
