"""However a server cuts up, numbers or repeats a tool call, the tool runs once, with the arguments that were meant."""

import json

import pytest
from langchain_core.messages import AIMessage

from tests.support.model_server import ModelServer, Say, stream_of, whole
from troupeflow import Agent
from troupeflow.testing import ScriptedModel

IT, THAT = '{"query": "it"}', '{"query": "that"}'


def piece(arguments, name=None, call_id=None, index=0, choice=0):
    call = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
    return {"choices": [{"index": choice, "delta": {"tool_calls": [call]}}]}


def first(arguments=""):
    return piece(arguments, "look", "1")


def queries_after(reply, *, streaming=True):
    def look(query: str | dict = "everything") -> str:
        """Looks a thing up."""
        queries.append(query)
        return "It is 42."

    queries = []
    with ModelServer([reply, "42."]) as server:
        assert Agent("a", model=server.model(streaming=streaming), tools=[look]).run("t").output == "42."
    return sorted(queries, key=str), len(server.requests[1].tool_results)


STREAMS = {
    "repeated": ([first(), piece(IT), piece(IT)], ["it"]),
    "repeated with its id": ([first(), piece(IT[:5]), piece(IT[5:]), first('{"query":"it"}')], ["it"]),
    "repeated with its name": ([first(), piece(IT[:5]), piece(IT[5:]), piece(IT, "look")], ["it"]),
    "repeated under a new index": ([first(IT), piece(IT, "look", "1", index=1)], ["it"]),
    "all so far in each piece": ([first(), piece(IT[:5]), piece(IT[:9]), piece(IT)], ["it"]),
    "empty arguments first": ([first("{}"), piece(IT[:5]), piece(IT[5:])], ["it"]),
    "empty arguments last": ([first(IT), piece("{}")], ["it"]),
    "a new index": ([first(), piece("", index=1), piece(IT, index=1)], ["it"]),
    "no index after the first": ([first(), piece(IT, index=None)], ["it"]),
    "a piece that only looks restated": ([first('{"query": '), piece(IT), piece("}")], [{"query": "it"}]),
    "two calls, one without an id": ([first(IT), piece(THAT, "look")], ["it", "that"]),
    "two equal calls": ([first(IT), piece(IT, "look", "2", index=1)], ["it", "it"]),
    "in a choice of its own": ([piece(IT, "look", "1", choice=1)], ["it"]),
    "a choice for each call": ([first(IT), piece(THAT, "look", "2", choice=1)], ["it", "that"]),
    "a name in pieces": ([piece("", "lo", "1"), piece("", "ok"), piece(IT)], ["it"]),
    "a name restated with more": ([piece("", "lo", "1"), piece("", "look"), piece(IT, "look")], ["it"]),
    "repeated with other spacing": ([first(IT), piece('{"query":"it"}', "look", "1", index=1)], ["it"]),
    "repeated in pieces under a new index": ([first(IT), piece("", "look", "1", 1), piece(IT, index=1)], ["it"]),
    "announced twice": ([first(), piece("", "look", "2"), piece(IT)], ["it"]),
    "announced again with its arguments": ([first(), piece(IT, "look", "2")], ["it"]),
    "announced again under a new index": ([first(), piece("", "look", "1", 1), piece(IT, index=1)], ["it"]),
    "announced again at the end": ([first(IT), piece("", "look", "2")], ["it"]),
    "two calls with no arguments": ([first(), piece("", "look", "2")], ["everything"] * 2),
    "empty arguments, then others": ([first("{}"), piece(IT, "look", "2")], ["everything", "it"]),
    "no arguments under its own index": ([first(), piece(IT, "look", "2", 1)], ["everything", "it"]),
    "interleaved": ([first(), piece("", "look", "2", 1), piece(IT), piece(THAT, index=1)], ["it", "that"]),
}


@pytest.mark.parametrize(("pieces", "queries"), STREAMS.values(), ids=STREAMS)
@pytest.mark.sampled
def test_a_streamed_call_runs_as_it_was_meant(pieces, queries):
    reply = stream_of(*pieces, {"choices": [{"finish_reason": "tool_calls"}]})
    assert queries_after(reply) == (queries, len(queries))


@pytest.mark.parametrize(
    ("arguments", "queries"),
    [(IT + IT, ["it"]), (json.dumps(IT), ["it"]), (IT + THAT, []), (IT + IT[:5], []), ('"it"', [])],
)
def test_arguments_that_are_repeated_or_encoded_twice_are_read_and_no_others_are_guessed(arguments, queries):
    assert queries_after(Say(calls=[("look", arguments)]), streaming=False) == (queries, 1)


