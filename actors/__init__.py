"""One conversation's life. Names no platform and knows nothing of Hermes."""
