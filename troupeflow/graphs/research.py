"""The main job: search, analysis and a cited report, on `PlanExec`."""

import os
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any, Literal, cast, overload

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from pydantic import TypeAdapter

from troupeflow.engine.context import Context
from troupeflow.graphs.function import Function
from troupeflow.graphs.grounding import brief, verified
from troupeflow.graphs.options import Options
from troupeflow.graphs.plan_exec import PlanExec
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.names import ModelSpec
from troupeflow.nodes.agent.tool import Tool
from troupeflow.nodes.builtin import Builtin
from troupeflow.nodes.extractive.choices import asked_parts
from troupeflow.nodes.extractive.gathering import Search, gather
from troupeflow.nodes.extractive.goal_parts import Part
from troupeflow.nodes.extractive.product_names import top_paths
from troupeflow.nodes.extractive.quoted_report import Findings, findings, quoted_report
from troupeflow.nodes.extractive.rule_planner import (
    MAX_PARTS,
    completed_plan,
    plan_by_rules,
    refuse_lost_searches,
    searched_for,
)
from troupeflow.state.errors import UsageError
from troupeflow.state.sources import Source
from troupeflow.state.values import as_text
from troupeflow.tools.documents.listing import documents
from troupeflow.tools.documents.readers import READABLE
from troupeflow.tools.documents.terms import is_chinese
from troupeflow.tools.pages import read_page
from troupeflow.tools.search.folder import FolderSearch, search_folder
from troupeflow.tools.search.retriever import RetrieverSearch
from troupeflow.tools.search.web import WebSearch, search_web

Docs = str | os.PathLike[str] | FolderSearch | RetrieverSearch | None
Web = bool | str | WebSearch | None
_OF_THE_WHOLE = Options.__annotations__.keys() - {"prompts"}
_SOURCES = TypeAdapter(list[Source])


@overload
def research(docs: Docs = None, *, verify: Literal[False] = False, **options: Any) -> PlanExec: ...
@overload
def research(docs: Docs = None, *, verify: bool, **options: Any) -> Workflow: ...
def research(
    docs: Docs = None,
    *,
    web: Web = None,
    model: ModelSpec = None,
    instructions: str = "",
    verify: bool = False,
    **options: Any,
) -> Workflow:
    """A workflow from one sentence to a report on the folder `docs`, the `web` (True, or an engine's name), or both.

    With no `model` and no TROUPEFLOW_MODEL, rules plan and the report is made of quotations. The output cites sources
    by id; `run.report()` numbers and lists them. With `verify`, the model also judges each claim against its
    passages, and mends what fails, once. `docs` may be a tool from `search_folder` or `search_with`.
    `options` go to `PlanExec`; a `read_page` among their `tools` replaces the built-in one.
    """
    options.setdefault("name", "research")
    options.setdefault("description", "Searches for the facts on a question or a comparison, and reports with sources.")
    tools = research_tools(docs, web=web)
    if model is not None or os.environ.get("TROUPEFLOW_MODEL", "").strip():
        more = list(options.pop("tools", ()))
        has_a_reader = any(getattr(it.fn if isinstance(it, Tool) else it, "name", "") == read_page.name for it in more)
        every_tool = [*(tool for tool in tools if not (has_a_reader and tool is read_page)), *more]
        if verify and options.get("output"):
            raise UsageError("verify=True checks a written report, and output= asks for data", "Leave out one of them")
        # What holds for any workflow holds for the whole job, and so for the mended report.
        whole = {name: options.pop(name) for name in _OF_THE_WHOLE if verify and name in options}
        flow = brief(PlanExec(tools=every_tool, model=model, instructions=instructions, **options), every_tool)
        return verified(flow, model, instructions, **whole) if verify else flow
    given = [name for name in ("tools", "agents", "planner", "output", "prompts") if options.get(name)]
    if given := given + ["instructions"] * bool(instructions) + ["verify"] * verify:
        raise UsageError(f"research cannot use {given[0]}= without a model", "Pass model= or set TROUPEFLOW_MODEL")
    # Each part is widened once at most, but parts may fail one after another.
    options.setdefault("max_replans", MAX_PARTS)
    roles: dict[str, Any] = {"search": "search", "analysis": "pick_quotes", "report": "lay_out"}
    agents = [_searcher(tools), Function(pick_quotes), Function(lay_out)]
    planner = Function(partial(plan_by_rules, tools=tools, **roles), name="rule_planner")
    by_rules = PlanExec(planner=planner, agents=agents, **options)
    for planning in ("@plan", "@replan"):
        cast(Builtin, by_rules.members[planning]).finish_edit = partial(completed_plan, **roles)
    return by_rules


def research_tools(docs: Docs = None, *, web: Web = None) -> list[BaseTool]:
    """The tools that `research` gives a model."""
    tools: list[BaseTool] = []
    if isinstance(docs, WebSearch):
        raise UsageError("a web search was given as the documents", "Pass it as web=", fatal=True)
    for name, given in (("docs", docs), ("web", web)):
        if isinstance(given, Tool | Runnable) and not isinstance(given, Search):
            remedy = "Pass a retriever as search_with(retriever), and any other tool in tools=[…]"
            raise UsageError(f"{name}= cannot take a {type(given).__name__}", remedy, fatal=True)
    if isinstance(docs, RetrieverSearch):
        tools.append(docs)
    elif docs is not None:
        folder = docs if isinstance(docs, FolderSearch) else search_folder(docs)
        if not any(documents(folder.path, skipped=lambda path, reason: None)):
            remedy = f"Name a folder with {READABLE} files"
            raise UsageError(f"the folder {str(folder.path)!r} holds no documents", remedy, fatal=True)
        tools.append(folder)
    if web:
        tools.append(web if isinstance(web, WebSearch) else search_web(None if web is True else web))
        # Without the extra, snippets still make a report.
        tools += [read_page] if find_spec("trafilatura") and find_spec("safehttpx") else []
    if not tools:
        raise UsageError("there is nothing to search", "Give a folder of documents, or allow the web", fatal=True)
    return tools


def _searcher(tools: Sequence[BaseTool]) -> Function:
    searches = [tool for tool in tools if isinstance(tool, Search)]

    async def search(goal: object, context: Context) -> list[Source]:
        part, widely = searched_for(context.task or "")
        part, found = await gather(part, as_text(goal), widely, searches)
        context.workspace.write("asked", part)
        return found

    return Function(search)


def pick_quotes(context: Context) -> Findings:
    refuse_lost_searches(context.task or "")
    workspace, plan = context.workspace, context.step.rpartition("/")[0]
    searches = sorted(
        (path for path in workspace if path.rpartition("/")[0] == plan), key=lambda path: (len(path), path)
    )
    results = [_SOURCES.validate_python(workspace[path].value) for path in searches]

    def asked(at: int, path: str) -> Part:
        if f"{path}/asked" in workspace:
            return Part.model_validate(workspace[f"{path}/asked"].value)
        # A fork that edits a search drops its note.
        parts = asked_parts(as_text(workspace.task), top_paths(sources=chain(*results)))
        return parts[min(at, len(parts) - 1)]

    found = [(asked(at, path), results[at]) for at, path in enumerate(searches)]
    return findings(found, is_chinese(context.task or ""))


def lay_out(found: Findings, context: Context) -> str:
    return quoted_report(found, is_chinese(context.task or ""))
