"""What every step goes through: the memo, approval, budgets, retries and undo."""
