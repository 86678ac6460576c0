"""How encryption fails. The reasons are shown to operators, so they never quote a chat."""


class CannotEncrypt(Exception):
    """Encrypted rooms are closed to us until the operator acts."""


class Rejected(Exception):
    """An event that no key will make acceptable."""


class NoKey(Exception):
    """An event that may open later."""
