"""One chat's actor: intake, addressing, commands and forgetting."""
