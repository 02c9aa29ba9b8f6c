"""The scripts, the dialogue and the end of a role play."""
