"""Turns what users pass as a member, or as an adviser, into one."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.pregel import Pregel

from troupeflow.engine.member import Member, with_all_inside
from troupeflow.graphs.function import Function
from troupeflow.graphs.interop.host_graph import HostedGraph, workflow_of
from troupeflow.graphs.runnable import CompiledMember, GraphMember, RunnableMember
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.fallbacks import models_in
from troupeflow.models.names import ModelSpec
from troupeflow.nodes.builtin import Adviser
from troupeflow.state.errors import UsageError

MemberLike = Workflow | Runnable[Any, Any] | Callable[..., Any]
"""What can be a member of a pattern: a workflow, a LangChain runnable or a function."""
AdviserLike = MemberLike | ModelSpec


def to_member(item: object) -> Workflow:
    """A workflow as it is, and a function, a LangChain runnable or a compiled graph as one."""
    if isinstance(item, Workflow):
        return item
    if isinstance(item, HostedGraph):
        _warn_if_it_undoes(flow := workflow_of(item))
        return CompiledMember(item, flow)
    if isinstance(item, Pregel):
        return GraphMember(item)
    if isinstance(item, Runnable):
        if isinstance(adapted := getattr(item, "flow", getattr(item, "workflow", None)), Workflow):
            _warn_if_it_undoes(adapted)
        return RunnableMember(item)
    if callable(item):
        return Function(item)
    raise UsageError(
        f"{item!r} cannot be a member", "Give a workflow, a function, a LangChain runnable or a compiled graph."
    )


def _warn_if_it_undoes(flow: Member) -> None:
    if any(member.rules.undoes for member in with_all_inside(flow)):
        warnings.warn(
            f"'{flow.name}' has steps with `compensate`, but they are not undone if a later step outside it fails. "
            "Make the workflow itself the member, without compile(), as_agent() or as_tool().",
            stacklevel=1,
        )


def to_members(items: object, argument: str = "members") -> list[Workflow]:
    """`to_member` of each item of the list that a user passed as `argument`."""
    if isinstance(items, str | dict) or not isinstance(items, Iterable):
        raise UsageError(f"{argument}={items!r} is not a list", f"Write {argument}=[…].")
    return [to_member(item) for item in items]


def to_adviser(item: AdviserLike) -> Adviser:
    """A planner, lead, critic or judge: a model as it is, anything else as a member."""
    is_model = all(model is None or isinstance(model, str | BaseChatModel) for model in models_in(item))
    return cast(ModelSpec, item) if is_model else to_member(item)
