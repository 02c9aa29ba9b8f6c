"""A pattern's own steps, such as `@plan` and `@merge`, and how they consult a model or a workflow."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from troupeflow.engine import reads
from troupeflow.engine.children import run_child
from troupeflow.engine.member import MODEL_RETRIES, Member, Rules, Settings
from troupeflow.engine.step import Result, Step
from troupeflow.models.fallbacks import check_model
from troupeflow.models.names import ModelSpec
from troupeflow.nodes import model_calls
from troupeflow.nodes.briefing import Briefing, briefed
from troupeflow.nodes.prompts import opening_messages
from troupeflow.state.errors import OutputError
from troupeflow.state.outline import END, START, Outline, OutlineEdge, OutlineNode

T = TypeVar("T")

Adviser = ModelSpec | Member


def unchanged(value: T) -> T:
    return value


class Builtin:
    """`perform(step)` gives the value. `adviser` is whom it may `consult`; a workflow runs as a step inside it.

    Without `asks` it never does, so the default model has no bearing on it.
    """

    kind = "builtin"
    description = ""
    briefing: Briefing | None = None
    finish_edit: Callable[[Any], Any] | None = None
    """Completes, or refuses, what a person put in place of the result."""

    def __init__(
        self,
        name: str,
        perform: Callable[[Step], Awaitable[Any]],
        *,
        adviser: Adviser = None,
        settings: tuple[Any, ...] = (),
        accept: Callable[[Any], Any] = unchanged,
        asks: bool = True,
    ) -> None:
        if not isinstance(adviser, Member):
            check_model(adviser)
        self.name = name
        self.members: Mapping[str, Member] = {adviser.name: adviser} if isinstance(adviser, Member) else {}
        self.leaf = not self.members
        self.rules = Rules(retries=MODEL_RETRIES if self.leaf else 0)
        self.adviser, self._asks = adviser, asks
        self._perform, self._settings, self._accept = perform, settings, accept

    def child(self, key: str) -> Member:
        return self.members[key]

    async def perform(self, step: Step) -> Any:
        step.progress.runs = next(iter(self.members)) if step.is_node and not self.leaf else None
        return await self._perform(step)

    def accept(self, value: Any) -> Any:
        return (self.finish_edit or unchanged)(self._accept(value))

    def settings(self) -> Settings:
        asks = {} if self.members or not self._asks else {"model": self.adviser}
        return {**asks, "instructions" if self._asks else "code": self._settings, "search": self.briefing}

    def outline(self) -> Outline:
        nodes = [OutlineNode(id=key, step=key, member=member.outline()) for key, member in self.members.items()]
        ends = [pair for node in nodes for pair in ((START, node.id), (node.id, END))]
        edges = [OutlineEdge(source=source, target=target) for source, target in ends]
        return Outline(name=self.name, kind=self.kind, nodes=nodes, edges=edges)


async def consult(
    step: Step,
    instructions: str,
    read: Callable[[Any], T] = unchanged,
    *,
    schema: type[BaseModel] | None = None,
    given: Result | None = None,
    body: list[str] | None = None,
    final: bool = False,
    error_kind: type[OutputError] = OutputError,
    model: ModelSpec = None,
) -> T:
    """Ask a `Builtin` step's adviser, until `read` of the answer raises no `OutputError`, three times at most.

    A model is shown `body`, by default the step's input, and `read` gets its text. A workflow gets `given`, by default
    the step's input, with the instructions as its task, and `read` gets its value. `model` replaces the adviser.
    """
    assert isinstance(step.member, Builtin)
    adviser = step.member.adviser if model is None else model
    reads.note(step, reads.OUTER)  # Most are also shown what their pattern was asked.
    if not isinstance(adviser, Member):
        messages = (await briefed(step, step.member.briefing, opening_messages(step, instructions, body))).messages
        reply = await model_calls.ask(step, adviser, messages, schema=schema, final=final)
        return await model_calls.read_or_ask_again(step, adviser, messages, reply, read, schema, error_kind)
    task, feedback = "\n\n".join(filter(None, (instructions, step.task))), step.feedback
    for turn in range(1, model_calls.TRIES + 1):
        answer = await run_child(step, adviser.name, given, turn=turn, task=task, feedback=feedback, final=final)
        step.progress.source_ids.update(dict.fromkeys(answer.source_ids))
        try:
            return read(answer.value)
        except OutputError as error:
            if adviser.kind == "function" and turn == model_calls.TRIES:
                cause = f"the function '{adviser.name}' gave what cannot be used: {error.cause}"
                raise error_kind(cause, "Change what it returns.") from error
            if turn == model_calls.TRIES:
                raise model_calls.gave_up(error, answer.value, error_kind) from error
            feedback = "\n\n".join(filter(None, (step.feedback, model_calls.ASK_AGAIN.format(fault=error.cause))))
    raise AssertionError("the last try returns or raises")
