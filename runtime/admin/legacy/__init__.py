"""Reads what hermes-tag left behind."""
