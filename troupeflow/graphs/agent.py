import copy
import inspect
import re
import warnings
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar, Unpack, overload

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable

from troupeflow.engine import user_code
from troupeflow.engine.context import Context
from troupeflow.engine.definitions import edited_instructions, fingerprint_of
from troupeflow.engine.member import MODEL_RETRIES, Settings
from troupeflow.engine.memo import once
from troupeflow.engine.step import Step
from troupeflow.graphs.options import UnnamedOptions, whole_number
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.fallbacks import check_model
from troupeflow.models.names import AtTemperature, ModelSpec
from troupeflow.models.objects import describe
from troupeflow.nodes.agent.react import OUT_OF_ROUNDS, react
from troupeflow.nodes.agent.toolbox import to_tools, workflows_in
from troupeflow.nodes.agent.transfers import transfer_tools
from troupeflow.nodes.agent.workspace_tools import workspace_tools
from troupeflow.nodes.briefing import Briefing, briefed
from troupeflow.nodes.outputs import as_output, output_class, typed_result
from troupeflow.nodes.planning.plan_sections import plan_sections
from troupeflow.nodes.prompts import input_sections, opening_messages
from troupeflow.runs.stored_run import Output
from troupeflow.state.errors import UsageError
from troupeflow.state.outline import Outline
from troupeflow.state.text import shorten

T = TypeVar("T")
Instructions = str | Callable[[Context], str | Awaitable[str]]
_A_SENTENCE = re.compile(r"^(?:You are|你是|请[你把将用帮])|[。，！]| [a-z].*[.!]$|(?: [a-z]\S*){5}")


class AgentOptions(UnnamedOptions, total=False):
    model: ModelSpec
    tools: Sequence[Any]
    max_tool_rounds: int
    workspace: bool
    temperature: float | None


class Agent(Workflow[Output]):
    """A model that may call tools, round after round, before it answers.

    `instructions` is text, or a function of the `Context` that gives it. `model` is a name, a LangChain chat model or a
    list of them; the default is `TROUPEFLOW_MODEL`. `tools` are functions, LangChain tools or workflows. `output` is
    the type of the answer, which is text by default. After `max_tool_rounds` rounds, the model must answer without
    tools. `workspace=True` adds tools that read earlier steps' results.
    """

    kind = "agent"
    leaf = True
    gives_replies = True
    DEFAULT_RETRIES = MODEL_RETRIES
    PROMPTS: ClassVar = {"out_of_rounds": OUT_OF_ROUNDS}
    briefing: Briefing | None = None

    @overload
    def __init__(
        self: "Agent[T]",
        name: str,
        instructions: Instructions = "",
        *,
        output: type[T],
        **options: Unpack[AgentOptions],
    ) -> None: ...
    @overload
    def __init__(
        self: "Agent[str]",
        name: str,
        instructions: Instructions = "",
        *,
        output: None = None,
        **options: Unpack[AgentOptions],
    ) -> None: ...
    @overload
    def __init__(
        self: "Agent[Any]", name: str, instructions: Instructions = "", *, output: Any, **options: Unpack[AgentOptions]
    ) -> None: ...
    def __init__(
        self,
        name: str,
        instructions: Instructions = "",
        *,
        model: ModelSpec = None,
        tools: Sequence[Any] = (),
        output: Any = None,
        max_tool_rounds: int = 8,
        workspace: bool = False,
        temperature: float | None = None,
        **options: Unpack[UnnamedOptions],
    ) -> None:
        if not isinstance(instructions, str) and (isinstance(instructions, Runnable) or not callable(instructions)):
            remedy = "Give text, or a function of the Context. Pass a model as model=…."
            raise UsageError(f"the instructions of '{name}' are not text", remedy)
        check_model(model)
        about = instructions if isinstance(instructions, str) else inspect.getdoc(instructions) or ""
        options.setdefault("description", shorten(about, 200))
        super().__init__(name=name, **options)
        if not instructions and _A_SENTENCE.search(name):
            cause = "The agent has no instructions, and its name reads like some, but its model is not told the name"
            warnings.warn(f'{cause}. The name comes first: Agent("writer", "Write …").', stacklevel=2)
        self.instructions, self.model, self.output = instructions, model, output_class(output)
        self.max_tool_rounds = whole_number("max_tool_rounds", max_tool_rounds, 0)
        self.temperature = _checked_temperature(temperature)
        self._tools = to_tools(tools)
        if workspace:
            self._tools = to_tools([*self._tools.values(), *workspace_tools()])
        self.members, self.rules = workflows_in(self._tools), replace(self.rules, tools=self._tools)

    async def perform(self, step: Step) -> Any:
        value = await react(
            step,
            self.model if self.temperature is None else AtTemperature(self.model, self.temperature),
            await briefed(step, self.briefing, await self.opening(step)),
            self._tools,
            output=self.output,
            max_tool_rounds=self.max_tool_rounds,
            out_of_rounds=self.prompts["out_of_rounds"],
        )
        return typed_result(value) if self.output else value

    async def opening(self, step: Step) -> list[BaseMessage]:
        """The messages that the step's conversation starts with."""
        instructions = [await self.instructions_for(step), describe(self.output) if self.output else ""]
        body = [*input_sections(step, step.given), *plan_sections(step)]
        return opening_messages(step, "\n\n".join(filter(None, instructions)), body, self._tools)

    async def instructions_for(self, step: Step) -> str:
        """A function's text is recorded, since it may hold the time, and a resumed step must find its own calls."""
        edited = edited_instructions(step.journal.ledger.creation, step.origin)  # By a fork.
        if isinstance(make := self.instructions if edited is None else edited, str):
            return make

        async def choose() -> str:
            if not isinstance(text := await user_code.call(make, Context(step)), str):
                raise UsageError(f"the instructions of '{self.name}' gave {type(text).__name__}", "Return text.")
            return text

        return str(await once(step, f"instructions {step.key} {step.trace.attempt}", choose, by=fingerprint_of(make)))

    def with_tools(self, tools: Sequence[Any]) -> Self:
        """A copy of the agent that has these tools too."""
        agent = copy.copy(self)
        agent._tools = to_tools([*self._tools.values(), *tools])
        agent.members, agent._solo = workflows_in(agent._tools), None
        agent.rules = replace(self.rules, tools=agent._tools)
        return agent

    def accept(self, value: Any) -> Any:
        return as_output(self.output, value) if self.output else value

    def settings(self) -> Settings:
        return {
            "instructions": self.instructions,
            "model": self.model,
            "tools": [(tool.spec, tool.made_from) for tool in self._tools.values()],
            "output schema": self.output,
            "settings": (self.max_tool_rounds, self.temperature),
            "search": self.briefing,
        }

    def outline(self) -> Outline:
        tools = [name for name, tool in self._tools.items() if not tool.local]
        return Outline(name=self.name, kind=self.kind, description=self.description, tools=tools)


def _checked_temperature(value: object) -> float | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 2):
        raise UsageError(f"a temperature of {value!r} cannot work", "Give a number from 0 to 2.")
    return value


def with_transfers(member: Workflow, others: Sequence[Workflow]) -> Workflow:
    """A copy of an agent that can hand its request to `others`. Any other member only answers."""
    return member.with_tools(transfer_tools(others)) if isinstance(member, Agent) else member
