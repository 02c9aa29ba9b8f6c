"""What a provider's own tools found for an answer goes back to that model in the next turn."""

import pytest
from pydantic import BaseModel

import troupeflow as tf
from tests.models.test_other_packages import candidate, claude, gemini, message
from tests.models.test_whole_replies import response, said
from tests.support.model_server import ModelServer, Refuse, stream_of, whole
from troupeflow.runs import conversations

SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "oaks"}}
PAGE = {
    "type": "web_search_result",
    "url": "https://oaks.test",
    "title": "",
    "page_age": "",
    "encrypted_content": "sealed",
}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]}
ANSWER = {"type": "text", "text": "900 years."}


def reply(*parts, ending="end_turn"):
    return whole(message("", ending) | {"content": parts})


def searching(server, **settings):
    return claude(server, **settings).bind_tools([{"type": "web_search_20250305", "name": "web_search"}])


@pytest.mark.parametrize(
    "first",
    [
        [reply(SEARCH, FOUND, ANSWER)],
        [reply(SEARCH, ending="pause_turn"), reply(FOUND, ending="pause_turn"), reply(ANSWER)],
    ],
    ids=["at once", "paused"],
)
def test_claude_gets_its_search_back_after_a_restart(first, tmp_path):
    how = {"thread": "t", "checkpointer": tmp_path / "runs.db"}
    with ModelServer() as server:
        server.fail(*first, whole(message("Yes.")))
        agent = tf.Agent("a", model=searching(server))
        agent.run("How old?", **how)
        conversations._known.clear()
        assert agent.run("Sure?", **how).output == "Yes."
    assert server.requests[-1]["messages"][1:-1] == [{"role": "assistant", "content": [SEARCH, FOUND, ANSWER]}]


def test_a_streamed_search_goes_back_too():
    def block(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}

    events = [
        {"type": "message_start", "message": message("", None) | {"content": [], "model": "m"}},
        *block(0, SEARCH | {"input": {}}, {"type": "input_json_delta", "partial_json": '{"query": "oaks"}'}),
        *block(1, FOUND),
        *block(2, ANSWER | {"text": ""}, ANSWER | {"type": "text_delta"}),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ]
    with ModelServer() as server:
        server.fail(stream_of(*events), stream_of(*events))
        tf.Agent("a", model=searching(server, streaming=True)).run("How old?").follow_up("Sure?")
    assert server.requests[1]["messages"][1]["content"] == [SEARCH, FOUND, ANSWER]


def test_a_typed_answer_has_its_search_sent_back_too():
    class Age(BaseModel):
        years: int

    with ModelServer() as server:
        server.fail(*[reply(SEARCH, FOUND, {"type": "text", "text": '{"years":900}'})] * 2)
        tf.Agent("a", model=searching(server), output=Age).run("How old?").follow_up("Sure?")
    assert FOUND in server.requests[1]["messages"][1]["content"]


def test_the_responses_api_gets_its_search_back():
    search = {
        "type": "web_search_call",
        "id": "ws_1",
        "status": "completed",
        "action": {"type": "search", "query": "q"},
    }
    with ModelServer() as server:
        server.fail(*[response("resp_1", search, said("900 years.", "final_answer"), streamed=False)] * 2)
        tf.Agent("a", model=server.model(use_responses_api=True)).run("How old?").follow_up("Sure?")
    assert search in server.requests[1]["input"] and str(server.requests[1]["input"]).count("900 years.") == 1


def test_gemini_gets_the_result_of_its_code_back():
    code = {"executableCode": {"language": "PYTHON", "code": "print(30 * 30)"}}
    result = {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "900"}}
    with ModelServer() as server:
        server.fail(*[whole(candidate(code, result, {"text": "900 years."}))] * 2)
        tf.Agent("a", model=gemini(server)).run("How old?").follow_up("Sure?")
    assert server.requests[1]["contents"][1]["parts"] == [code, result, {"text": "900 years."}]


def test_another_model_gets_only_the_text():
    with ModelServer() as server, ModelServer("Go on.") as other:
        server.fail(*[reply(SEARCH, FOUND, ANSWER)] * 2)
        flow = tf.Sequential([tf.Agent("a", model=other.model()), tf.Agent("b", model=searching(server))])
        flow.run("How old?").follow_up("Sure?")
    assert other.requests[1]["messages"][-2] == {"role": "assistant", "content": "900 years."}
    assert "sealed" in str(server.requests[1]["messages"])


def test_a_reply_that_a_later_step_changed_is_not_sent_as_the_answer():
    with ModelServer() as server:
        server.fail(*[reply(SEARCH, FOUND, ANSWER)] * 2)
        tf.Sequential([tf.Agent("a", model=searching(server)), lambda _: "Withheld."]).run("Age?").follow_up("Sure?")
    assert server.requests[1]["messages"][1] == {"role": "assistant", "content": "Withheld."}


def test_an_answer_that_a_person_edited_is_sent_as_edited():
    with ModelServer() as server:
        server.fail(*[reply(SEARCH, FOUND, ANSWER)] * 2)
        run = tf.Sequential([tf.Agent("a", model=searching(server), approve="after")]).run("Age?")
        run.resume({run.pending[0].id: tf.Edit("800 years.")})
        run.follow_up("Sure?")
    assert server.requests[1]["messages"][1] == {"role": "assistant", "content": "800 years."}


def test_an_answer_with_only_thinking_beside_it_is_sent_as_text():
    with ModelServer() as server:
        server.fail(*[reply({"type": "thinking", "thinking": "Hm.", "signature": "s"}, ANSWER)] * 2)
        tf.Agent("a", model=claude(server)).run("How old?").follow_up("Sure?")
    assert server.requests[1]["messages"][1] == {"role": "assistant", "content": "900 years."}


@pytest.mark.parametrize(
    "refusal", [Refuse(404, "Item with id 'ws_1' not found."), Refuse(400, "prompt is too long: 9 tokens > 8 maximum")]
)
def test_results_that_have_expired_or_do_not_fit_are_left_out(refusal):
    with ModelServer() as server, pytest.warns(UserWarning, match="without the results"):
        server.fail(reply(SEARCH, FOUND, ANSWER), refusal, whole(message("Yes.")))
        assert tf.Agent("a", model=searching(server)).run("How old?").follow_up("Sure?").output == "Yes."
    assert server.requests[2]["messages"][1] == {"role": "assistant", "content": "900 years."}


def test_a_refused_setting_does_not_cost_the_results():
    with ModelServer() as server:
        server.fail(reply(SEARCH, FOUND, ANSWER), Refuse(400, "temperature is deprecated"), whole(message("Yes.")))
        tf.Agent("a", model=searching(server), temperature=0.3).run("How old?").follow_up("Sure?")
    assert FOUND in server.requests[2]["messages"][1]["content"]
