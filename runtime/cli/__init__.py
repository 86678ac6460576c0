"""The `troupe` program."""
