"""What troupe knows of Matrix before it connects."""

import json

from ..port import Guarantees, Manifest, Variable

_LOGIN = {"type": "m.login.password", "identifier": {"type": "m.id.user", "user": "BOT"}, "password": "..."}
_GUIDE = f"""\
1. Make an account for the bot on your homeserver.
2. Sign it in. The answer has its access_token:

curl https://HOMESERVER/_matrix/client/v3/login -d '{json.dumps(_LOGIN)}'

   Do not copy the token of a session in Element: that device has encryption keys of its own.
3. Invite the bot to its rooms. It joins those that you enable here.
4. For encrypted rooms, install the extra: pip install 'hermes-troupe[matrix]'"""

MANIFEST = Manifest(
    "matrix",
    "Matrix",
    __package__,
    guarantees=Guarantees(
        stores_before_ack=True,
        hears_chatter=True,
        catches_up=True,
        reports_deletions=True,
        settles_sends=True,
    ),
    variables=(
        Variable("MATRIX_HOMESERVER", "Homeserver (https://...)", secret=False, required=True),
        Variable("MATRIX_ACCESS_TOKEN", "Access token", required=True),
        *map(Variable, ("MATRIX_RECOVERY_KEY", "MATRIX_E2EE_MODE", "MATRIX_PROXY")),
    ),
    command_prefix="!",
    home_variable="MATRIX_HOME_ROOM",
    replaces_builtin=True,
    invitation="Invite it to a room",
    guide=_GUIDE,
    rank=4,
)
