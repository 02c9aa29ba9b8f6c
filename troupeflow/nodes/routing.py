"""How a router picks one route: the `@route` step."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from troupeflow.engine.member import Member
from troupeflow.engine.step import Step
from troupeflow.models.names import ModelSpec
from troupeflow.models.objects import LooseText, read_object
from troupeflow.nodes.builtin import Adviser, Builtin, consult
from troupeflow.nodes.complexity import Estimate, estimate
from troupeflow.nodes.prompts import earlier_conversation, fill_or_add, text_of
from troupeflow.state.errors import OutputError, UsageError
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text

ROUTE = "@route"
BY_COST = ("direct", "react", "plan")
PROMPTS = {
    "route": """\
Choose the one route that suits the task best. Do not do the task.

Routes:
{routes}

Reply with one JSON object and nothing else: {"reason": "why it suits", "route": "the route's name"}""",
    "score": """\
Rate how much work the task is, from 0 to 1. Do not do the task.
- Up to 0.3: it can be answered at once, from common knowledge or from the text that it holds.
- Up to 0.7: it needs a few searches or tool calls, on one subject.
- Above 0.7: it has several parts that each need work of their own, which must then be brought together.
Reply with one JSON object and nothing else: {"reason": "why, in one sentence", "score": <number>}""",
}


class Choice(BaseModel):
    """`score` is the task's complexity, where a router went by that."""

    reason: str = ""
    route: str
    score: float | None = None


class _AsWritten(Choice):
    reason: LooseText = ""


class Pick(BaseModel):
    reason: str = ""
    route: str


class Rating(BaseModel):
    reason: LooseText = ""
    score: float = Field(ge=0, le=1)


def route_step(adviser: Adviser, routes: Mapping[str, Member], prompt: str) -> Builtin:
    listed = "\n".join(f"- {name}: {route.description}".rstrip(": ") for name, route in routes.items())
    prompt, read = fill_or_add(prompt, PROMPTS["route"], routes=listed), partial(_read_choice, list(routes))
    is_function = isinstance(adviser, Member) and adviser.kind == "function"

    async def choose(step: Step) -> Choice:
        if len(routes) == 1 and not is_function:
            return Choice(route=next(iter(routes)), reason="it is the only route")
        return await consult(step, prompt, _without_asking_again(read) if is_function else read, schema=Pick)

    return Builtin(ROUTE, choose, adviser=adviser, settings=(prompt,), accept=read)


def cost_step(model: ModelSpec, thresholds: tuple[float, float], has_tools: bool, prompt: str) -> Builtin:
    async def choose(step: Step) -> Choice:
        # "And for 2024?" is as much work as whatever it follows.
        follows_on = any(message.type != "system" for message in earlier_conversation(step))
        guess = estimate(step.task or text_of(step.given.data), follows_on=follows_on)
        is_sure = guess.self_contained or (guess.sure and not (follows_on and guess.score <= thresholds[1]))
        score, reason = (guess.score, f"By rule: {guess.reason}") if is_sure else await _rated(step, prompt, guess)
        route = BY_COST[sum(score > threshold for threshold in thresholds)]
        if route == "direct" and has_tools and not guess.self_contained:
            route, reason = "react", f"{reason.rstrip('.。')}; but the answer may lie in what the tools can find"
        return Choice(route=route, score=score, reason=reason)

    settings = (prompt, thresholds, has_tools)
    return Builtin(ROUTE, choose, adviser=model, settings=settings, accept=partial(_read_choice, BY_COST))


async def _rated(step: Step, prompt: str, guess: Estimate) -> tuple[float, str]:
    try:
        rating = await consult(step, prompt, partial(read_object, schema=Rating), schema=Rating)
    except OutputError:  # Any route can do the task, so a poor guess is better than no answer.
        return guess.score, f"By rule, as the model gave no usable score: {guess.reason}"
    return rating.score, f"By the model: {rating.reason or 'no reason given'}"


def _read_choice(routes: Collection[str], answer: Any) -> Choice:
    text = as_text(answer)
    choice = read_object(text, _AsWritten) if "{" in text and text not in routes else Choice(route=text)
    name = choice.route.strip(" \n\"'`*.。“”「」").casefold()
    matches = [choice.route] if choice.route in routes else [each for each in routes if each.casefold() == name]
    if len(matches) != 1:
        raise OutputError(f"there is no route {shorten(choice.route, 60)!r} (routes: {', '.join(routes)})")
    return Choice.model_validate(choice.model_dump(exclude_unset=True) | {"route": matches[0]})


def _without_asking_again(read: Callable[[Any], Choice]) -> Callable[[Any], Choice]:
    def read_once(answer: Any) -> Choice:
        try:
            return read(answer)
        except OutputError as error:
            raise UsageError(error.cause, "Make `choose` return one of these names.") from None

    return read_once
