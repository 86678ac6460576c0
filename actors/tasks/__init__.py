"""Work that comes due at a time."""
