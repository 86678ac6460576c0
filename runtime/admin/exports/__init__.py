"""Reads chats that were saved to files."""
