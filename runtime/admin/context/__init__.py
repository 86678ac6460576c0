"""The files that an agent's prompt is built from."""
