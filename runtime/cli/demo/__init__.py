"""A real gateway in a temporary home, against simulators."""
