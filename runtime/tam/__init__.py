"""total-agent-memory, as shared memory."""
