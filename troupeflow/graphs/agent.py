from collections.abc import Sequence
from typing import Any, ClassVar, Unpack

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from troupeflow.engine.definitions import edited_instructions
from troupeflow.engine.member import MODEL_RETRIES, Settings
from troupeflow.engine.step import Step
from troupeflow.graphs.options import UnnamedOptions, output_class, whole_number
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.fallbacks import check_model
from troupeflow.models.names import AtTemperature, ModelSpec
from troupeflow.models.objects import describe
from troupeflow.nodes.agent.react import OUT_OF_ROUNDS, react
from troupeflow.nodes.agent.toolbox import to_tools, workflows_in
from troupeflow.nodes.agent.workspace_tools import workspace_tools
from troupeflow.nodes.briefing import Briefing, briefed
from troupeflow.nodes.planning.planner import as_output
from troupeflow.nodes.prompts import opening_messages
from troupeflow.state.errors import UsageError
from troupeflow.state.outline import Outline
from troupeflow.state.values import shorten


class Agent(Workflow):
    """A model that may call tools, round after round, before it answers."""

    kind = "agent"
    leaf = True
    DEFAULT_RETRIES = MODEL_RETRIES
    PROMPTS: ClassVar = {"out_of_rounds": OUT_OF_ROUNDS}
    briefing: Briefing | None = None

    def __init__(
        self,
        name: str,
        instructions: str = "",
        *,
        model: ModelSpec = None,
        tools: Sequence[Any] = (),
        output: type[BaseModel] | None = None,
        max_tool_rounds: int = 8,
        workspace: bool = False,
        temperature: float | None = None,
        **options: Unpack[UnnamedOptions],
    ) -> None:
        if not isinstance(instructions, str):
            raise UsageError(f"the instructions of '{name}' are not text", "Pass a model as model=….")
        check_model(model)
        options.setdefault("description", shorten(instructions, 200))
        super().__init__(name=name, **options)
        self.instructions, self.model, self.output = instructions, model, output_class(output)
        self.max_tool_rounds = whole_number("max_tool_rounds", max_tool_rounds, 0)
        self.temperature = _checked_temperature(temperature)
        self._tools = to_tools(tools)
        if workspace:
            self._tools = to_tools([*self._tools.values(), *workspace_tools()])
        self.members = workflows_in(self._tools)

    async def perform(self, step: Step) -> Any:
        return await react(
            step,
            self.model if self.temperature is None else AtTemperature(self.model, self.temperature),
            await briefed(step, self.briefing, self.opening(step)),
            self._tools,
            output=self.output,
            max_tool_rounds=self.max_tool_rounds,
            out_of_rounds=self.prompts["out_of_rounds"],
        )

    def instructions_for(self, step: Step) -> str:
        """Its own, unless a fork has edited them."""
        edited = edited_instructions(step.journal.ledger.creation, step.origin)
        return self.instructions if edited is None else edited

    def opening(self, step: Step) -> list[BaseMessage]:
        instructions = [self.instructions_for(step), describe(self.output) if self.output else ""]
        return opening_messages(step, "\n\n".join(filter(None, instructions)))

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
