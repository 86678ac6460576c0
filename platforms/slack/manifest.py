"""What troupe knows of Slack before it connects."""

import json

from ..port import Guarantees, Manifest, Variable
from . import app

_GUIDE = f"""\
1. At https://api.slack.com/apps choose Create New App, then From a manifest, and paste this:

{json.dumps(app.manifest())}

2. Install the app to your workspace. That gives the bot token.
3. Under Basic Information, make an app-level token with the scope connections:write."""

MANIFEST = Manifest(
    "slack",
    "Slack",
    __package__,
    simulator="..simulators.slack:SlackSimulator",
    guarantees=Guarantees(
        stores_before_ack=True,
        hears_chatter=True,
        catches_up=True,
        reports_deletions=True,
        settles_sends=True,
    ),
    variables=(
        Variable("SLACK_BOT_TOKEN", "Bot token (xoxb-...)", required=True),
        Variable("SLACK_APP_TOKEN", "App token (xapp-...)", required=True),
    ),
    chat_reference=r"#\S+",
    command_prefix="!",
    replaces_builtin=True,
    invitation="Type /invite in a channel, and add the app",
    guide=_GUIDE,
    rank=1,
)
