"""Tools' results as messages, in which a passage is sent once."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, ToolMessage

from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record
from troupeflow.models.window import Repeats
from troupeflow.state.messages import load_message
from troupeflow.state.sources import Source
from troupeflow.state.values import as_text, decode, plain


def with_results(step: Step, messages: Sequence[BaseMessage], results: Sequence[Record]) -> list[BaseMessage]:
    """It depends on the records and the messages alone, so a resumed run makes the same conversation."""
    extended = list(messages)
    for result in results:
        text, repeats = result["value"], Repeats()
        for name in result["source_ids"]:
            source = Source(**step.journal.ledger.sources[name])
            # An older run's results have shorter ids and stay whole, as its recorded replies saw them.
            if (passage := str(source)) in text and any(passage in message.text for message in extended):
                mention = f"[{source.id}] is shown above."
                text, repeats[mention] = text.replace(passage, mention), passage
        extended.append(_message(result, text, repeats))
    # Providers want the results right after their calls, so other messages of a `Command` come last.
    return extended + [load_message(message) for result in results for message in result.get("messages", ())]


def _message(result: Record, text: str, repeats: Repeats) -> ToolMessage:
    content = plain(result["content"]) if "content" in result else text
    if "edited" in result:
        note = f"A person changed the arguments to {as_text(plain(result['edited']))}. The result:\n"
        content = note + content if isinstance(content, str) else [{"type": "text", "text": note}, *content]
    return ToolMessage(
        content,
        name=result["tool"],
        tool_call_id=result["call_id"],
        status="error" if result["error"] else "success",
        additional_kwargs=decode(result.get("additional_kwargs", {})),
        artifact=repeats or decode(result.get("artifact")),
    )
