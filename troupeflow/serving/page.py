"""The web page, its files, and the data that it shows. None of these routes is part of the API."""

import asyncio
import contextlib
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import NonNegativeInt

from troupeflow.runs.run import Run
from troupeflow.runs.stored_run import journal_of
from troupeflow.serving.markdown import safe_html
from troupeflow.serving.requests import TheRun, TheService
from troupeflow.serving.run_cache import RunCache
from troupeflow.state.errors import RunNotFound, StoreError
from troupeflow.state.text import shorten
from troupeflow.state.values import Prose, as_text
from troupeflow.views.language import speaking
from troupeflow.views.panels import run_panel
from troupeflow.views.step_panel import Selection, step_panel

router = APIRouter()

_FILES = {
    file.name: file for folder in ("views", "serving") for file in (files("troupeflow") / folder / "static").iterdir()
}
_TYPES = {"js": "text/javascript", "css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def sign_in_page(refused: bool) -> Response:
    text = _FILES["sign-in.html"].read_text("utf-8")
    shown = text.replace(" hidden>", ">") if refused else text
    return HTMLResponse(shown, 401, _HEADERS | {"WWW-Authenticate": "Bearer"})


@router.get("/")
async def index() -> Response:
    return HTMLResponse(_FILES["index.html"].read_bytes(), headers=_HEADERS)


@router.get("/static/{name}")
async def static(name: str) -> Response:
    if name not in _FILES or (kind := _TYPES.get(name.rpartition(".")[2])) is None:
        raise HTTPException(404, "there is no such file")
    return Response(_FILES[name].read_bytes(), headers=_HEADERS, media_type=kind)


@router.get("/panels")
async def panels(
    run: TheRun,
    service: TheService,
    step: str | None = None,
    until: NonNegativeInt | None = None,
    start: NonNegativeInt = 0,
    only: str = "",
    lang: str = "en",
    since: str = "",
    new_step: bool = False,
) -> Response:
    """If the run stands as it did at the `version` that `since` gives: nothing, or only the `new_step`."""
    cache = service.cache
    queued, pausing = await cache.is_queued(run), cache.activity(run).is_pausing
    version = f"{run.revision} {run.status} {queued} {pausing}"
    chosen = None if step is None else Selection(step=step, until=until, start=start, only=only)
    if version == since and new_step:
        return JSONResponse({"step": await asyncio.to_thread(_step, run, chosen, lang, bool(cache.made_by(run)))})
    if version == since:
        return Response(status_code=204)
    host: dict[str, Any] = {
        "queued": queued,
        "pausing": pausing,
        "limits": service.budget,
        "made_by": cache.made_by(run),
    }
    host["parent"] = await _if_there(cache, run.parent)
    # In a thread, so that laying out a large graph holds up no run.
    return JSONResponse({"version": version} | await asyncio.to_thread(_panels, run, chosen, lang, host))


@router.get("/conversation")
async def conversation(run: TheRun, service: TheService) -> Response:
    return JSONResponse(await service.conversations.around(run))


async def _if_there(cache: RunCache, run_id: str | None) -> Run | None:
    with contextlib.suppress(RunNotFound, StoreError):
        return await cache.get(run_id) if run_id else None
    return None


def _step(run: Run, chosen: Selection | None, language: str, read_only: bool) -> dict[str, Any] | None:
    with speaking(language):
        return step_panel(run, chosen, read_only) if chosen else None


def _panels(run: Run, chosen: Selection | None, language: str, host: dict[str, Any]) -> dict[str, Any]:
    with speaking(language):
        seq, panel = journal_of(run).announced, run_panel(run, **host)
    is_prose = panel["status"] == "done" and isinstance(run.output, str | Prose)
    return {
        "seq": seq,
        "task": shorten(as_text(run.task), 600),
        "run": panel,
        "step": _step(run, chosen, language, panel["readOnly"]),
        "prose": safe_html(panel["output"]) if is_prose and not panel["report"] else None,
        "sources": [source.model_dump() for source in run.sources] if is_prose else [],
    }
