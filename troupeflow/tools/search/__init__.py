"""Search tools: a folder's index and its ranking, and the web's engines."""
