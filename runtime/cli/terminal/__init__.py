"""How commands talk to the operator."""
