"""A GGUF model served by llama.cpp inside this process."""

import atexit
import os
import secrets
import threading
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from troupeflow.models.connections import without_proxy
from troupeflow.models.providers import LOCAL, PROVIDER_KEY
from troupeflow.state.errors import ModelError, UsageError, missing_extra
from troupeflow.state.secrets import remember_secret

# 2.5 GB, Apache 2.0, from its makers; trained to call tools, in Chinese and English.
DEFAULT_MODEL = "Qwen/Qwen3-4B-GGUF/Qwen3-4B-Q4_K_M.gguf"
_WINDOW = 16384
_FORMS = "Write local:PATH for a .gguf file, or local:OWNER/REPOSITORY/FILE.gguf for one on the Hugging Face hub."
_servers: list[Any] = []
_models: dict[tuple[Path, int], BaseChatModel] = {}
_starting = threading.Lock()


def embedded_model(source: str, window: int | None) -> BaseChatModel:
    """The model at `source`, fetched if need be. It stays loaded until the process ends."""
    try:
        import huggingface_hub  # noqa: F401
        import xllamacpp  # noqa: F401
    except ImportError:
        raise missing_extra("local", "the embedded model") from None
    key = (_file_of(source.strip("\"'") or DEFAULT_MODEL), window or _WINDOW)
    with _starting:
        if key not in _models:
            _models[key] = _start(*key)
    return _models[key]


def _file_of(source: str) -> Path:
    path = Path(os.path.expanduser(source))
    parts = source.split("/", 2)
    if not path.exists() and len(parts) == 3 and parts[0][:1].isalnum() and not Path(parts[0]).exists():
        path = _download(f"{parts[0]}/{parts[1]}", parts[2])
    try:
        with path.open("rb") as file:
            is_gguf = file.read(4) == b"GGUF"
    except OSError as error:
        raise UsageError(f"cannot read the model file '{source}': {error.strerror}", _FORMS, fatal=True) from None
    if not is_gguf:
        raise UsageError(f"'{source}' is not a GGUF file", _FORMS, fatal=True)
    # Not resolved: in the hub's cache, only the link has the model's name.
    return path.absolute()


def _download(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if not name.lower().endswith(".gguf"):
        raise UsageError(f"'{repository}/{name}' is not a GGUF file", _FORMS, fatal=True)
    try:
        # Asking the hub first would hold up every start where it cannot be reached.
        cached = try_to_load_from_cache(repository, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))
    except Exception as error:
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        reason = f"the hub answered HTTP {status}" if status else getattr(cause, "strerror", None) or str(cause)
        raise ModelError(
            f"could not download {repository}/{name}: {' '.join(reason.split())[:160]}",
            "Check the name and the connection, set HF_ENDPOINT to a mirror, or give a file as local:PATH.",
            fatal=True,
        ) from None


def _start(path: Path, window: int) -> BaseChatModel:
    import xllamacpp
    from langchain_openai import ChatOpenAI

    # Other programs, and web pages, can reach a loopback port too.
    key: Any = secrets.token_urlsafe(24)
    remember_secret(key)
    settings = xllamacpp.CommonParams()
    settings.model.path = str(path)
    settings.n_ctx = window
    settings.api_keys = [key]
    settings.ui = settings.endpoint_slots = settings.prefill_assistant = False
    settings.cache_ram_mib = 1024
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Its threads spin while they wait for each other, so one that loses its core slows all of them many times over.
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = max(cores // 2, 1)
    settings.verbosity = -1
    # On a CPU, thinking makes each step take minutes.
    settings.default_template_kwargs = {"enable_thinking": "false"}
    try:
        server = xllamacpp.Server(settings)
    except Exception:
        raise ModelError(
            f"llama.cpp could not load '{path}'",
            "Check that the file is whole and fits in memory; a lower TROUPEFLOW_CONTEXT_WINDOW needs less.",
            fatal=True,
        ) from None
    _servers.append(server)
    direct = without_proxy()
    told = (
        direct["http_client"]
        .get(f"{server.listening_address}/props", headers={"Authorization": f"Bearer {key}"})
        .json()
    )
    window = min(window, told["default_generation_settings"]["n_ctx"])
    return ChatOpenAI(
        model=path.stem,
        base_url=f"{server.listening_address}/v1",
        api_key=key,
        # A small model can repeat itself until the window is full.
        max_completion_tokens=window // 4,
        profile={"max_input_tokens": window},
        metadata={PROVIDER_KEY: LOCAL.name},
        use_responses_api=False,
        **direct,
    )


atexit.register(_servers.clear)
