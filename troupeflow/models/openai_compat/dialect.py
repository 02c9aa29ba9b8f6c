"""Fits a chat request to one server, by what is known of its provider and by what it has refused."""

import re
from dataclasses import dataclass

from pydantic import BaseModel

from troupeflow.models.adjustments import UNSUPPORTED, adjustment_for
from troupeflow.models.objects import json_schema, shape_of
from troupeflow.models.openai_compat.extras import Body, extra_names, without_extras
from troupeflow.models.providers import Provider

_CAPS = ("max_tokens", "max_completion_tokens")
_STREAM_ONLY = re.compile(
    r"only support stream|enable.thinking.*(non-streaming|stream=false|非流式)|not support http call", re.I
)
_NEEDS_REASONING = re.compile(
    r"reasoning.{0,80}passed back|reasoning\w*\W+is (missing|required)|missing \W?reasoning", re.I
)
# Gemini takes this in place of the signature of a call that another model made.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


@dataclass
class Dialect:
    """`adjustments` name the changes that the server's refusals have called for."""

    provider: Provider
    schema: type[BaseModel] | None
    adjustments: set[str]
    stream_usage: bool

    def fit(self, request: Body, *, stream: bool) -> Body:
        body = {key: value for key, value in request.items() if f"no {key}" not in self.adjustments}
        body["stream"] = stream or "stream" in self.adjustments
        if not body["stream"]:
            body.pop("stream_options", None)
        elif self.stream_usage and "no stream_options" not in self.adjustments:
            body["stream_options"] = {"include_usage": True} | body.get("stream_options", {})
        if caps := [body.pop(name) for name in _CAPS if name in body]:
            usual = self.provider.token_cap
            body[_CAPS[1 - _CAPS.index(usual)] if "other cap" in self.adjustments else usual] = caps[0]
        if not body.get("tools"):
            body.pop("parallel_tool_calls", None)
        if self.adjustments:
            body["messages"] = [self._fit_turn(turn) for turn in body["messages"]]
        if response_format := self._response_format(request):
            body["response_format"] = response_format
        return body

    def learn(self, request: Body, sent: Body, status: int, complaint: str) -> bool:
        """Adjusts to a refusal of `sent`, and says whether that is a reason to ask again."""
        if adjustment_for(complaint, self.adjustments):
            return False  # The caller makes that one, as for any model.
        adjustment = (
            self._adjustment(request, sent, complaint) if status in (400, 422) or "grammar" in complaint else None
        )
        if adjustment is None or adjustment in self.adjustments:
            return False
        self.adjustments.add(adjustment)
        return True

    def note_blank_reply(self, request: Body) -> None:
        """DeepSeek's JSON mode can answer with nothing but spaces."""
        if adjustment := self._json_adjustment(request):
            self.adjustments.add(adjustment)

    def _fit_turn(self, turn: Body) -> Body:
        """A turn that another model wrote may lack what this server wants, or hold what it refuses."""
        if "reasoning" in self.adjustments and turn["role"] == "assistant":
            # Kimi takes an empty text as missing.
            turn = turn | {"reasoning_content": turn.get("reasoning_content") or " "}
        if "signature" in self.adjustments and (calls := turn.get("tool_calls")):
            turn = turn | {"tool_calls": [_UNSIGNED | calls[0], *calls[1:]]}
        return without_extras(turn, {name for name in extra_names(turn) if f"drop {name}" in self.adjustments})

    def _adjustment(self, request: Body, sent: Body, complaint: str) -> str | None:
        if not sent["stream"] and _STREAM_ONLY.search(complaint):
            return "stream"
        if _NEEDS_REASONING.search(complaint):
            return "reasoning"
        if re.search("missing a .?thought_signature", complaint):
            return "signature"
        for name in sorted(set().union(*map(extra_names, sent["messages"])), key=len, reverse=True):
            if name in complaint:
                return f"drop {name}"
        if re.search(UNSUPPORTED, complaint, re.I):
            if any(name in sent and name in complaint for name in _CAPS):
                return "other cap"
            for name in ("stream_options", "tool_choice"):
                if name in sent and name in complaint:
                    return f"no {name}"
        # Servers refuse a JSON mode in many wordings, and the prompt asks for JSON anyway.
        return self._json_adjustment(request)

    def _json_adjustment(self, request: Body) -> str | None:
        response_format = self._response_format(request)
        return (response_format and self._without(response_format["type"])) or None

    def _without(self, mode: str) -> str:
        # One schema that a server cannot turn into a grammar says nothing about the next.
        return f"no {mode} {self.schema}" if mode == "json_schema" else f"no {mode}"

    def _response_format(self, request: Body) -> Body | None:
        # With a JSON mode on, a model cannot call its tools.
        if self.schema is None or request.get("tools") or "response_format" in request:
            return None
        if self.provider.self_hosted and self._without("json_schema") not in self.adjustments:
            return {"type": "json_schema", "json_schema": {"name": "answer", "schema": json_schema(self.schema)}}
        asks_for_json = any("json" in str(message["content"]).lower() for message in request["messages"])
        is_object = shape_of(self.schema).get("type") == "object"
        if asks_for_json and is_object and self._without("json_object") not in self.adjustments:
            return {"type": "json_object"}
        return None
