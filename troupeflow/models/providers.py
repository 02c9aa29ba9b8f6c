"""The services that speak OpenAI's chat protocol, and how they differ."""

from dataclasses import dataclass

# Where a model made from a name keeps its provider, since an address of the user's own does not tell.
PROVIDER_KEY = "troupeflow_provider"


@dataclass(frozen=True)
class Provider:
    name: str
    url: str = ""
    url_variables: tuple[str, ...] = ()
    key_variable: str = ""
    domains: tuple[str, ...] = ()
    self_hosted: bool = False
    token_cap: str = "max_tokens"


def _self_hosted(name: str, port: int, *other_url_variables: str) -> Provider:
    url_variables = (f"{name.upper()}_BASE_URL", *other_url_variables)
    return Provider(name, f"http://localhost:{port}/v1", url_variables, f"{name.upper()}_API_KEY", self_hosted=True)


OPENAI = Provider(
    "openai",
    "https://api.openai.com/v1",
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "OPENAI_API_KEY",
    ("openai.com", "openai.azure.com"),
    token_cap="max_completion_tokens",
)
DEEPSEEK = Provider(
    "deepseek",
    "https://api.deepseek.com/v1",
    ("DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"),
    "DEEPSEEK_API_KEY",
    ("deepseek.com",),
)
DASHSCOPE = Provider(
    "dashscope",
    "https://dashscope.aliyuncs.com/compatible-mode/v1",
    ("DASHSCOPE_BASE_URL", "DASHSCOPE_API_BASE"),
    "DASHSCOPE_API_KEY",
    ("aliyuncs.com",),
)
OLLAMA = _self_hosted("ollama", 11434, "OLLAMA_HOST")
LOCAL = Provider("local", self_hosted=True)
# Any other server is sent what nearly all of them accept.
COMPATIBLE = Provider("compatible")

PROVIDERS = {
    provider.name: provider
    for provider in (
        OPENAI,
        DEEPSEEK,
        DASHSCOPE,
        OLLAMA,
        _self_hosted("vllm", 8000),
        _self_hosted("llamacpp", 8080),
        LOCAL,
    )
} | {"qwen": DASHSCOPE}
CLASS_PROVIDERS = {"AzureChatOpenAI": OPENAI, "ChatDeepSeek": DEEPSEEK, "ChatOllama": OLLAMA, "ChatTongyi": DASHSCOPE}
