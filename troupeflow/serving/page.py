"""The web page, its files, and the data that it shows. None of these routes is part of the API."""

import asyncio
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse, JSONResponse, Response

from troupeflow.runs.run import Run
from troupeflow.runs.run_data import result_text
from troupeflow.serving.markdown import safe_html
from troupeflow.serving.requests import TheRun, TheService
from troupeflow.state.values import Prose, as_text, shorten
from troupeflow.views.panels import run_panel, step_panel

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
async def panels(run: TheRun, service: TheService, step: str | None = None) -> Response:
    queued = await service.cache.is_queued(run)
    # In a thread, so that laying out a large graph holds up no run.
    return JSONResponse(await asyncio.to_thread(_panels, run, step, queued))


def _panels(run: Run, step: str | None, queued: bool) -> dict[str, Any]:
    seq, panel = run._journal.announced, run_panel(run)
    is_prose = panel["status"] == "done" and isinstance(run.output, str | Prose)
    return {
        "seq": seq,
        "task": shorten(as_text(run.task), 600),
        "run": panel | ({"status": "running", "note": "It is waiting for its turn.", "next": []} if queued else {}),
        "step": step_panel(run, step) if step else None,
        "report": safe_html(result_text(run)) if is_prose else None,
        "sources": [source.model_dump() for source in run.sources] if is_prose else [],
    }
