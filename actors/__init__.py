"""One chat's life. Names no platform and knows nothing of Hermes."""
