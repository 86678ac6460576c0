"""What the bot posts: the queue and its sender."""
