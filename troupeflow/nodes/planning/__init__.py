"""Making, checking and repairing plans."""
