"""A run of a workflow: driving, storing, batches and forks."""
