"""What the research tools share: their answer is a list of sources, as text for the model and as data for the run."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Literal, ParamSpec, TypeVar

from langchain_core.tools import BaseTool

from troupeflow.state.errors import UsageError
from troupeflow.state.sources import Source

P = ParamSpec("P")
T = TypeVar("T")

MAX_QUERY_CHARACTERS = 2000
# The loop's own pool has few threads, and searches that wait for an index would take them all from other steps.
_THREADS = ThreadPoolExecutor(64, thread_name_prefix="troupeflow-search")


class SourceTool(BaseTool):
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"


def answer(sources: Sequence[Source], advice: str) -> tuple[str, list[Source]]:
    return "\n\n".join(map(str, sources)) or advice, list(sources)


def checked_query(query: str) -> str:
    if len(query) > MAX_QUERY_CHARACTERS:
        raise UsageError(f"the query is over {MAX_QUERY_CHARACTERS} characters", "Search for a few keywords")
    return " ".join(query.split())


def checked_limit(limit: int) -> int:
    if not isinstance(limit, int) or limit < 1:
        raise UsageError(f"limit={limit!r} would return nothing", "Give a whole number from 1")
    return limit


async def off_loop(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, partial(work, *args, **kwargs))


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on a loop of its own, so that it can be called where one is already running, as in Jupyter."""
    return _THREADS.submit(asyncio.run, work).result()
