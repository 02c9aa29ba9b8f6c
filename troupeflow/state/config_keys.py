"""What LangGraph keeps in a node's config and gives no public way to reach. tests/test_private_names.py pins each."""

CALL = "__pregel_call"
CHECKPOINTER = "__pregel_checkpointer"
REPLAY_STATE = "__pregel_replay_state"
RESUMING = "__pregel_resuming"
SCRATCHPAD = "__pregel_scratchpad"
SEND = "__pregel_send"
RESUME_MAP = "__pregel_resume_map"
