"""Copies of a chat model with other settings. The user's own object keeps its settings."""

import warnings
from functools import cache, cached_property
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel

Model = TypeVar("Model", bound=BaseChatModel)

_FAKES = ("troupeflow.", "langchain_core.")


def with_settings(model: Model, **settings: Any) -> Model:
    """Pydantic's copy, less what was worked out from the old settings, such as the key for LangChain's cache."""
    still_true, fields = {}, type(model).model_fields
    if all(name in fields and fields[name].exclude for name in settings):
        # Clients are no part of LangChain's description of a model, which would be a tenth of each call's CPU.
        still_true = {name: getattr(model, name) for name in _cached_properties(BaseChatModel)}
    copy = model.model_copy(update=settings)
    for name in _cached_properties(type(model)):
        vars(copy).pop(name, None)
    vars(copy).update(still_true)
    return copy


def overridden(model: Model, options: dict[str, Any], settings: dict[str, Any]) -> tuple[Model, dict[str, Any]]:
    """The model and its bound options, with `settings` in place of their own, wherever those stand."""
    fields = {name: it for name, it in settings.items() if name in vars(model)}
    options = {name: settings.get(name, it) for name, it in options.items() if name not in fields}
    if (temperature := settings.get("temperature")) is not None:
        for holder, changed in (vars(model), fields), (options, options):
            if "temperature" in (holder.get("extra_body") or {}):
                changed["extra_body"] = holder["extra_body"] | {"temperature": temperature}
        if "temperature" not in fields | options and not type(model).__module__.startswith(_FAKES):
            warnings.warn(f"{type(model).__name__} has no `temperature` field, so none is sent.", stacklevel=1)
    options = {name: it for name, it in options.items() if it is not None or name not in settings}
    return with_settings(model, **fields) if fields else model, options


@cache
def _cached_properties(kind: type) -> list[str]:
    return [name for base in kind.__mro__ for name, it in vars(base).items() if isinstance(it, cached_property)]
