"""Builds and supervises the tree, and offers the ways in: Hermes, the CLI and the console."""
