"""What troupe knows of Feishu before it connects."""

import json

from ..port import Guarantees, Manifest, Variable
from . import scopes as app

_GUIDE = f"""\
1. At {app.CONSOLES["feishu"]} (Lark: {app.CONSOLES["lark"]}) create a custom app, and add a bot.
2. Under Permissions & Scopes, import these:

{json.dumps(app.batch_import())}

3. Under Events & Callbacks choose the persistent connection. You may need the gateway running to save it.
   Events: {", ".join(app.EVENTS)}. Callbacks: {", ".join(app.CALLBACKS)}.
4. Publish a version. The id and the secret are under Credentials & Basic Info."""

MANIFEST = Manifest(
    "feishu",
    "Feishu",
    __package__,
    simulator="..simulators.feishu:FeishuSimulator",
    guarantees=Guarantees(
        stores_before_ack=True,
        hears_chatter=True,
        catches_up=True,
        reports_deletions=True,
        settles_sends=True,
    ),
    variables=(
        Variable("FEISHU_APP_ID", "App ID (cli_...)", secret=False, required=True),
        Variable("FEISHU_APP_SECRET", "App secret", required=True),
        Variable("FEISHU_DOMAIN", "feishu or lark (Enter for feishu)", secret=False),
        Variable("FEISHU_ENCRYPT_KEY"),
        Variable("FEISHU_VERIFICATION_TOKEN"),
    ),
    replaces_builtin=True,
    aliases={"lark": {"FEISHU_DOMAIN": "lark"}},
    invitation="Add the bot in a group's settings",
    guide=_GUIDE,
    rank=2,
)
