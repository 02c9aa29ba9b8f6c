"""What a run is doing that its journal does not hold."""

import threading

from troupeflow.state.events import Event


class Activity:
    """Each reply so far, and whether a pause is on its way. Give `note` to the run's `watch`."""

    def __init__(self) -> None:
        self.is_pausing = False
        self._tokens: dict[str, tuple[list[str], Event]] = {}
        self._changing = threading.Lock()

    def note(self, event: Event) -> None:
        path = event.step or ""
        with self._changing:
            if event.type == "token":
                pieces = self._tokens[path][0] if path in self._tokens else []
                pieces.append(event.text or "")
                self._tokens[path] = (pieces, event)
            elif event.type.startswith("run_"):
                self._tokens, self.is_pausing = {}, False
            else:
                self._tokens.pop(path, None)

    def replies(self) -> list[Event]:
        """For each step that is streaming, one token with all its text so far."""
        with self._changing:
            joined = [last.model_copy(update={"text": "".join(pieces)}) for pieces, last in self._tokens.values()]
        return sorted(joined, key=lambda token: token.seq)
