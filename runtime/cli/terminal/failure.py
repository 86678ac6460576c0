"""How a command fails."""


class Failure(Exception):
    """Shown to the operator as one message, with exit status 1 and no traceback."""
