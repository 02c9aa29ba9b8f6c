import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, Unpack, get_type_hints

from langchain_core.runnables import Runnable
from langgraph.types import Command

from troupeflow.engine.abandoned import call_in_step
from troupeflow.engine.context import Context, context_parameter
from troupeflow.engine.interrupts import asking
from troupeflow.engine.lost_updates import warn_of_lost_updates
from troupeflow.engine.member import Settings
from troupeflow.engine.step import Step
from troupeflow.graphs.options import Options
from troupeflow.graphs.workflow import Workflow
from troupeflow.state import paths
from troupeflow.state.content import picture_as_block
from troupeflow.state.errors import StepError, UsageError
from troupeflow.state.typed.annotations import conform, input_annotation
from troupeflow.state.values import as_data, decode, encode, received

_HOW_TO_GET_CONFIG = "To read LangChain's config, call get_config() from langgraph.config in the function."


class Function(Workflow):
    """A step that calls `fn(input)`, sync or async. A parameter annotated `Context` receives one."""

    kind = "function"
    leaf = True

    def __init__(self, fn: Callable[..., Any], **options: Unpack[Options]) -> None:
        if not callable(fn):
            raise UsageError(f"Function({fn!r}) was given no function", "Pass the function itself, without calling it.")
        named = getattr(fn, "func", fn)
        if options.get("name") is None:
            options["name"] = paths.safe_name(getattr(named, "__name__", type(fn).__name__).strip("<>"))
        options.setdefault("description", (inspect.getdoc(named) or "").partition("\n\n")[0])
        super().__init__(**options)
        self.fn = fn
        self._context = context_parameter(fn)
        self._input = _input_parameter(fn, self.name, self._context)

    @functools.cached_property
    def _input_annotation(self) -> Any:
        """Read at the first call, since a postponed annotation may name a class that is defined further down."""
        return input_annotation(self.fn, besides=self._context)

    async def perform(self, step: Step) -> Any:
        keywords: dict[str, Any] = {self._context: Context(step)} if self._context else {}
        read = decode if hasattr(self.fn, "raw_function") else received  # Pydantic's `validate_call` converts it.
        value = None if self._input is None else read(step.given.data, self._input_annotation)
        keywords |= {self._input: value} if self._input else {}
        arguments = [value] if self._input == "" else []
        with asking(step):
            returned = await call_in_step(step, self.fn, arguments, keywords)
        if isinstance(returned, Command):
            remedy = "Change the state with context.update(…), and choose the next step with a Router."
            raise StepError("it returned a LangGraph Command, which a step cannot obey", remedy, fatal=True)
        warn_of_lost_updates(step, self.fn, keywords.get(self._context or ""), returned)
        if returned is None and self._input is not None and not (step.progress.updates or step.progress.notes):
            step.execution.gave_none[step.path] = self.fn
        return picture_as_block(returned)

    def accept(self, value: Any) -> Any:
        """JSON becomes the classes that the return annotation names. A value that does not fit stays as it is."""
        with contextlib.suppress(Exception):  # Nor may the annotation be one that can be read.
            if isinstance(value, list | dict) and encode(value) == as_data(value):
                typed = conform(value, get_type_hints(self.fn, include_extras=True)["return"])
                return typed if encode(typed) != as_data(typed) else value
        return value

    def settings(self) -> Settings:
        return {"code": self.fn}


def _input_parameter(fn: Callable[..., Any], name: str, context: str | None) -> str | None:
    """The keyword that takes the input; "" if it goes by position; `None` if the function takes no input."""
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except ValueError:
        return ""
    others = [each for each in parameters if each.name != context and each.kind is not each.VAR_KEYWORD]
    required = [each.name for each in others[1:] if each.default is each.empty and each.kind is not each.VAR_POSITIONAL]
    configs = {each.name: each.default for each in others if "RunnableConfig" in str(each.annotation)}
    if required:
        raise UsageError(
            f"the function '{name}' needs more than its input: {', '.join(required)}",
            _HOW_TO_GET_CONFIG
            if {"config", *configs}.intersection(required)
            else "It gets one value: {name: value} if it needs several steps. Annotate a parameter Context for more.",
        )
    reads_its_own = isinstance(getattr(fn, "__self__", None), Runnable)
    for unfilled in (key for key, default in configs.items() if default is None and not reads_its_own):
        warnings.warn(f"The function '{name}' gets no config in `{unfilled}`. {_HOW_TO_GET_CONFIG}", stacklevel=1)
    if not others or (others[0].kind is others[0].KEYWORD_ONLY and others[0].default is not others[0].empty):
        return None
    return "" if others[0] is parameters[0] and others[0].kind is not others[0].KEYWORD_ONLY else others[0].name