def test_a_call_in_another_choice_or_in_the_older_field_is_not_lost():
    function, preamble = {"name": "look", "arguments": IT}, {"content": "Let me look."}
    for messages in (
        [preamble, {"tool_calls": [{"id": "1", "function": function}]}],
        [preamble | {"function_call": function}],
    ):
        reply = whole({"choices": [{"message": message, "finish_reason": "stop"} for message in messages]})
        assert queries_after(reply, streaming=False) == (["it"], 1)


@pytest.mark.parametrize(("settings", "answer"), [({}, "It is 42."), ({"n": 2}, "It is")])
def test_text_under_another_index_is_more_of_the_reply_unless_several_were_asked_for(settings, answer):
    first, second = ({"index": at, "delta": {"content": text}} for at, text in enumerate(["It is", " 42."]))
    with ModelServer(stream_of(*({"choices": [it]} for it in (first, second, {"finish_reason": "stop"})))) as server:
        assert list(Agent("a", model=server.model(**settings)).stream("t"))[-1].value == answer


def test_an_empty_call_beside_an_answer_is_none():
    with ModelServer(
        stream_of(piece(""), {"choices": [{"delta": {"content": "42."}, "finish_reason": "stop"}]})
    ) as server:
        assert Agent("a", model=server.model(streaming=True)).run("t").output == "42."


@pytest.mark.parametrize("second", ["look", "other"])
def test_no_tool_runs_on_its_defaults_when_two_calls_arguments_come_as_one(second):
    pieces = first(), piece("", second, "2"), piece(IT), piece(THAT), {"choices": [{"finish_reason": "tool_calls"}]}
    assert queries_after(stream_of(*pieces)) == ([], 1)


@pytest.mark.parametrize(
    ("call_id", "second", "queries"),
    [("1", '{"query":"it"}', ["it"]), ("1", THAT, ["it", "that"]), ("", IT, ["it", "it"]), (None, IT, ["it", "it"])],
)
def test_a_call_is_a_repeat_only_if_its_id_and_its_arguments_are_the_same(call_id, second, queries):
    reply = Say(calls=[("look", IT), ("look", second)], call_id=call_id)
    assert queries_after(reply, streaming=False) == (queries, len(queries))


def roll() -> int:
    """Rolls a die."""
    return 4


@pytest.mark.parametrize(("call_id", "index"), [("2", 0), ("1", 1)])
def test_a_tool_with_no_parameters_runs_beside_a_broken_call_of_the_same_index_or_id(call_id, index):
    pieces = piece("", "roll", "1"), piece(IT[:-2], "look", call_id, index)
    with ModelServer([stream_of(*pieces, {"choices": [{"finish_reason": "tool_calls"}]}), "4."]) as server:
        Agent("a", model=server.model(streaming=True), tools=[roll]).run("t")
    assert server.requests[1].tool_results[0] == "4"


def test_a_repeated_call_leaves_the_others_their_signatures():
    calls = [{"id": it, "function": {"name": "roll", "arguments": "{}"}, "seal": it} for it in "aab"]
    with ModelServer([whole({"choices": [{"message": {"tool_calls": calls}}]}), "8."]) as server:
        Agent("a", model=server.model(), tools=[roll]).run("t")
    assert [(it["id"], it["seal"]) for it in server.requests[1]["messages"][-3]["tool_calls"]] == [
        ("a", "a"),
        ("b", "b"),
    ]


def test_a_repeated_call_of_any_model_also_leaves_the_content():
    call = {"name": "roll", "id": "a"}
    reply = AIMessage([call | {"type": "tool_use", "input": {}}] * 2, tool_calls=[call | {"args": {}}] * 2)
    *_, asked, result, _ = Agent("a", model=ScriptedModel([reply, "4."]), tools=[roll]).run("t").messages("a")
    assert (asked.content, len(asked.tool_calls), result.tool_call_id) == (reply.content[:1], 1, "a")


@pytest.mark.parametrize("start", ["roll:", "functions.roll:"])
def test_a_numbered_id_that_comes_again_keeps_its_form(start):
    with ModelServer([*[Say(calls=[("roll", {})], call_id=f"{start}{n}") for n in (1, 1, 0, 0)], "16."]) as server:
        Agent("a", model=server.model(), tools=[roll]).run("t")
    ids = [turn["tool_call_id"] for turn in server.requests[-1]["messages"] if turn["role"] == "tool"]
    assert ids == [f"{start}{n}" for n in (1, 2, 0, 3)]
