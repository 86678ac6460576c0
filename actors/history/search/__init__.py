"""Finding the lines of a chat that answer a question, however old they are."""
