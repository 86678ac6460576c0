"""One question's way from the queue to its answer."""
