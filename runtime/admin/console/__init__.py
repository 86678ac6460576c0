"""The operator's local page."""
