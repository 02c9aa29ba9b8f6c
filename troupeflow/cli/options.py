"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

DEFAULT_CHECKPOINTER = ".troupeflow/runs.db"
CHECKPOINTER_VARIABLE = "TROUPEFLOW_CHECKPOINTER"


class Mode(StrEnum):
    """The pattern that does the research job."""

    auto = "auto"
    direct = "direct"
    react = "react"
    rewoo = "rewoo"
    plan = "plan"
    quote = "quote"


DocsOption = Annotated[str | None, Option("--docs", metavar="DIR", help="Search this folder of documents.")]
WebOption = Annotated[bool, Option("--web", help="Search the web, with the engines whose keys are set.")]
ModelOption = Annotated[
    str | None,
    Option(
        "--model",
        metavar="NAME",
        help="Such as deepseek:deepseek-v4-flash, qwen:qwen-plus, ollama:qwen3 or local. Default: TROUPEFLOW_MODEL.",
    ),
]
ModeOption = Annotated[
    Mode | None,
    Option(
        "--mode",
        metavar="MODE",
        case_sensitive=False,
        help="auto (the default with a model: the cheapest pattern that fits), direct, react, rewoo, plan, "
        "or quote (the default without one).",
    ),
]
ApprovePlanOption = Annotated[bool, Option("--approve-plan", help="Ask before each plan and replan is run.")]
EmbeddingsOption = Annotated[
    str | None, Option("--embeddings", metavar="NAME", help="Search --docs by meaning too, as openai:MODEL.")
]
VerifyOption = Annotated[bool, Option("--verify", help="Have the model judge each claim, and fix those that fail.")]
CheckpointerOption = Annotated[
    str,
    Option(
        "--checkpointer",
        metavar="FILE|URL",
        envvar=CHECKPOINTER_VARIABLE,
        help="Where runs are kept: a SQLite file or a postgresql:// URL.",
    ),
]
RunIdArgument = Annotated[str, Argument(metavar="ID", help="As 'troupeflow runs' lists it.")]
FlowOption = Annotated[
    str | None,
    Option("--flow", metavar="app.py:flow", help="The run's workflow, if it has moved or the run was made in Python."),
]
OutOption = Annotated[str | None, Option("--out", "-o", metavar="FILE", help="Write the result here, in UTF-8.")]
EventsOption = Annotated[bool, Option("--json", help="Print the events, one JSON object a line.")]
QuietOption = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]

FlowArgument = Annotated[
    str | None, Argument(metavar="[app.py:flow]", help="Your workflow. Without one, it is the research job.")
]

MaxTokensOption = Annotated[int | None, Option("--max-tokens", metavar="N", min=0, help="Pause after N tokens.")]
MaxCallsOption = Annotated[int | None, Option("--max-calls", metavar="N", min=0, help="Pause after N model calls.")]
MaxCostOption = Annotated[float | None, Option("--max-cost", metavar="USD", min=0, help="Pause at this cost.")]
MaxSecondsOption = Annotated[float | None, Option("--max-seconds", metavar="S", min=0, help="Pause after this time.")]
