"""From the command line's arguments to a workflow: a user's own, or the research job."""

import inspect
import os
from typing import Any, Self

from langchain_core.runnables import Runnable
from pydantic import BaseModel, Field

from troupeflow.cli.importing import import_reference
from troupeflow.cli.options import Mode
from troupeflow.cli.terminal import prints_aside
from troupeflow.engine.user_code import step_error
from troupeflow.graphs.agent import Agent
from troupeflow.graphs.grounding import brief, verified
from troupeflow.graphs.members import to_member
from troupeflow.graphs.options import Options
from troupeflow.graphs.plan_exec import PlanExec
from troupeflow.graphs.research import Docs, research, research_tools
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.names import resolve_model
from troupeflow.state.errors import TroupeflowError, UsageError
from troupeflow.tools.search.folder import search_folder

_MODEL_VARIABLE = "TROUPEFLOW_MODEL"


class Recipe(BaseModel, frozen=True):
    """All that is needed to build a workflow again. Its `model_dump(mode="json")` is stored with each run."""

    directory: str
    """Where the command was given, which is where `flow` and the relative paths in its code start."""
    flow: str | None = None
    docs: str | None = None
    web: bool = False
    model: str | None = None
    mode: Mode | None = None
    approve_plan: bool = False
    # Left out when off: an evaluation finds its stored runs by their recipe.
    verify: bool = Field(default=False, exclude_if=lambda verify: not verify)
    embeddings: str | None = Field(default=None, exclude_if=lambda embeddings: embeddings is None)

    @classmethod
    def of(
        cls,
        flow: str | None = None,
        *,
        docs: str | None = None,
        web: bool = False,
        model: str | None = None,
        mode: Mode | None = None,
        approve_plan: bool = False,
        verify: bool = False,
        embeddings: str | None = None,
    ) -> Self:
        """Refuses options that cannot work together, and settles the model and the mode."""
        if model is not None and not model.strip():
            raise UsageError("--model is empty", "Name one, such as deepseek:deepseek-v4-flash, or leave it out.")
        if model and mode is Mode.quote:
            raise UsageError("--mode quote uses no model", "Leave out one of --mode and --model.")
        model = None if mode is Mode.quote else (model or os.environ.get(_MODEL_VARIABLE, "")).strip() or None
        if model and model.startswith("local:") and os.path.isfile(file := model.removeprefix("local:")):
            model = f"local:{os.path.abspath(file)}"
        if docs and docs.strip():
            docs = os.path.abspath(os.path.expanduser(docs))
        if embeddings is not None and docs is None:
            raise UsageError("--embeddings is for searching a folder", "Add --docs DIR, or leave it out.")
        if flow is not None:
            given = {"--web": web, "--mode": mode, "--approve-plan": approve_plan, "--verify": verify}
            if option := next(filter(given.get, given), None):
                raise UsageError(f"{option} is for the research job, not {flow}", "Leave it out.")
            return cls(directory=os.getcwd(), flow=flow, docs=docs, model=model, embeddings=embeddings)
        if not model and mode not in (None, Mode.quote):
            raise UsageError(f"--mode {mode} needs a model", f"Add --model NAME, or set {_MODEL_VARIABLE}.")
        if not model and docs is None and not web:
            raise UsageError("there is nothing to search and no model to ask", "Add --docs DIR, --web or --model NAME.")
        if verify and (not model or mode is Mode.direct or (docs is None and not web)):
            raise UsageError("--verify needs a model, and passages to judge by", "Give --model, with --docs or --web.")
        mode = mode or (Mode.quote if not model else Mode.plan if approve_plan else Mode.auto)
        if approve_plan and mode not in (Mode.plan, Mode.rewoo, Mode.quote):
            raise UsageError(f"--mode {mode} may make no plan to approve", "Leave out --mode or --approve-plan.")
        return cls(
            directory=os.getcwd(),
            docs=docs,
            web=web,
            model=model,
            mode=mode,
            approve_plan=approve_plan,
            verify=verify,
            embeddings=embeddings,
        )

    def build(self, docs: Docs = None) -> Workflow:
        """The workflow, with `docs` in place of the recipe's own. Its model becomes this process's default."""
        if self.model:
            os.environ[_MODEL_VARIABLE] = self.model
        elif self.flow is None:
            os.environ.pop(_MODEL_VARIABLE, None)
        docs = self.docs if docs is None else docs
        if self.embeddings is not None and isinstance(docs, str) and (self.flow is None or takes_docs(self.flow)):
            docs = search_folder(docs, embeddings=self.embeddings)
        flow = self._research_job(docs) if self.flow is None else load_flow(self.flow, docs)
        if self.verify:
            flow = verified(flow, self.model, name=flow.name, description=flow.description)
        flow.validate()
        return flow

    def check_model(self) -> None:
        """Finds a wrong name or a missing key, and fetches an embedded model, before a run is stored."""
        if self.model and self.flow is None:
            resolve_model(self.model)

    def _research_job(self, docs: Docs) -> Workflow:
        asks: Options = {"approve": "plan"} if self.approve_plan else {}
        if self.mode is Mode.quote or (self.mode is Mode.plan and (docs is not None or self.web)):
            return research(docs, web=self.web, model=self.model, **asks)
        from troupeflow.graphs.router import Router

        tools = research_tools(docs, web=self.web) if docs is not None or self.web else []
        if self.mode is Mode.direct:
            return Agent("direct", model=self.model)
        if self.mode is Mode.rewoo:
            from troupeflow.graphs.rewoo import ReWOO

            return brief(ReWOO(tools=tools, model=self.model, **asks), tools)
        if self.mode is Mode.plan:
            return PlanExec(model=self.model, **asks)
        router = brief(Router.by_cost(tools=tools, model=self.model), tools)
        flow: Workflow = router if self.mode is Mode.auto else router[str(self.mode)]
        return flow


def load_flow(reference: str, docs: Docs = None) -> Workflow:
    """What `app.py:flow` names: a workflow, a LangChain runnable, or a function, perhaps of `docs`, that makes one."""
    found = import_reference(reference)
    if isinstance(docs, str) and not _is_of_docs(found):
        raise UsageError(f"{reference} has no use for --docs", "Leave it out, or name a function of `docs`.")
    if inspect.isfunction(found):
        found = _made_by(found, reference, docs if _is_of_docs(found) else None)
    if not isinstance(found, Workflow | Runnable):
        remedy = "Name a workflow, or a function that returns one."
        raise UsageError(f"{reference} gives a value of type {type(found).__name__}, which is no workflow", remedy)
    return to_member(found)


def takes_docs(reference: str) -> bool:
    return _is_of_docs(import_reference(reference))


def _is_of_docs(found: object) -> bool:
    return inspect.isfunction(found) and "docs" in inspect.signature(found).parameters


def _made_by(factory: Any, reference: str, docs: Docs) -> Any:
    arguments = {} if docs is None else {"docs": research_tools(docs)[0]}
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        remedy = "Add --docs DIR." if "'docs'" in str(error) else "To run it as a step, wrap it in Function(…)."
        raise UsageError(f"{reference} cannot be called to make a workflow: {error}", remedy) from None
    try:
        with prints_aside():
            return factory(**arguments)
    except TroupeflowError:
        raise
    except Exception as error:
        raise UsageError(f"{reference} raised {step_error(error).cause}") from error
