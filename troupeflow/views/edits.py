"""Edits and answers that a person gave as JSON, with the types of the values that they replace."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from troupeflow.state.errors import UsageError, faults_of
from troupeflow.state.questions import AnyAnswer, Edit, Question, read_answer
from troupeflow.state.workspace import Workspace


def typed_answers(pending: Sequence[Question], given: Mapping[str, Any]) -> dict[str, AnyAnswer]:
    asked = {question.id: question.value for question in pending if question.kind != "plan"}
    answers = {key: read_answer(answer) for key, answer in given.items()}
    return answers | {
        key: Edit(_like(asked.get(key), answer.value)) for key, answer in answers.items() if isinstance(answer, Edit)
    }


def typed_edits(workspace: Workspace, edits: Mapping[str, Any]) -> dict[str, Any]:
    """A built-in step reads its own edits, in more forms than its result's."""
    typed = [path for path in edits if path in workspace and not path.rpartition("/")[2].startswith("@")]
    return {path: _like(workspace[path].value, new) if path in typed else new for path, new in edits.items()}


def _like(original: Any, edited: Any) -> Any:
    """A Pydantic model that was edited as JSON is that model again, so later steps get the type they expect."""
    if not isinstance(original, BaseModel):
        return edited
    try:
        return type(original).model_validate(edited)
    except ValidationError as error:
        raise UsageError(
            f"this edit is not a {type(original).__name__} ({faults_of(error.errors())})", "Correct it."
        ) from None
