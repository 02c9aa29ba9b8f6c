"""Edits and answers that a person gave as JSON, with the types of the values that they replace."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import from_json, to_json

from troupeflow.state.errors import UsageError, faults_of
from troupeflow.state.plan import Plan
from troupeflow.state.questions import AnyAnswer, Approve, Edit, read_answer
from troupeflow.state.text import dumps
from troupeflow.state.typed.annotations import conform
from troupeflow.state.values import as_data
from troupeflow.views.viewed_run import ViewedRun


def typed_answers(run: ViewedRun, given: Mapping[str, Any]) -> dict[str, AnyAnswer]:
    answers = {key: read_answer(answer) for key, answer in given.items()}
    for question in run.pending:
        if isinstance(answer := answers.get(question.id), Edit):
            answers[question.id] = Edit(_typed(run.exact_value(question), answer.value, question.step or ""))
        elif isinstance(answer, Approve) and not _is_as_shown(given[question.id].get("value"), question.value):
            raise UsageError(f"the approval of {question.id} has another value", 'To change it, use "action": "edit".')
    return answers


def _is_as_shown(sent: Any, value: Any) -> bool:
    """A form may always send a value, and JSON shows a NaN as null."""
    return sent in (None, "") or sent == from_json(to_json(as_data(value), inf_nan_mode="null"))


def typed_edits(run: ViewedRun, edits: Mapping[str, Any]) -> dict[str, Any]:
    known = run.workspace
    return {path: _typed(run.exact_value(path), new, path) if path in known else new for path, new in edits.items()}


def _typed(original: Any, edited: Any, path: str) -> Any:
    # A built-in step reads its own edits, in more forms than its result's.
    if path.rpartition("/")[2].startswith("@") and (isinstance(original, Plan) or isinstance(edited, str)):
        return edited
    try:
        return _like(original, edited)
    except ValidationError as error:
        name = type(original).__name__ if isinstance(original, BaseModel) else f"valid {error.title}"
        raise UsageError(f"this edit is not a {name} ({faults_of(error.errors())})", "Correct it.") from None


def _like(original: Any, edited: Any) -> Any:
    """`edited` with the types of `original`. A part that was not touched is the original's own."""
    if _text(original) == _text(edited):
        return original
    kind = type(original)
    if isinstance(original, RootModel):
        return kind.model_validate(_like_or_as_given(original.root, edited))
    if isinstance(original, BaseModel):
        return kind.model_validate(_fields_like(original, edited), by_alias=True, by_name=True)
    if dataclasses.is_dataclass(original):
        return conform(_fields_like(original, edited), kind)
    if isinstance(original, Mapping):
        return _mapping_like(original, edited) if isinstance(edited, dict) else edited
    if isinstance(original, list | tuple | set | frozenset):
        if not isinstance(edited, list):
            return edited
        items = _items_like(list(original), edited)
        return conform(items, kind) if hasattr(kind, "_fields") else kind(items)
    if kind is float and type(edited) is int:
        return float(edited)
    return edited if original is None or kind in (str, int, float, bool) else conform(edited, kind)


def _like_or_as_given(original: Any, edited: Any) -> Any:
    """For a field, whose class has the last word: it may allow other types than the one that it held."""
    try:
        return _like(original, edited)
    except ValidationError:
        return edited


def _fields_like(original: Any, edited: Any) -> Any:
    if not isinstance(edited, dict):
        return edited
    fields = type(original).model_fields if isinstance(original, BaseModel) else {}
    names = {field.serialization_alias or name: name for name, field in fields.items()}
    named: dict[str, Any] = {names.get(key) or str(key): value for key, value in edited.items()}
    return {name: _like_or_as_given(getattr(original, name, None), value) for name, value in named.items()}


def _mapping_like(original: Mapping[Any, Any], edited: dict[Any, Any]) -> dict[Any, Any]:
    keys = dict(zip(as_data(original), original, strict=False))
    key_kind, sample = type(_sample(original.keys())), _sample(original.values())

    def key_like(key: Any) -> Any:
        return keys[key] if key in keys else key if key_kind in (str, type(None)) else conform(key, key_kind)

    return {
        key_like(key): _item_like(original.get(key_like(key), sample), value, sample) for key, value in edited.items()
    }


def _items_like(originals: list[Any], edited: list[Any]) -> list[Any]:
    """An item that was only moved stays itself. A changed one is like the first that is missing, else like the rest."""
    by_text, texts = {_text(item): item for item in originals}, [_text(item) for item in edited]
    kept = set(texts)
    missing = iter([item for item in originals if _text(item) not in kept])
    sample, items = _sample(originals), []
    for place, (text, item) in enumerate(zip(texts, edited, strict=True)):
        if place < len(originals) and _text(originals[place]) == text:
            items.append(originals[place])
        else:
            items.append(by_text[text] if text in by_text else _item_like(next(missing, sample), item, sample))
    return items


def _item_like(original: Any, edited: Any, sample: Any) -> Any:
    """An empty list says nothing of its items, but the lists beside it do."""
    if edited is None:
        return None
    return _like(sample if _is_empty(original) and type(sample) is type(original) and edited else original, edited)


def _is_empty(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | Mapping) and not value


def _sample(values: Collection[Any]) -> Any:
    """One of the values if all are of one type, and otherwise `None`, which is like anything."""
    given = sorted((value for value in values if value is not None), key=_is_empty)
    return given[0] if len({type(value) for value in given}) == 1 else None


def _text(value: Any) -> str:
    return dumps(as_data(value))
