"""Tools' results as messages, in which a passage is sent once."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, ToolMessage

from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record
from troupeflow.models.window import Repeats
from troupeflow.state.sources import Source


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
        status = "error" if result["error"] else "success"
        extended.append(ToolMessage(text, tool_call_id=result["call_id"], status=status, artifact=repeats or None))
    return extended
