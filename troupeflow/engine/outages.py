"""Tells a failure that may have passed, such as a network's, from one that the same code and input would give again."""

import errno
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from troupeflow.state.errors import TroupeflowError

# By name, since each HTTP client and each database driver has classes of its own.
_KIND = r"\w*(Connect|Timeout|TimedOut|Transport|Network|Unavailable|RateLimit|Throttl|Operational|SSL|Proxy)\w*"
_OUTAGE = re.compile(rf"(?!StepTimeout){_KIND}|gaierror|URLError|IncompleteRead|ChunkedEncodingError|BrokenPipeError")
_IN_A_CAUSE = re.compile(rf"(^|: )({_OUTAGE.pattern})(:|$)|\b(HTTP( Error)?|error '|code:) ?(401|403|408|429|5\d\d)\b")
_UNREACHABLE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EMFILE, errno.ENOSPC)
_DEEPEST = 20


def is_outage(failure: Mapping[str, Any]) -> bool:
    """Of a stored failure of a step or a tool call. A wrong key counts, and a step's own `timeout` does not."""
    fault = failure.get("error") or {}
    is_passing = fault.get("passing") and fault["type"] != "StepTimeout"
    return bool(failure.get("outage") or fault.get("fatal") or is_passing or _IN_A_CAUSE.search(fault.get("cause", "")))


def tools_left_down(calls: Iterable[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    """Of a step's recorded calls: each tool whose last call met an outage, with that call."""
    last = {call["tool"]: call for call in calls if call["type"] == "tool_returned"}
    return {name: call for name, call in last.items() if is_outage(call)}


def comes_from_outage(error: TroupeflowError) -> bool:
    """Also where the user's code has wrapped it in an error of its own."""
    return any(map(_is_one, _causes(error.__cause__)))


def stopped_an_agents_model(error: TroupeflowError) -> bool:
    """In a `create_agent` graph. After an outage in another node, what came before may be what must change."""
    notes = getattr(error.__cause__, "__notes__", None) or [""]
    return notes[-1].startswith("During task with name 'model'") and comes_from_outage(error)


def _causes(error: BaseException | None, depth: int = 0) -> Iterator[BaseException]:
    if error and depth < _DEEPEST:
        yield error
        for cause in (
            error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__ or error.__context__]
        ):
            yield from _causes(cause, depth + 1)


def _is_one(error: BaseException) -> bool:
    if isinstance(error, TroupeflowError):
        return is_outage({"error": error.fault().model_dump()})
    holders = (error, getattr(error, "response", None))
    codes = [getattr(holder, name, None) for holder in holders for name in ("status_code", "status", "code")]
    if any(isinstance(code, int) and (code in (401, 403, 408, 429) or 500 <= code < 600) for code in codes):
        return True
    is_unreachable = isinstance(error, OSError) and error.errno in _UNREACHABLE
    return is_unreachable or any(_OUTAGE.fullmatch(kind.__name__) for kind in type(error).__mro__)
