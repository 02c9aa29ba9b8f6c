"""Which environment variables code may read, where it does not name one at the place that reads it."""

import os

from troupeflow.state.secrets import is_secret_name


class Environment:
    """For one walk. All variables would differ between any two terminals, so only those that the code spells count."""

    def __init__(self) -> None:
        self.is_searched = False
        """As by `os.getenv(name)` or `"REGION" in os.environ`."""
        self.texts: set[str] = set()

    def spelled(self) -> dict[str, str]:
        if not self.is_searched:
            return {}
        # The fixed parts of f"SHOP_{name}" and f"{name}_REGION".
        starts = tuple(text for text in self.texts if text.endswith("_") and text.strip("_"))
        ends = tuple(text for text in self.texts if text.startswith("_") and text.strip("_"))
        names = (it for it in os.environ if it in self.texts or it.startswith(starts) or it.endswith(ends))
        return {name: os.environ[name] for name in sorted(names) if not is_secret_name(name)}
