"""What patterns' nodes do."""
