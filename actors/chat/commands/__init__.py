"""The chat commands. Each runs in one transaction with its reply, so it takes effect once."""
