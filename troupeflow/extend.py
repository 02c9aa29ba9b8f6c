"""All that a new pattern needs. See "Add a pattern" in the docs."""

from troupeflow.engine.children import call_off, call_once, run_child
from troupeflow.engine.execution import Paused
from troupeflow.engine.result import Result
from troupeflow.engine.step import Step
from troupeflow.engine.user_code import call
from troupeflow.graphs.agent import with_transfers
from troupeflow.graphs.members import MemberLike, to_member, to_members
from troupeflow.graphs.options import Options, function_or_none, whole_number
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.nodes.agent.transfers import transfer_in
from troupeflow.state.errors import StepError, TroupeflowError, UsageError

__all__ = [
    "END",
    "START",
    "MemberLike",
    "Options",
    "Paused",
    "Result",
    "Step",
    "StepError",
    "TroupeflowError",
    "UsageError",
    "Wiring",
    "Workflow",
    "call",
    "call_off",
    "call_once",
    "function_or_none",
    "run_child",
    "to_member",
    "to_members",
    "transfer_in",
    "whole_number",
    "with_transfers",
]
