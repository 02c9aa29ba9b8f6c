"""Multi-agent workflows, compiled to LangGraph state graphs, that you can step through, edit and re-run."""

from importlib import import_module
from typing import TYPE_CHECKING

from troupeflow.state.display import Displayed

if TYPE_CHECKING:
    from troupeflow.engine.context import Context
    from troupeflow.evaluation.scoring import evaluate
    from troupeflow.graphs.agent import Agent
    from troupeflow.graphs.competitive import Competitive
    from troupeflow.graphs.function import Function
    from troupeflow.graphs.handoff import Handoff
    from troupeflow.graphs.loop import Loop
    from troupeflow.graphs.map import Map
    from troupeflow.graphs.pipeline import Pipeline
    from troupeflow.graphs.plan_exec import PlanExec
    from troupeflow.graphs.reflexion import Reflexion
    from troupeflow.graphs.research import research
    from troupeflow.graphs.rewoo import ReWOO
    from troupeflow.graphs.role_play import RolePlay
    from troupeflow.graphs.router import Router
    from troupeflow.graphs.sequential import Sequential
    from troupeflow.graphs.workflow import Workflow
    from troupeflow.models.prices import set_price
    from troupeflow.nodes.agent.tool import Tool
    from troupeflow.nodes.extractive.rule_planner import rule_planner
    from troupeflow.nodes.merging import Vote
    from troupeflow.runs.run import Run
    from troupeflow.state.errors import (
        ModelError,
        OutputError,
        PlanError,
        RunBusy,
        RunFailed,
        RunNotFound,
        StepError,
        StoreError,
        TroupeflowError,
        UsageError,
    )
    from troupeflow.state.events import Event
    from troupeflow.state.graph_state import WorkflowState
    from troupeflow.state.plan import Plan, PlanStep, Setback
    from troupeflow.state.questions import Answer, Approve, Edit, Question, Reject
    from troupeflow.state.sources import Source
    from troupeflow.state.usage import Budget, Usage
    from troupeflow.state.workspace import Entry, Workspace
    from troupeflow.tools.pages import read_page
    from troupeflow.tools.search.folder import search_folder
    from troupeflow.tools.search.retriever import search_with
    from troupeflow.tools.search.web import search_web

__all__ = [
    "Agent",
    "Answer",
    "Approve",
    "Budget",
    "Competitive",
    "Context",
    "Edit",
    "Entry",
    "Event",
    "Function",
    "Handoff",
    "Loop",
    "Map",
    "ModelError",
    "OutputError",
    "Pipeline",
    "Plan",
    "PlanError",
    "PlanExec",
    "PlanStep",
    "Question",
    "ReWOO",
    "Reflexion",
    "Reject",
    "RolePlay",
    "Router",
    "Run",
    "RunBusy",
    "RunFailed",
    "RunNotFound",
    "Sequential",
    "Setback",
    "Source",
    "StepError",
    "StoreError",
    "Tool",
    "TroupeflowError",
    "Usage",
    "UsageError",
    "Vote",
    "Workflow",
    "WorkflowState",
    "Workspace",
    "evaluate",
    "read_page",
    "research",
    "rule_planner",
    "search_folder",
    "search_web",
    "search_with",
    "set_price",
]

# Imported on first use: LangChain takes a second or more, and the command line starts without it.
_HOMES = {
    "evaluation.scoring": "evaluate",
    "graphs.agent": "Agent",
    "graphs.competitive": "Competitive",
    "graphs.function": "Function",
    "graphs.handoff": "Handoff",
    "graphs.loop": "Loop",
    "graphs.map": "Map",
    "graphs.pipeline": "Pipeline",
    "graphs.plan_exec": "PlanExec",
    "graphs.reflexion": "Reflexion",
    "graphs.research": "research",
    "graphs.rewoo": "ReWOO",
    "graphs.role_play": "RolePlay",
    "graphs.router": "Router",
    "runs.run": "Run",
    "graphs.sequential": "Sequential",
    "graphs.workflow": "Workflow",
    "models.prices": "set_price",
    "engine.context": "Context",
    "nodes.agent.tool": "Tool",
    "nodes.merging": "Vote",
    "nodes.extractive.rule_planner": "rule_planner",
    "state.errors": (
        "ModelError OutputError PlanError RunBusy RunFailed RunNotFound StepError StoreError TroupeflowError UsageError"
    ),
    "state.events": "Event",
    "state.graph_state": "WorkflowState",
    "state.plan": "Plan PlanStep Setback",
    "state.questions": "Answer Approve Edit Question Reject",
    "state.sources": "Source",
    "state.usage": "Budget Usage",
    "state.workspace": "Entry Workspace",
    "tools.search.folder": "search_folder",
    "tools.pages": "read_page",
    "tools.search.retriever": "search_with",
    "tools.search.web": "search_web",
}


def _to_html(shown: Displayed) -> str:
    """The HTML that a notebook shows for this."""
    from troupeflow.views.html import to_html

    return to_html(shown)


Displayed.to_html = _to_html

if not TYPE_CHECKING:  # A type checker that saw this would accept any name.

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names.split():
                value = globals()[name] = getattr(import_module(f"troupeflow.{home}"), name)
                return value
        raise AttributeError(f"module 'troupeflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "testing"]
