"""What the caller passes to a run besides its task (`config`, `deps` and `store`), and which code may read it."""

from collections.abc import Mapping
from enum import Enum
from types import ModuleType
from typing import Any
from uuid import UUID

from langchain_core.language_models import BaseLanguageModel

from troupeflow.engine.definitions import Definition, fingerprint_of
from troupeflow.engine.fingerprints import Masking, Survey
from troupeflow.engine.fingerprints.masking import secrecy
from troupeflow.engine.fingerprints.refusal import UNKNOWN
from troupeflow.state.secrets import MASK, is_secret_name, without_keys

CONFIG, METADATA, DEPS = "`config`", "config's `metadata`", "`deps`"
ASPECTS = (CONFIG, METADATA, DEPS)

_WAYS_TO_THE_CONFIG = frozenset(("config", "configurable", "get_config", "ensure_config", "RunnableConfig"))
_WAYS_TO_THE_RUNTIME = frozenset(("get_runtime", "Runtime", "ToolRuntime", "runtime"))
_WAYS_TO_THE_STORE = frozenset(("get_store", "InjectedStore", "BaseStore"))
_BLIND_MODULES = tuple(
    f"langchain_core.{name}"
    for name in [
        "messages",
        "prompt",
        "output_parsers",
        "tools",
        "documents",
        "runnables.base",
        "runnables.passthrough",
    ]
)


def fingerprints(config: Mapping[str, Any] | None, deps: Any, masking: Masking) -> dict[str, str]:
    """`deps` is where secrets go, so it counts only if it says which of its parts do."""
    parts = {CONFIG: (config or {}).get("configurable"), METADATA: (config or {}).get("metadata")}
    found = {name: _of_settings(name, part, masking) for name, part in parts.items() if part}
    if hasattr(type(deps), "fingerprint_parts"):
        found[DEPS] = fingerprint_of(deps, masking)
    return found


def without_passed(recorded: Definition) -> Definition:
    """A step records the run's `config` too, which counts only if its code may read that."""
    return {name: it for name, it in recorded.items() if name not in ASPECTS}


def may_read(aspect: str, survey: Survey) -> bool:
    """`aspect` is one of `ASPECTS`, or "store"."""
    names = survey.words | {getattr(it, "__name__", "") for it in survey.borrowed}
    has_runtime = not names.isdisjoint(_WAYS_TO_THE_RUNTIME)
    if aspect == DEPS:
        return "deps" in names or (has_runtime and "context" in names)
    if aspect == "store":
        return not names.isdisjoint(_WAYS_TO_THE_STORE) or (has_runtime and "store" in names)
    has_config = not names.isdisjoint(_WAYS_TO_THE_CONFIG)
    if aspect == METADATA:
        return "metadata" in names and has_config
    return has_config or any(map(_may_read_config, survey.borrowed))


def _may_read_config(borrowed: Any) -> bool:
    """A library's code is not read, so only the parts of LangChain that are known to ignore the config pass."""
    module = borrowed.__name__ if isinstance(borrowed, ModuleType) else str(getattr(borrowed, "__module__", ""))
    is_model = isinstance(borrowed, type) and issubclass(borrowed, BaseLanguageModel)
    return module.startswith(("lang", "deepagents")) and not is_model and not module.startswith(_BLIND_MODULES)


def _of_settings(aspect: str, settings: Mapping[str, Any], masking: Masking) -> str:
    for name, value in settings.items():
        if not _is_comparable(value, str(name), masking):
            return f"{UNKNOWN}its {aspect} holds a secret or an object under '{name}', which cannot be compared"
    return fingerprint_of(sorted(settings.items(), key=lambda pair: str(pair[0])), masking)


def _is_comparable(value: Any, name: str, masking: Masking) -> bool:
    """A secret may be all that tells two users apart, and so may a client."""
    if isinstance(value, Mapping):
        return all(_is_comparable(it, str(key), masking) for key, it in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return all(_is_comparable(it, name, masking) for it in value)
    if type(value) is str:
        is_known = any(secret in value for secret in masking.secrets)
        return not (is_known or is_secret_name(name) or secrecy(name, value) or MASK in without_keys(value))
    return value is None or isinstance(value, int | float | Enum | UUID)
