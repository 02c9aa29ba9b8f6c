"""What a route is given: the service, the run that its path names, and its body."""

import codecs
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.requests import HTTPConnection
from pydantic import BaseModel, ValidationError

from troupeflow.runs.run import Run
from troupeflow.serving.service import Service
from troupeflow.state.usage import Budget


class Body(BaseModel, extra="forbid"):
    pass


class NewRun(Body):
    task: Any
    id: str | None = None
    budget: Budget | None = None
    start: bool = True
    thread: str | None = None


class FollowUp(Body):
    task: Any


class Answers(Body):
    answers: dict[str, Any] | None = None


class Resumption(Answers):
    budget: Budget | None = None


class Fork(Body):
    edits: dict[str, Any] | None = None
    rerun: list[str] | str = []
    instructions: dict[str, str] | None = None
    id: str | None = None


B = TypeVar("B", bound=Body)


async def body_of(request: Request, shape: type[B]) -> B:
    """JSON whatever its content type says, since `curl -d` calls it a form. No body is `{}`."""
    try:
        return shape.model_validate_json((await request.body()).removeprefix(codecs.BOM_UTF8) or b"{}")
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


async def _service(connection: HTTPConnection) -> Service:
    service: Service = await connection.app.state.service()
    return service


TheService = Annotated[Service, Depends(_service)]


async def _run(run_id: str, service: TheService) -> Run:
    return await service.cache.get(run_id)


TheRun = Annotated[Run, Depends(_run)]
