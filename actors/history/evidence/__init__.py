"""Pure: history and a question in, picks out."""
