"""Models in a list, or in LangChain's wrappers: which to call, with which arguments, and after which failures.

The wrappers are read and not invoked, so that each model inside gets the same handling as a bare one.
"""

import warnings
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import tenacity
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.retry import RunnableRetry

from troupeflow.models.names import AtTemperature, ModelSpec, aresolve_model, check_name
from troupeflow.state.errors import ModelError, UsageError

T = TypeVar("T")


@dataclass(frozen=True)
class Binding:
    """What `bind` and `with_config` have put around a model, and what the caller adds. `fresh` passes the cache by."""

    options: dict[str, Any] = field(default_factory=dict)
    config: RunnableConfig | None = None
    temperature: float | None = None
    fresh: bool = False
    after_empty: bool = False
    """The first model has replied with nothing, which is no error to its provider."""
    has_fallback: bool = False
    """Another model may be tried if this one fails."""


def models_in(spec: Any) -> list[Any]:
    if isinstance(spec, RunnableBinding | RunnableRetry):
        return models_in(spec.bound)
    if isinstance(spec, RunnableWithFallbacks):
        return models_in(list(spec.runnables))
    return [model for each in spec for model in models_in(each)] if isinstance(spec, list | tuple) else [spec]


def check_model(spec: ModelSpec) -> None:
    """Refuses what could never be a model. It needs no key, and reaches no server."""
    for model in models_in(spec) or [""]:
        if model is not None and not isinstance(model, BaseChatModel):
            check_name(model)


async def first_answer(spec: Any, call: Callable[[BaseChatModel, Binding], Awaitable[T]], binding: Binding) -> T:
    """`call` of each model in `spec`, until one does not fail."""
    if isinstance(spec, RunnableBinding | RunnableRetry):
        config = merge_configs(spec.config, binding.config)
        config = merge_configs(config, *(make(config) for make in spec.config_factories))
        binding = replace(binding, options={**spec.kwargs, **binding.options}, config=config)
        attempt = _retrying(spec).wraps(first_answer) if isinstance(spec, RunnableRetry) else first_answer
        return await attempt(spec.bound, call, binding)
    if isinstance(spec, AtTemperature):
        return await first_answer(spec.model, call, replace(binding, temperature=spec.temperature))
    if isinstance(spec, RunnableWithFallbacks):
        return await _in_turn(list(spec.runnables), spec.exceptions_to_handle, call, binding)
    if isinstance(spec, list | tuple):
        return await _in_turn(spec, (Exception,), call, binding)
    return await call(await aresolve_model(spec), binding)


async def _in_turn(specs: Sequence[Any], handled: Any, call: Callable[..., Awaitable[T]], binding: Binding) -> T:
    failures: list[ModelError | UsageError] = []
    if binding.after_empty and len(specs) > 1 and handled == (Exception,):
        warnings.warn("The next model is tried, since the reply was empty", stacklevel=1)
        specs, binding = [*specs[1:], specs[0]], replace(binding, after_empty=False)
    for place, spec in enumerate(specs, 1):
        has_fallback = binding.has_fallback or place < len(specs)
        if failures:
            warnings.warn(f"The next model is tried, since {failures[-1].cause}", stacklevel=1)
        try:
            return await first_answer(spec, call, replace(binding, has_fallback=has_fallback))
        except (ModelError, UsageError) as error:
            if not _is_handled(error, handled):
                raise
            failures.append(error)
    # The step is retried if that may help with any one of them.
    best = max(failures, key=lambda failure: (failure.passing, not failure.fatal, -(failure.retry_after or 0)))
    best.cause = "; then ".join(failure.cause for failure in failures)
    raise best


def _retrying(spec: RunnableRetry[Any, Any]) -> tenacity.AsyncRetrying:
    wait = tenacity.wait_exponential_jitter(**spec.exponential_jitter_params or {})
    return tenacity.AsyncRetrying(
        stop=tenacity.stop_after_attempt(spec.max_attempt_number),
        wait=wait if spec.wait_exponential_jitter else tenacity.wait_none(),
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, ModelError) and _is_handled(error, spec.retry_exception_types)
        ),
        reraise=True,
    )


def _is_handled(error: BaseException, handled: Any) -> bool:
    """A wrapper names the provider's own errors, which ours stand for."""
    raised = error.__context__ or error
    return isinstance(raised, handled) if isinstance(handled, tuple) else bool(handled(raised))
