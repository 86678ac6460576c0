"""What a chat remembers, and how it is recalled."""
