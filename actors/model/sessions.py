"""The names of our sessions with the agent, by which the host tells them from its own."""

import secrets

_PREFIX = "troupe-"
# In a purge, stands for the sessions that Hermes had in a chat before it was enabled.
EARLIER_SESSIONS = ""


def fresh_name() -> str:
    return _PREFIX + secrets.token_hex(8)


def is_sealed(name: object) -> bool:
    return str(name).startswith(_PREFIX)
