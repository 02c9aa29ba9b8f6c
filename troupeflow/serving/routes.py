"""The HTTP and WebSocket API. A run's id may hold a slash, so the route with no suffix comes last."""

import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, WebSocket
from fastapi.responses import JSONResponse, Response
from pydantic_core import to_json

from troupeflow.runs.run import Run
from troupeflow.runs.run_data import head_data, result_text, run_data
from troupeflow.serving.feed import send_events
from troupeflow.serving.requests import Answers, FollowUp, Fork, NewRun, Resumption, TheRun, TheService, body_of
from troupeflow.serving.run_cache import QUEUED
from troupeflow.serving.service import Service
from troupeflow.state.errors import RunBusy, UsageError
from troupeflow.state.events import Status
from troupeflow.views.edits import typed_answers, typed_edits

router = APIRouter()
_RUN = "/runs/{run_id:path}"


@router.post("/runs")
async def begin(request: Request, service: TheService) -> Response:
    asked = await body_of(request, NewRun)
    run = await service.begin(asked.task, asked.id, asked.budget, asked.start, asked.thread)
    return JSONResponse({"id": run.id}, 201)


@router.get("/runs")
async def list_runs(
    service: TheService,
    status: Status | Literal["all", ""] = "all",
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    before: str | None = None,
) -> Response:
    if before is not None and not re.fullmatch("[0-9a-f-]{36}", before):
        raise UsageError(f"before={before!r} is not a place in the list", "Give the `next` of the previous page.")
    heads = await service.cache.listed(limit + 1, before, None if status in ("all", "") else status)
    runs = [head_data(head) | {"queued": head.reason in QUEUED} for head in heads[:limit]]
    return JSONResponse({"runs": runs, "next": heads[limit - 1].cursor if len(heads) > limit else None})


@router.post(f"{_RUN}/resume")
async def resume(request: Request, run: TheRun, service: TheService) -> Response:
    asked = await body_of(request, Resumption)
    await service.go_on(run, typed_answers(run, asked.answers or {}), asked.budget)
    return await _standing(run, service)


@router.post(f"{_RUN}/step")
async def step(request: Request, run: TheRun, service: TheService) -> Response:
    asked = await body_of(request, Answers)
    await service.go_on(run, typed_answers(run, asked.answers or {}), None, permits=1)
    await service.wait_for_rest(run)
    return await _standing(run, service)


@router.post(f"{_RUN}/pause")
async def pause(run: TheRun, service: TheService) -> Response:
    await service.pause(run)
    return await _standing(run, service)


@router.post(f"{_RUN}/cancel")
async def cancel(run: TheRun, service: TheService) -> Response:
    await service.cancel(run)
    return await _standing(run, service)


@router.post(f"{_RUN}/fork")
async def fork(request: Request, run: TheRun, service: TheService) -> Response:
    asked = await body_of(request, Fork)
    edits = typed_edits(run, asked.edits or {})
    made = await service.cache.fork(run, edits, asked.id, rerun=asked.rerun, instructions=asked.instructions)
    return JSONResponse({"id": made.id}, 201)


@router.post(f"{_RUN}/follow_up")
async def follow_up(request: Request, run: TheRun, service: TheService) -> Response:
    turn = await service.follow_up(run, (await body_of(request, FollowUp)).task)
    return JSONResponse({"id": turn.id}, 201)


@router.websocket(f"{_RUN}/events")
async def events(
    socket: WebSocket, run: TheRun, service: TheService, after: Annotated[int, Query(ge=0)] = 0, tokens: bool = True
) -> None:
    await send_events(socket, service.cache, run, after, tokens)


@router.get(f"{_RUN}/report")
async def report(run: TheRun, format: Literal["markdown", "md"] = "markdown") -> Response:
    if run.status != "done":
        raise RunBusy(f"run '{run.id}' is {run.status}, so it has no report", "Ask again when it is done.")
    headers = {"Content-Disposition": 'attachment; filename="report.md"', "X-Content-Type-Options": "nosniff"}
    return Response(result_text(run), headers=headers, media_type="text/markdown")


@router.get(_RUN)
async def read_run(run: TheRun, service: TheService) -> Response:
    return await _standing(run, service)


async def _standing(run: Run, service: Service) -> Response:
    queued: dict[str, Any] = {"queued": await service.cache.is_queued(run)}
    return Response(to_json(run_data(run) | queued, inf_nan_mode="null"), media_type="application/json")
