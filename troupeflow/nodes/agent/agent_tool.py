"""A tool as an agent holds it, whatever it is made of."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.tools import BaseTool, StructuredTool

from troupeflow.engine.member import Member
from troupeflow.engine.step import Step
from troupeflow.nodes.agent import arguments
from troupeflow.state.workspace import Entry

_NAME_MORE_ARGUMENTS = ("allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Any
    id: str
    turn: int = 1
    """Which call of this tool in the step it is."""
    messages: Sequence[BaseMessage] = ()
    """The conversation, up to the reply that asked for it."""

    @property
    def slot(self) -> str:
        return f"{self.name} {self.turn}"

    def request(self, given: dict[str, Any]) -> ToolCall:
        return {"type": "tool_call", "id": self.id, "name": self.name, "args": dict(given)}


@dataclass(frozen=True)
class AgentTool:
    spec: dict[str, Any]
    run: Callable[[Step, Call], Awaitable[Any]]
    """Gives what the tool returned."""
    made_from: object
    arguments_model: Any = None
    workflow: Member | None = None
    local: bool = False
    """It only touches the workspace: it is run again on a replay, and is no evidence that the step found anything."""
    search: bool = False
    """It only reads, so it can be tried again, where another tool may have had its effect."""
    direct: bool = False
    """Its result is the agent's."""
    approve: Callable[[Step, dict[str, Any]], Awaitable[bool]] | None = None
    retries: int = 0
    timeout: float | None = None
    compensate: Callable[[Entry], Any] | None = None
    extras: dict[str, Any] | None = None
    """A LangChain tool's options for the provider, such as `cache_control`."""

    @property
    def offered(self) -> dict[str, Any]:
        return self.spec | {"extras": self.extras} if self.extras else self.spec

    @property
    def for_other_tools(self) -> BaseTool | None:
        """As `ToolRuntime.tools` has it. Not one with rules or a workflow, since a direct call would pass those by."""
        if isinstance(made := self.made_from, BaseTool):
            return made
        if not callable(made):
            return None
        how: dict[str, Any] = {"coroutine" if inspect.iscoroutinefunction(made) else "func": made}
        return StructuredTool(name=self.name, description=self.description, args_schema=self.arguments_model, **how)

    @property
    def name(self) -> str:
        return str(self.spec["function"]["name"])

    @property
    def description(self) -> str:
        return str(self.spec["function"].get("description", ""))

    @property
    def parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = self.spec["function"].get("parameters", {})
        return parameters

    def decoded(self, given: Any) -> Any:
        return arguments.decoded(given, self.parameters, self.parameters) if isinstance(given, dict) else given

    def validated(self, given: Any) -> dict[str, Any]:
        """Strictly, for a person's approval: a server would ignore a misspelt `dry_run`."""
        schema = self.parameters
        if schema.get("properties") and schema.keys().isdisjoint(_NAME_MORE_ARGUMENTS):
            schema = {"additionalProperties": False} | schema
        return arguments.validated(self.arguments_model, schema, self.decoded(given))


def spec_of(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
