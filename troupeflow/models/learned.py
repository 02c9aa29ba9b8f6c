"""What a model's replies and refusals have shown of it, kept for as long as the process lives."""

from collections import defaultdict
from dataclasses import dataclass, field

from langchain_core.language_models import BaseChatModel

from troupeflow.models.endpoints import Endpoint


@dataclass
class Learned:
    adjustments: set[str] = field(default_factory=set)
    """Those with which earlier calls have got a reply."""
    closing_tag: str = ""
    """It ends thinking that has no opening tag, which the start of a stream cannot show."""
    gives_reasons: bool = False
    """A streamed text has ended with a finish reason, so one without is known to have broken off."""


_by_address = defaultdict[tuple[str, str], Learned](Learned)


def learned_of(model: BaseChatModel, endpoint: Endpoint) -> Learned:
    """Stand-in models all have one name and no address, so each keeps its own."""
    own = getattr(model, "_learned", None)
    return own if isinstance(own, Learned) else _by_address[endpoint.url, endpoint.model]
