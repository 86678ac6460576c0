"""Platforms that are reached through Hermes's own adapters: one wrapper, and a shim for each."""
