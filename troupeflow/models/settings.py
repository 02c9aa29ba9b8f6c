"""Copies of a chat model with other settings. The user's own object keeps its settings."""

from functools import cache, cached_property
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel

Model = TypeVar("Model", bound=BaseChatModel)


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


@cache
def _cached_properties(kind: type) -> list[str]:
    return [name for base in kind.__mro__ for name, it in vars(base).items() if isinstance(it, cached_property)]
