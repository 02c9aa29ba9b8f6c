"""Pictures, HTML and progress, made from an outline and a run's events."""
