"""Servers that speak OpenAI's chat protocol, each in a dialect of its own."""
