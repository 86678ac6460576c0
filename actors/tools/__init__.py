"""The tools that a chat knows, one record each."""
