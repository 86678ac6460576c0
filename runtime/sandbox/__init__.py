"""A shell for each chat that keeps the seal."""
