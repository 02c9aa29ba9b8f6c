"""An agent's loop and its tools."""
