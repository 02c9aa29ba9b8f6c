"""Who runs the server's runs: this process, or workers."""
