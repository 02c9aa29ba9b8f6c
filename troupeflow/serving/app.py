"""Puts the server together, and starts and stops its service."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, Literal

from troupeflow.graphs.options import whole_number
from troupeflow.graphs.workflow import Workflow
from troupeflow.journal.opening import Checkpointer, aopen_store
from troupeflow.runs.tasks import budget_record
from troupeflow.serving.executors.executor import Executor
from troupeflow.serving.executors.local import LocalExecutor
from troupeflow.serving.run_cache import RunCache
from troupeflow.serving.service import Service
from troupeflow.state.errors import UsageError, missing_extra
from troupeflow.state.usage import Budget

try:
    from fastapi import FastAPI

    from troupeflow.serving import page, refusals, routes
    from troupeflow.serving.guard import Guard, checked_token
except ImportError:
    raise missing_extra("server", "Serving") from None


def create_app(
    flow: Workflow,
    *,
    checkpointer: Checkpointer,
    token: str | Literal[False] | None = None,
    hosts: Sequence[str] = (),
    budget: Budget | None = None,
    deps: Any = None,
    max_running: int = 256,
    max_queued: int = 1000,
    max_rate: int = 5000,
    temporal: str | None = None,
) -> FastAPI:
    """An app that serves `flow`, to run with Uvicorn or to mount in your own.

    With no `token` it answers on loopback only; `False` says that your own app guards it. `hosts` are the names,
    besides its own address, by which it may be reached. `budget` holds for each run. `max_rate` is how many requests
    it takes in a second, from all callers together.
    """
    if not isinstance(flow, Workflow):
        raise UsageError(f"{flow!r} is not a workflow", "Wrap a function in Function(…).")
    if checkpointer is None:
        raise UsageError("a server keeps its runs in a checkpointer", 'Give one, such as checkpointer="runs.db".')
    if temporal is not None and deps is not None:
        raise UsageError("`deps` cannot be sent to workers in other processes", "Leave out one of the two.")
    if budget is not None:
        budget_record(budget)
    flow.validate()
    whole_number("max_running", max_running, 1)
    whole_number("max_queued", max_queued, 0)
    whole_number("max_rate", max_rate, 1)

    async def start() -> Service:
        cache = RunCache(flow, await aopen_store(checkpointer), deps, app.state.recipe)
        executor: Executor = LocalExecutor(cache, max_running, max_queued)
        if temporal is not None:
            from troupeflow.serving.executors.remote import RemoteExecutor

            executor = await RemoteExecutor.connect(cache, temporal, max_queued)
        service = Service(cache, executor, budget)
        await service.recover()
        return service

    holder = ServiceHolder(start)
    # The pages of API docs would load their scripts from a network.
    app = FastAPI(title="troupeflow", lifespan=holder.lifespan, openapi_url=None, redirect_slashes=False)
    app.state.service, app.state.recipe = holder.get, None
    app.include_router(page.router)
    app.include_router(routes.router)
    refusals.install(app)
    names = [hosts] if isinstance(hosts, str) else list(hosts)
    app.add_middleware(Guard, token=checked_token(token), hosts=names, max_rate=max_rate)
    return app


class ServiceHolder:
    """A mounted app is told of no start-up, so its first request starts the service."""

    def __init__(self, start: Callable[[], Awaitable[Service]]) -> None:
        self._start, self._starting = start, asyncio.Lock()
        self._service: Service | None = None

    async def get(self) -> Service:
        if self._service is None:
            async with self._starting:
                self._service = self._service or await self._start()
        return self._service

    @contextlib.asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        service = await self.get()
        try:
            yield
        finally:
            self._service, self._starting = None, asyncio.Lock()
            await service.close()
