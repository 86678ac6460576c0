"""The gate, approvals, budgets and paths."""
