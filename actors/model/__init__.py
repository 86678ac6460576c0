"""Settings, mandates, schedules, phrases and the protocols for an agent. No I/O."""
