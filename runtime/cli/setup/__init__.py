"""What `troupe setup` and `troupe doctor` know."""
