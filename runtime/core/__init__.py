"""The supervision tree, its thread and its configuration."""
