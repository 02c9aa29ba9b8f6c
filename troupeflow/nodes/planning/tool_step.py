"""One planned tool call as a step of its own, so that it is drawn, stepped, stored and edited like any other."""

from typing import Any

from troupeflow.engine.member import Rules
from troupeflow.engine.step import Step
from troupeflow.nodes.agent.agent_tool import AgentTool
from troupeflow.nodes.agent.outcomes import media_of
from troupeflow.nodes.agent.tool_calls import call_tool
from troupeflow.nodes.agent.toolbox import workflows_in
from troupeflow.nodes.builtin import Builtin
from troupeflow.nodes.planning.tool_plan import arguments_for
from troupeflow.state.content import split_media
from troupeflow.state.errors import Fault, StepError
from troupeflow.state.outline import Outline
from troupeflow.state.values import as_text, plain


class ToolStep(Builtin):
    """Its task is the arguments as planned, and its input `{id: result}` of the calls that they refer to."""

    kind = "function"

    def __init__(self, tool: AgentTool) -> None:
        super().__init__(tool.name, self._call, settings=(tool.spec, tool.made_from), asks=False)
        self._tool, self.description = tool, tool.description
        self.members, self.rules = workflows_in({tool.name: tool}), Rules(tools={tool.name: tool})

    async def _call(self, step: Step) -> Any:
        assert step.own_task is not None
        if "#E" in step.own_task.upper() and split_media(plain(step.given.data))[1]:
            raise StepError("an image or a file that another call returned cannot be an argument")
        arguments = arguments_for(step.own_task, self._tool, step.given.value)
        returned = await call_tool(step, {self.name: self._tool}, self.name, arguments, call_id=step.name)
        if returned["error"]:
            raise Fault(**returned["error"] | {"step": None}).error()
        if returned["empty"]:
            step.details["empty"] = True
        if "edited" in returned:
            step.details["arguments"] = as_text(plain(returned["edited"]))
        step.progress.updates += returned.get("updates", ())
        return media_of(returned) or str(returned.get("as_returned", returned["value"]))

    def outline(self) -> Outline:
        return Outline(name=self.name, kind=self.kind, description=self.description)
