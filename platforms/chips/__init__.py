"""Chips, joined as a harness."""
