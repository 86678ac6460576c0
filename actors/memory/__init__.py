"""What a conversation remembers, and how it is recalled."""
