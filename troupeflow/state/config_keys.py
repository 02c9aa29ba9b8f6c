"""What LangGraph keeps in a node's config and gives no public way to reach. tests/test_private_names.py pins each."""

CHECKPOINTER = "__pregel_checkpointer"
RESUME_MAP = "__pregel_resume_map"
