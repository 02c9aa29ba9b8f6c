"""Workflows inside LangGraph and LangChain, and their parts inside workflows."""
