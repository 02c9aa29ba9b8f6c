"""However a server cuts up, numbers or repeats a tool call, the tool runs once, with the arguments that were meant."""

import json

import pytest

from tests.support.model_server import ModelServer, Say, stream_of, whole
from troupeflow import Agent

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
