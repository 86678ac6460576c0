"""What operators can ask of a profile, whether its gateway is running or not."""
