"""All that a new pattern needs. See "Add a pattern" in the docs."""

from troupeflow.engine.execution import Paused
from troupeflow.engine.result import Result
from troupeflow.engine.step import Step
from troupeflow.engine.user_code import call
from troupeflow.engine.wrapper import run_child
from troupeflow.graphs.members import MemberLike, to_member
from troupeflow.graphs.options import Options
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.graphs.workflow import Workflow

__all__ = [
    "END",
    "START",
    "MemberLike",
    "Options",
    "Paused",
    "Result",
    "Step",
    "Wiring",
    "Workflow",
    "call",
    "run_child",
    "to_member",
]
